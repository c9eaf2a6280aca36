"""Functions that say into how many parts a variable is cut."""

from collections.abc import Callable

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import as_shape

Partitioner = Callable[..., list[int]]


def _from_builder(partitioner: _core.Partitioner) -> Partitioner:
    return lambda shape, dtype=dtypes.float32: partitioner(as_shape(shape), dtypes.as_dtype(dtype))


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
