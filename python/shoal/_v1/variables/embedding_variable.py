"""Embedding tables that grow: a face on the builder's, under DeepRec's names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise
from shoal._v1.variables.partitioned import PartitionedVariable
from shoal._v1.variables.variable import ResourceVariable, Variable


def _as_keys(ids: TensorLike) -> Tensor:
    return convert_to_tensor(ids, preferred_dtype=None if is_tensor(ids) else dtypes.int64)


class _Grows:
    """What a table can be asked, whether it is one shard or several."""

    graph: Graph
    shape: TensorShape

    def _table(self) -> _core.EmbeddingVariable:
        raise NotImplementedError

    def get_dynamic_shape(self) -> Tensor:
        """The number of rows and their length, as int64."""
        with self.graph.as_default():
            return arrays.stack([self._table().row_count(), self.shape.as_list()[0]])

    total_count = get_dynamic_shape

    def get_version(self, ids: TensorLike) -> Tensor:
        """The global step of each key's last update, or -1."""
        with self.graph.as_default():
            return self._table().usage_of(_as_keys(ids))[0]

    def get_frequency(self, ids: TensorLike) -> Tensor:
        """How often updates have had each key."""
        with self.graph.as_default():
            return self._table().usage_of(_as_keys(ids))[1]

    def export(self) -> tuple[Tensor, ...]:
        """The keys that have rows, those rows, their versions and their frequencies."""
        return tuple(self._table().export())

    def evict(self) -> Tensor:
        """Evicts now what a save would, and gives the number of rows that went."""
        return self._table().evict()


class EmbeddingVariable(_Grows, ResourceVariable):
    """One shard of a growing table, or a slot in its rows. Its shape is that of a row."""

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        row: TensorShape = self._state.shape[1:]
        return row

    def _table(self) -> _core.EmbeddingVariable:
        return _core.EmbeddingVariable([self])

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        with self.graph.as_default():
            return super().sparse_read(_as_keys(indices), name)

    def _as_graph_element(self) -> Tensor:
        return self.value()  # Raises, and says why.

    def _update(
        self, op: str, operands: list[Any], name: str | None, read_value: bool = True, **attrs: Any
    ) -> Any:
        """Gives the Operation, as there is no value to give."""
        return super()._update(op, operands, name, False, **attrs)

    def __repr__(self) -> str:
        return f"<tf.EmbeddingVariable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class PartitionedEmbeddingVariable(_Grows, PartitionedVariable):
    """A growing table in shards, over which it iterates."""

    def __init__(self, name: str, shards: Sequence[Variable]) -> None:
        self.name = name
        self.shape = shards[0].shape
        self.dtype = shards[0].dtype
        self._variable_list = list(shards)
        self._partitions, self._axis = [len(shards)], 0

    def _table(self) -> _core.EmbeddingVariable:
        return _core.EmbeddingVariable(self._variable_list)

    def _companion(self, find: Callable[[Variable], Variable | None]) -> Any:
        found = [companion for part in self if (companion := find(part)) is not None]
        if len(found) < len(self):
            return None
        return PartitionedEmbeddingVariable(_core.name_in_checkpoint(found[0]), found)

    def as_tensor(self) -> Tensor:
        return self._variable_list[0].value()  # Raises, and says why.

    value = _as_operand = as_tensor

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        shards: list[tuple[Any, Any]] = [(shard, None) for shard in self]
        with self.graph.as_default():
            strategy = _core.PartitionStrategy.mod
            return _core.embedding_lookup(shards, _as_keys(indices), strategy, None, name or "")

    def _update(
        self, op: str, operands: list[Any], name: str | None, read_value: bool = True, **attrs: Any
    ) -> list[Any]:
        if op.startswith("ScatterNd") or not op.startswith("Scatter"):
            raise ValueError(f"'{self.name}' is an embedding variable: update rows by their keys")
        return super()._update(op, operands, name, read_value, **attrs)

    def _share_value(self, value: TensorLike) -> list[Any]:
        raise ValueError(f"'{self.name}' is an embedding variable, which takes rows and their keys")

    def _share_rows(self, indices: TensorLike, rows: TensorLike) -> list[tuple[Tensor, Tensor]]:
        keys, values = elementwise.cast(_as_keys(indices), dtypes.int64), convert(rows, self.dtype)
        owners, count = _core.shard_of_keys(keys, len(self)), len(self)
        is_scalar = values.shape.rank == 0
        pieces = [values] * count if is_scalar else arrays.dynamic_partition(values, owners, count)
        return list(zip(arrays.dynamic_partition(keys, owners, count), pieces, strict=True))

    def __repr__(self) -> str:
        described = f"shape={self.shape} dtype={self.dtype.name} parts={len(self)}"
        return f"<tf.EmbeddingVariable '{self.name}' {described}>"


def is_growing(variable: object) -> bool:
    return isinstance(variable, _Grows)
