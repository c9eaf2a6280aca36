"""Matrices."""

from __future__ import annotations

import math
import operator
from typing import Any

from shoal._framework import dtypes
from shoal._framework.apply import apply
from shoal._framework.context import name_scope
from shoal._framework.convert import TensorLike, convert, symbolic_dtype
from shoal._framework.tensor import Tensor
from shoal._ops import arrays, elementwise, reductions, sources
from shoal._ops.arguments import either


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
    a: TensorLike, b: TensorLike, transpose_a: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "MatVec", [a, b]):
        return arrays.squeeze(matmul(a, arrays.expand_dims(b, -1), transpose_a), -1)


def _rank(x: Tensor) -> int:
    if x.shape.rank is None:
        raise ValueError(f"the rank of '{x.name}' must be known")
    return x.shape.rank


def matrix_transpose(a: TensorLike, name: str = "matrix_transpose") -> Tensor:
    """Swaps the last two axes."""
    with name_scope(name, values=[a]):
        a = convert(a, name="a")
        if a.shape.with_rank_at_least(2).rank is not None:
            return arrays.transpose(a, [*range(_rank(a) - 2), _rank(a) - 1, _rank(a) - 2])
        rank = arrays.rank(a)
        return arrays.transpose(
            a, arrays.concat([sources.range(rank - 2), [rank - 1, rank - 2]], 0)
        )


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
        shape: Any = [num_rows, num_rows if num_columns is None else num_columns]
        if batch_shape is not None:
            shape = arrays.concat([convert(batch_shape, dtypes.int32), shape], 0)
        return band_part(sources.ones(shape, dtype), 0, 0)


def _as_matrix(x: Tensor, summed: list[int], summed_first: bool) -> tuple[Tensor, list[Any]]:
    """`x` with its summed axes joined, and its others too; and the sizes of those others."""
    free = [axis for axis in range(_rank(x)) if axis not in summed]
    static = x.shape.as_list()
    sizes = static if None not in static else arrays.unstack(arrays.shape(x))
    sizes = [sizes[axis] if size is None else size for axis, size in enumerate(static)]
    groups = [summed, free] if summed_first else [free, summed]
    joined = [math.prod(sizes[axis] for axis in group) for group in groups]
    return arrays.reshape(arrays.transpose(x, groups[0] + groups[1]), joined), [
        sizes[a] for a in free
    ]


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = convert(a, name="a"), convert(b, name="b")
        if not isinstance(axes, (list, tuple)):
            axes = [list(range(-operator.index(axes), 0)), list(range(axes))]
        of_a, of_b = (
            [
                range(_rank(x))[axis]
                for axis in (side if isinstance(side, (list, tuple)) else [side])
            ]
            for x, side in zip((a, b), axes, strict=True)
        )
        if len(of_a) != len(of_b):
            raise ValueError(f"the two lists of axes differ in length: {axes}")
        (left, rows), (right, columns) = _as_matrix(a, of_a, False), _as_matrix(b, of_b, True)
        return arrays.reshape(matmul(left, right), rows + columns, name=scope)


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
    of_matrix = isinstance(axis, (list, tuple)) and len(axis) == 2
    usual = ord == "euclidean" or ord == ("fro" if of_matrix else 2)
    if not usual and (ord not in (1, math.inf) if of_matrix else isinstance(ord, str) or ord <= 0):
        raise ValueError(f"Shoal has no {'matrix' if of_matrix else 'vector'} norm {ord!r}")
    with name_scope(name, "norm", [tensor]):
        size = elementwise.abs(tensor)
        if usual:
            return elementwise.sqrt(reductions.reduce_sum(size * size, axis, keep))
        if of_matrix:
            size = reductions.reduce_sum(size, axis[0 if ord == 1 else 1], True)
        if of_matrix or ord == math.inf:
            return reductions.reduce_max(size, axis, keep)
        if ord == 1:
            return reductions.reduce_sum(size, axis, keep)
        return elementwise.pow(
            reductions.reduce_sum(elementwise.pow(size, ord), axis, keep), 1 / ord
        )
