"""Arithmetic on sparse tensors. An element that has no entry takes no part in a maximum over an
axis or in a softmax, and is zero elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor
from shoal._v1.framework.sparse import SparseLike, SparseTensor, SparseTensorValue, as_sparse
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, sources
from shoal._v1.ops.arguments import either


def add(a: Any, b: Any, threshold: TensorLike = None, thresh: TensorLike = None) -> Any:
    """Dense if either is. Otherwise sums that are smaller than `threshold` leave no entry."""
    sparse = [as_sparse(x) for x in (a, b) if isinstance(x, (SparseTensor, SparseTensorValue))]
    if not sparse:
        raise TypeError("at least one operand of a sparse sum must be a SparseTensor")
    if len(sparse) == 1:
        dense = b if isinstance(a, (SparseTensor, SparseTensorValue)) else a
        return apply("SparseTensorDenseAdd", *sparse[0]._parts(), dense)
    first, second = sparse
    threshold = either(threshold=threshold, thresh=thresh)
    with name_scope(None, "SparseAdd", sparse) as scope:
        real = dtypes.float32 if first.dtype.is_complex else first.dtype
        least = convert(0 if threshold is None else threshold, real, "thresh")
        parts = apply_many("SparseAdd", *first._parts(), *second._parts(), least, name=scope)
    total = SparseTensor(*parts)
    total.set_shape(first.shape)
    return total


def _extreme(op: str) -> Callable[..., SparseTensor]:
    def function(sp_a: SparseLike, sp_b: SparseLike, name: str | None = None) -> SparseTensor:
        a, b = as_sparse(sp_a), as_sparse(sp_b)
        return a._with_entries(*apply_many(op, *a._parts(), *b._parts(), name=name))

    return function


def _at_entries(op: str) -> Callable[..., SparseTensor]:
    def function(sp_t: SparseTensor, dense_t: TensorLike, name: str | None = None) -> SparseTensor:
        return sp_t.with_values(apply(op, *sp_t._parts(), dense_t, name=name))

    return function


maximum = _extreme("SparseSparseMaximum")
minimum = _extreme("SparseSparseMinimum")
# These three keep the sparse operand's indices, and broadcast only the dense one.
cwise_add = _at_entries("SparseDenseCwiseAdd")
cwise_mul = _at_entries("SparseDenseCwiseMul")
cwise_div = _at_entries("SparseDenseCwiseDiv")


def cwise_truediv(sp_t: SparseTensor, dense_t: TensorLike, name: str | None = None) -> SparseTensor:
    dense = convert_to_tensor(dense_t, sp_t.dtype)
    if sp_t.dtype.is_integer:
        real = dtypes.float32 if sp_t.dtype.size <= 2 else dtypes.float64
        sp_t, dense = elementwise.cast(sp_t, real), elementwise.cast(dense, real)
    return cwise_div(sp_t, dense, name)


def _reduction(op: str) -> Callable[..., Any]:
    def function(
        sp_input: SparseLike,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
        name: str | None = None,
    ) -> Any:
        sparse, axes = as_sparse(sp_input), either(axis=axis, reduction_axes=reduction_axes)
        with name_scope(name, op, [sparse]) as scope:
            if axes is None:
                axes = sources.range(arrays.rank(sparse))
            keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
            outputs = apply_many(op, *sparse._parts(), axes, keep_dims=keep, name=scope)
        return outputs[0] if len(outputs) == 1 else SparseTensor(*outputs)

    return function


reduce_sum = _reduction("SparseReduceSum")
reduce_max = _reduction("SparseReduceMax")
reduce_sum_sparse = _reduction("SparseReduceSumSparse")
reduce_max_sparse = _reduction("SparseReduceMaxSparse")


def softmax(sp_input: SparseLike, name: str | None = None) -> SparseTensor:
    sparse = as_sparse(sp_input)
    values: Tensor = apply("SparseSoftmax", *sparse._parts(), name=name)
    return sparse.with_values(values)
