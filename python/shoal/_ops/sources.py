"""Tensors that come from nothing: placeholders, fills and ranges."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._framework import dtypes
from shoal._framework.apply import apply
from shoal._framework.context import name_scope
from shoal._framework.convert import TensorLike, convert, index_operand
from shoal._framework.graph import graph_of
from shoal._framework.shapes import as_shape
from shoal._framework.sparse import SparseTensor
from shoal._framework.tensor import Tensor

__all__ = [
    "fill", "lin_space", "linspace", "ones", "ones_like", "placeholder", "placeholder_with_default",
    "range", "sparse_placeholder", "zeros", "zeros_like",
]  # fmt: skip


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that every step which needs it must feed."""
    return apply("Placeholder", dtype=dtypes.as_dtype(dtype), shape=as_shape(shape), name=name)


def placeholder_with_default(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    return apply("PlaceholderWithDefault", input, shape=as_shape(shape), name=name)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    def named(part: str) -> str | None:
        return None if name is None else f"{name}/{part}"

    sizes = as_shape(shape)
    if sizes.is_fully_defined():
        default = convert(sizes, dtypes.int64, named("shape/default"))
        dense_shape = placeholder_with_default(default, [sizes.rank], named("shape"))
    else:
        dense_shape = placeholder(dtypes.int64, [sizes.rank], named("shape"))
    values = placeholder(dtype, [None], named("values"))
    indices = placeholder(dtypes.int64, [None, sizes.rank], named("indices"))
    return SparseTensor(indices, values, dense_shape)


def _filled(build: Callable[..., Tensor], shape: Any, dtype: Any, name: str | None) -> Tensor:
    with graph_of([shape]).as_default() as graph:
        sizes = index_operand(shape)
        if isinstance(sizes, Tensor):
            sizes = apply("Reshape", sizes, [-1]) if sizes.shape.rank == 0 else sizes
        elif sizes.dtype.kind not in "iu":
            sizes = as_shape(sizes.tolist()).as_list()
        else:
            sizes = sizes.reshape(-1)
    return build(graph, sizes, dtypes.as_dtype(dtype), name or "")


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(_core.zeros, shape, dtype, name)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(_core.ones, shape, dtype, name)


def _filled_like(build: Callable[..., Tensor], default_name: str) -> Callable[..., Tensor]:
    def function(
        tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
    ) -> Tensor:
        with name_scope(name, default_name, [tensor]) as scope:
            model = convert(tensor, name="tensor")
            is_known = optimize and model.shape.is_fully_defined()
            shape = model.shape if is_known else apply("Shape", model)
            result = build(shape, dtype or model.dtype, scope)
            result.set_shape(model.shape)
            return result

    return function


zeros_like = _filled_like(zeros, "zeros_like")
ones_like = _filled_like(ones, "ones_like")


def fill(dims: Any, value: TensorLike, name: str | None = None) -> Tensor:
    return apply("Fill", dims, value, name=name)


_RANGE_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Tensor:
    """Like Python's range. The type is by default the widest of the arguments'."""
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        wanted = dtypes.optional_dtype(dtype)
        named = {"start": start, "limit": limit, "delta": delta}
        bounds = [convert(value, wanted, role) for role, value in named.items()]
        own = [bound.dtype.base_dtype for bound in bounds]
        if wanted is None and not set(own) <= set(_RANGE_TYPES):
            raise TypeError(f"a range is of one of the types {_RANGE_TYPES}, not of {own}")
        wanted = wanted or builtins.max(own, key=_RANGE_TYPES.index)
        pairs = zip(bounds, own, strict=True)
        bounds = [b if t is wanted else apply("Cast", b, DstT=wanted) for b, t in pairs]
        return apply("Range", *bounds, name=scope)


def linspace(start: TensorLike, stop: TensorLike, num: Any, name: str | None = None) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included."""
    with name_scope(name, "LinSpace", [start, stop, num]) as scope:
        first = convert(start, name="start")
        dtype, count = first.dtype.base_dtype, convert(num, name="num")
        last = convert(stop, dtype, "stop")
        gaps = apply("Maximum", count - 1, 1)
        positions = range(count)
        inner = first + apply("Cast", positions, DstT=dtype) * (
            (last - first) / apply("Cast", gaps, DstT=dtype)
        )
        return apply("SelectV2", positions < gaps, inner, last, name=scope)


lin_space = linspace
