"""One large variable kept as parts, which may sit on different tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from shoal import _core
from shoal._framework import dtypes
from shoal._framework.apply import apply
from shoal._framework.convert import TensorLike
from shoal._framework.graph import Graph
from shoal._framework.shapes import TensorShape, as_shape
from shoal._framework.tensor import Tensor
from shoal._variables.variable import Variable

Partitioner = Callable[..., list[int]]


class PartitionedVariable:
    """Iterates over its parts, and converts to the tensor that joins them."""

    def __init__(
        self, name: str, shape: Any, dtype: Any, variable_list: Any, partitions: Any
    ) -> None:
        self.name = name
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self._variable_list: list[Variable] = list(variable_list)
        self._partitions: list[int] = list(partitions)

    @property
    def graph(self) -> Graph:
        return self._variable_list[0].graph

    def get_shape(self) -> TensorShape:
        return self.shape

    def as_tensor(self) -> Tensor:
        return _core.join_parts(self._variable_list)

    def _to_tensor(self, dtype: dtypes.DType | None, name: str | None, as_ref: bool) -> Tensor:
        if as_ref:
            raise NotImplementedError(f"'{self.name}' is partitioned: update its parts instead")
        return self.as_tensor()

    def _update_parts(self, method: str, value: TensorLike, **options: Any) -> list[Any]:
        if not isinstance(value, (list, PartitionedVariable)):
            axis = self._partitions.index(max(self._partitions))
            sizes = [part.shape.as_list()[axis] for part in self]
            value = apply(
                "SplitV", value, sizes, axis, num_split=len(self), T=self.dtype
            ).op.outputs
        return [getattr(p, method)(piece, **options) for p, piece in zip(self, value, strict=True)]

    def assign(self, value: TensorLike, **options: Any) -> list[Any]:
        """`value` is the whole value, or a list with that of each part."""
        return self._update_parts("assign", value, **options)

    def assign_add(self, value: TensorLike, **options: Any) -> list[Any]:
        return self._update_parts("assign_add", value, **options)

    def assign_sub(self, value: TensorLike, **options: Any) -> list[Any]:
        return self._update_parts("assign_sub", value, **options)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)


def _from_builder(partitioner: _core.Partitioner) -> Partitioner:
    return lambda shape, dtype: partitioner(as_shape(shape), dtypes.as_dtype(dtype))


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _from_builder(_core.fixed_size_partitioner(num_shards, axis))


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """As few parts as keep each within `max_shard_bytes`."""
    return _from_builder(
        _core.variable_axis_size_partitioner(
            int(max_shard_bytes), axis, bytes_per_string_element, max_shards or 0
        )
    )


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """As many parts, up to `max_partitions`, as keep each at about `min_slice_size` bytes."""
    return _from_builder(
        _core.min_max_partitioner(max_partitions, axis, min_slice_size, bytes_per_string_element)
    )
