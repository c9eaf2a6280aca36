"""What all look-up tables have in common."""

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor

# Tensors and sparse tensors are looked up alike.
Keys = TensorLike | SparseTensor


def map_keys(keys: Keys, dtype: dtypes.DType, find: Callable[[Tensor], Tensor]) -> Any:
    """What `find` gives for the keys, as a sparse tensor if they are one."""
    given = convert_to_tensor_or_sparse_tensor(keys, dtype if _is_literal(keys) else None, "keys")
    if given.dtype.base_dtype != dtype:
        raise TypeError(f"the table's keys are {dtype.name}, not {given.dtype.base_dtype.name}")
    return given.with_values(find(given.values)) if isinstance(given, SparseTensor) else find(given)


def _is_literal(keys: Keys) -> bool:
    return not hasattr(keys, "graph")


def refuse_anonymous(is_anonymous: bool) -> None:
    if is_anonymous:
        raise NotImplementedError("Shoal has no anonymous tables, which are for eager execution")


class LookupInterface:
    """A map from keys to values."""

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype = dtypes.as_dtype(key_dtype)
        self.value_dtype = dtypes.as_dtype(value_dtype)

    def size(self, name: str | None = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define size")

    def lookup(self, keys: Keys, name: str | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define lookup")

    def __getitem__(self, keys: Keys) -> Any:
        return self.lookup(keys)


class HeldTable(LookupInterface):
    """A table that a task holds."""

    resource_handle: Tensor

    @property
    def name(self) -> str:
        return self.resource_handle.op.name.rpartition("/")[2]

    def _scope(self, name: str | None, action: str) -> name_scope:
        return name_scope(name, f"{self.name}_{action}", [self.resource_handle])

    def size(self, name: str | None = None) -> Tensor:
        with self._scope(name, "Size"):
            return apply("LookupTableSizeV2", self.resource_handle)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        types = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
        with self._scope(name, "Export"):
            keys, values = apply_many(
                "LookupTableExportV2", self.resource_handle, name=None, **types
            )
        return keys, values

    def _find(self, keys: Tensor, default: TensorLike) -> Tensor:
        default = convert_to_tensor(default, self.value_dtype, "default_value")
        return apply("LookupTableFindV2", self.resource_handle, keys, default)
