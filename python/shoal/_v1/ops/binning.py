"""Finding the bins of values, and counting or repeating by bin."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, constant_value, convert, symbolic_dtype
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, reductions, segments, slicing, sources


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """For each number from 0 on, how often `arr` has it, or the sum of its weights."""
    with name_scope(name, "bincount", [arr, weights]):
        arr = elementwise.cast(convert(arr, None, "arr", dtypes.int32), dtypes.int32)
        size = elementwise.maximum(reductions.reduce_max(arr), -1) + 1
        for bound, limit in ((minlength, elementwise.maximum), (maxlength, elementwise.minimum)):
            if bound is not None:
                size = limit(size, elementwise.cast(bound, dtypes.int32))
        counts = apply("Bincount", arr, size, sources.zeros([0], dtype))
        if weights is None:
            return counts
        # A sum by segment has a gradient. It drops negative ids, which the count refuses.
        ids = arrays.where_v2(arr < size, arr, -1)
        return segments.unsorted_segment_sum(weights, ids, apply("Size", counts))


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go along the last axis, before or after those that equal it."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    with name_scope(name, "searchsorted", [sorted_sequence, values]) as scope:
        sequence = convert(sorted_sequence, symbolic_dtype([sorted_sequence, values]))
        values = convert(values, sequence.dtype.base_dtype, "values")

        def as_rows(x: Tensor) -> Tensor:
            sizes = arrays.shape(x)
            return arrays.reshape(x, [reductions.reduce_prod(sizes[:-1]), sizes[-1]])

        op = "LowerBound" if side == "left" else "UpperBound"
        places = apply(op, as_rows(sequence), as_rows(values), out_type=out_type)
        return arrays.reshape(places, arrays.shape(values), scope)


def repeat(
    input: TensorLike, repeats: TensorLike, axis: int | None = None, name: str | None = None
) -> Tensor:
    """Repeats each slice along `axis`, or each element: all as often, or each by its own count."""
    with name_scope(name, "Repeat", [input, repeats]) as scope:
        x = convert(input, name="input")
        if axis is None or x.shape.rank == 0:
            x, axis = arrays.reshape(x, [-1]), axis or 0
        if x.shape.rank is not None and not -x.shape.rank <= axis < x.shape.rank:
            raise ValueError(f"axis {axis} is not an axis of the shape {x.shape}")
        counts = elementwise.cast(convert(repeats, None, "repeats", dtypes.int32), dtypes.int32)
        counts.shape.with_rank_at_most(1)
        counts = arrays.broadcast_to(counts, [arrays.shape(x)[axis]])
        # With a negative count, the range would run backwards, which fails the step.
        is_bad = reductions.reduce_any(counts < 0)
        places = sources.range(arrays.where_v2(is_bad, -1, reductions.reduce_sum(counts)))
        chosen = searchsorted(reductions.cumsum(counts), places, "right")
        known, size = constant_value(convert(repeats)), x.shape[axis].value
        if known is not None and (known.size != 1 or size is not None):
            chosen.set_shape([int(known.sum()) * (size if known.size == 1 else 1)])
        # The reshape keeps the gradient dense, as it is in TensorFlow.
        return slicing.gather(arrays.reshape(x, arrays.shape(x)), chosen, axis=axis, name=scope)
