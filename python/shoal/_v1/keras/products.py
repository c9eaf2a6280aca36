"""Keras's two products, as einsums."""

from __future__ import annotations

import string
from typing import Any

from shoal._v1.framework.convert import TensorLike, convert, symbolic_dtype
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, linalg
from shoal._v1.ops.sparse import sparse_dense_matmul


def _contract(x: Tensor, y: Tensor, axes: tuple[int, int], batch_axes: int) -> Tensor:
    """Sums over one axis of each. The other axes of `x` come first, and then those of `y`."""
    left = list(string.ascii_lowercase[: len(x.shape)])
    right = left[:batch_axes] + list(string.ascii_uppercase[batch_axes : len(y.shape)])
    summed = right[axes[1]] = left[axes[0]]
    kept = "".join(left + right[batch_axes:]).replace(summed, "")
    return linalg.einsum(f"{''.join(left)},{''.join(right)}->{kept}", x, y)


def dot(x: TensorLike, y: TensorLike) -> Tensor:
    """Sums over the last axis of `x` and the second to last of `y`."""
    if isinstance(x, SparseTensor):
        return sparse_dense_matmul(x, y)
    x = convert(x, symbolic_dtype([x, y]))
    y = convert(y, x.dtype.base_dtype)
    if x.shape.rank is None or y.shape.rank is None:
        return linalg.matmul(x, y)
    return _contract(x, y, (-1, max(y.shape.rank - 2, 0)), 0)


def dot_axes(x: Tensor, y: Tensor, axes: Any) -> tuple[int, int]:
    """The axis of each that batch_dot sums over, counted from the front."""
    ranks = x.shape.rank or 0, y.shape.rank or 0
    if min(ranks) < 2:
        raise ValueError(f"batch_dot needs known ranks of 2 or more, not {x.shape} and {y.shape}")
    if axes is None:
        axes = -1, max(ranks[1] - 2, 1)
    pair = axes if isinstance(axes, (list, tuple)) else (axes, axes)
    first, second = (axis + rank * (axis < 0) for axis, rank in zip(pair, ranks, strict=True))
    if not (0 < first < ranks[0] and 0 < second < ranks[1]):
        raise ValueError(f"batch_dot cannot sum {x.shape} and {y.shape} over the axes {axes}")
    return first, second


def batch_dot(x: TensorLike, y: TensorLike, axes: Any = None) -> Tensor:
    """For each example, sums over one axis of each. A scalar comes as a vector of one element.

    As in TensorFlow 1, two stacks of matrices of one rank are multiplied pair by pair.
    """
    x, y = convert(x), convert(y)
    pair, rank = dot_axes(x, y, axes), len(x.shape)
    are_stacks = rank == len(y.shape) > 3 and min(pair) >= rank - 2
    product = _contract(x, y, pair, rank - 2 if are_stacks else 1)
    return arrays.expand_dims(product, 1) if product.shape.rank == 1 else product
