"""Tensors that come from nothing: placeholders, fills and ranges."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, index_operand
from shoal._v1.framework.graph import graph_of
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor

__all__ = [
    "fill", "ones", "ones_like", "placeholder", "placeholder_with_default", "range",
    "sparse_placeholder", "zeros", "zeros_like",
]  # fmt: skip


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that every step which needs it must feed."""
    return apply("Placeholder", dtype=dtypes.as_dtype(dtype), shape=as_shape(shape), name=name)


def placeholder_with_default(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    return apply("PlaceholderWithDefault", input, shape=as_shape(shape), name=name)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A `shape` that is given in full is a constant, and so is known while the graph is built."""

    def named(part: str) -> str | None:
        return None if name is None else f"{os.fsdecode(name)}/{part}"

    if isinstance(shape, Tensor):
        dense_shape, sizes = shape, _core.constant_value_as_shape(shape)
    else:
        is_list = isinstance(shape, (list, tuple, np.ndarray))
        sizes = as_shape([None if size == -1 else size for size in shape] if is_list else shape)
        if sizes.is_fully_defined():
            dense_shape = convert(sizes, dtypes.int64, named("shape"))
        else:
            dense_shape = placeholder(dtypes.int64, [sizes.rank], named("shape"))
    values = placeholder(dtype, [None], named("values"))
    indices = placeholder(dtypes.int64, [None, sizes.rank], named("indices"))
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(sizes)
    return result


def _filled(build: Callable[..., Tensor], shape: Any, dtype: Any, name: str | None) -> Tensor:
    with graph_of([shape]).as_default() as graph:
        sizes = index_operand(shape)
        if isinstance(sizes, Tensor):
            sizes = apply("Reshape", sizes, [-1]) if sizes.shape.rank in (0, None) else sizes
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
        # A bound that turns out to be a vector of one element counts as a scalar, as in TensorFlow.
        bounds = [apply("Reshape", b, []) if b.shape.rank is None else b for b in bounds]
        own = [bound.dtype.base_dtype for bound in bounds]
        if wanted is None and not set(own) <= set(_RANGE_TYPES):
            raise TypeError(f"a range is of one of the types {_RANGE_TYPES}, not of {own}")
        wanted = wanted or builtins.max(own, key=_RANGE_TYPES.index)
        pairs = zip(bounds, own, strict=True)
        bounds = [b if t is wanted else apply("Cast", b, DstT=wanted) for b, t in pairs]
        return apply("Range", *bounds, name=scope)
