"""The methods that change a variable, whether it is whole or in parts."""

from typing import Any

from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.operators import Operators


class Updatable(Operators):
    """For a class that defines `_update`."""

    def _update(
        self, op: str, operands: list[Any], name: str | None, read_value: bool = True, **attrs: Any
    ) -> Any:
        """Adds the update `op`, named as for ref variables. Its last operand holds elements."""
        raise NotImplementedError

    def assign(
        self,
        value: TensorLike,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Gives the new value or, without `read_value`, the Operation."""
        return self._update("Assign", [value], name, read_value, use_locking=use_locking)

    def assign_add(
        self,
        delta: TensorLike,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._update("AssignAdd", [delta], name, read_value, use_locking=use_locking)

    def assign_sub(
        self,
        delta: TensorLike,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._update("AssignSub", [delta], name, read_value, use_locking=use_locking)

    def _scatter(self, op: str, rows: Any, use_locking: bool, name: str | None) -> Any:
        if not hasattr(rows, "indices") or not hasattr(rows, "values"):
            raise TypeError(f"sparse_delta must be an IndexedSlices, not {rows!r}")
        return self._update(op, [rows.indices, rows.values], name, use_locking=use_locking)

    def scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterUpdate", sparse_delta, use_locking, name)

    def scatter_add(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterAdd", sparse_delta, use_locking, name)

    def scatter_sub(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterSub", sparse_delta, use_locking, name)

    def scatter_mul(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterMul", sparse_delta, use_locking, name)

    def scatter_div(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterDiv", sparse_delta, use_locking, name)

    def scatter_min(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterMin", sparse_delta, use_locking, name)

    def scatter_max(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return self._scatter("ScatterMax", sparse_delta, use_locking, name)

    def scatter_nd_update(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Any:
        return self._update("ScatterNdUpdate", [indices, updates], name)

    def scatter_nd_add(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Any:
        return self._update("ScatterNdAdd", [indices, updates], name)

    def scatter_nd_sub(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Any:
        return self._update("ScatterNdSub", [indices, updates], name)
