"""Matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, is_tensor, symbolic_dtype
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, numerics, reductions, slicing, sources
from shoal._v1.ops.arguments import either


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of two matrices, or of two batches of them. The hints at zeros change nothing."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("a matrix is either transposed or adjoint, not both")
    with name_scope(name, "MatMul", [a, b]) as scope:
        a = convert(a, symbolic_dtype([a, b]), "a")
        b = convert(b, a.dtype.base_dtype, "b")
        conjugates = a.dtype.is_complex and (adjoint_a or adjoint_b)
        if a.shape.rank == b.shape.rank == 2 and not conjugates:
            flips = {
                "transpose_a": transpose_a or adjoint_a,
                "transpose_b": transpose_b or adjoint_b,
            }
            return apply("MatMul", a, b, name=scope, **{k: bool(v) for k, v in flips.items()})
        if a.dtype.is_complex:  # Only here do the two differ.
            a, b = (
                matrix_transpose(m) if t else m for m, t in ((a, transpose_a), (b, transpose_b))
            )
        else:
            adjoint_a, adjoint_b = adjoint_a or transpose_a, adjoint_b or transpose_b
        return apply(
            "BatchMatMulV2", a, b, adj_x=bool(adjoint_a), adj_y=bool(adjoint_b), name=scope
        )


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "MatVec", [a, b]):
        column = arrays.expand_dims(convert(b, symbolic_dtype([a, b]), "b"), -1)
        return arrays.squeeze(matmul(a, column, transpose_a, adjoint_a=adjoint_a), -1)


def matrix_transpose(
    a: TensorLike, name: str = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swaps the last two axes."""
    with name_scope(name, values=[a]):
        a = convert(a, name="a")
        known = a.shape.with_rank_at_least(2).rank
        if known is None:
            rank = arrays.rank(a)
            order: Any = arrays.concat([sources.range(rank - 2), [rank - 1, rank - 2]], 0)
        else:
            order = [*range(known - 2), known - 1, known - 2]
        return arrays.transpose(a, order, conjugate=conjugate)


def band_part(input: TensorLike, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    return apply("MatrixBandPart", input, num_lower, num_upper, name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = num_rows, num_rows if num_columns is None else num_columns
        shape: Any = [arrays.reshape(size, []) if is_tensor(size) else size for size in sizes]
        if batch_shape is not None:
            shape = arrays.concat([convert(batch_shape, dtypes.int32), shape], 0)
        return band_part(sources.ones(shape, dtype), 0, 0)


def _summed_axes(axes: Any) -> tuple[Any, Any]:
    """The axes of each operand that tensordot's `axes` stands for."""
    if isinstance(axes, numbers.Integral):
        if axes < 0:
            raise ValueError(f"the number of axes must not be negative, but is {axes}")
        return list(range(-int(axes), 0)), list(range(int(axes)))
    if not is_tensor(axes) and len(axes) != 2:
        raise ValueError(f"axes must be a number, or the axes of each operand, not {axes}")
    return axes[0], axes[1]


def _as_matrix(x: Tensor, summed: Tensor, summed_first: bool) -> tuple[Tensor, Tensor]:
    """`x` with its summed axes joined, and its others too; and the sizes of those others."""
    rank, sizes = arrays.rank(x), arrays.shape(x)
    summed = arrays.where_v2(summed < 0, summed + rank, summed)
    free = arrays.setdiff1d(sources.range(rank), summed)[0]
    groups = [summed, free] if summed_first else [free, summed]
    joined = [reductions.reduce_prod(slicing.gather(sizes, group)) for group in groups]
    matrix = arrays.reshape(arrays.transpose(x, arrays.concat(groups, 0)), joined)
    return matrix, slicing.gather(sizes, free)


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a = convert(a, symbolic_dtype([a, b]), "a")
        b = convert(b, a.dtype.base_dtype, "b")
        of_a, of_b = (
            arrays.reshape(
                elementwise.cast(convert(side, preferred=dtypes.int32), dtypes.int32), [-1]
            )
            for side in _summed_axes(axes)
        )
        if not of_a.shape.is_compatible_with(of_b.shape):
            raise ValueError(f"the two lists of axes differ in length: {axes}")
        (left, rows), (right, columns) = _as_matrix(a, of_a, False), _as_matrix(b, of_b, True)
        return arrays.reshape(matmul(left, right), arrays.concat([rows, columns], 0), name=scope)


def einsum(
    equation: str, *inputs: TensorLike, name: str | None = None, optimize: str = "greedy"
) -> Tensor:
    """Sums products over the subscripts that the output lacks, as in "bij,jk->bik".

    `optimize` would only choose the order of the products, and changes nothing.
    """
    with name_scope(name, "einsum", inputs):
        dtype = symbolic_dtype(inputs)
        return _core.einsum(equation, [convert(x, dtype) for x in inputs])


def _norm(x: Tensor, ord: Any, axis: Any, keep: bool) -> Tensor:
    """`ord` is a number, and 2 stands for the root of the sum of squares, of a matrix too."""
    if ord == 2:
        return numerics.power(reductions.reduce_sum(elementwise.square(x), axis, keep), 0.5)
    size = elementwise.abs(x)
    if isinstance(axis, (list, tuple)):
        sums = reductions.reduce_sum(size, axis[0 if ord == 1 else 1], True)
        return reductions.reduce_max(sums, axis, keep)
    if ord == math.inf:
        return reductions.reduce_max(size, axis, keep)
    if ord == 1:
        return reductions.reduce_sum(size, axis, keep)
    return numerics.power(reductions.reduce_sum(numerics.power(size, ord), axis, keep), 1 / ord)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """A vector's p-norm or, over two axes, a matrix's norm "fro", 1 or inf."""
    keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    if isinstance(axis, (list, tuple)) and len(axis) == 1:
        axis = axis[0]
    of_matrix = isinstance(axis, (list, tuple))
    if of_matrix and (len(axis) != 2 or axis[0] == axis[1]):
        raise ValueError(f"axis must be one axis, or two different ones, not {axis}")
    usual = ord == "euclidean" or ord == ("fro" if of_matrix else 2)
    if not usual and (ord not in (1, math.inf) if of_matrix else isinstance(ord, str) or ord <= 0):
        raise ValueError(f"Shoal has no {'matrix' if of_matrix else 'vector'} norm {ord!r}")
    with name_scope(name, "norm", [tensor]):
        x = convert(tensor, name="tensor")
        if x.dtype.is_complex:
            raise TypeError("Shoal has no norm of complex numbers")
        return numerics.rounded_like(_norm(numerics.widened(x), 2 if usual else ord, axis, keep), x)
