"""Evenly spaced values."""

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, symbolic_dtype
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, numerics, sources

__all__ = ["lin_space", "linspace"]


def linspace(
    start: TensorLike, stop: TensorLike, num: Any, name: str | None = None, axis: Any = 0
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new `axis`."""
    with name_scope(name, "LinSpace", [start, stop, num]) as scope:
        first = convert(start, symbolic_dtype([start, stop]), "start")
        last = convert(stop, first.dtype.base_dtype, "stop")
        dtype = dtypes.float64 if first.dtype.is_integer else first.dtype.base_dtype
        shape = arrays.broadcast_dynamic_shape(arrays.shape(first), arrays.shape(last))

        def as_slice(end: Tensor) -> Tensor:
            wide = numerics.widened(elementwise.cast(end, dtype))
            return arrays.expand_dims(arrays.broadcast_to(wide, shape), axis)

        first, last = as_slice(first), as_slice(last)
        count, rank = convert(num, name="num"), arrays.rank(first)
        is_new_axis = elementwise.equal(sources.range(rank), axis % rank)
        positions = arrays.reshape(sources.range(count), arrays.where_v2(is_new_axis, count, 1))
        gaps = elementwise.maximum(count - 1, 1)
        step = (last - first) / elementwise.cast(gaps, first.dtype)
        inner = first + elementwise.cast(positions, first.dtype) * step
        values = arrays.where_v2(positions < gaps, inner, last)
        return arrays.identity(elementwise.cast(values, dtype), scope)


lin_space = linspace
