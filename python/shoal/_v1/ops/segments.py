"""Reductions over groups of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, numerics, sources

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip


def _sorted(op: str) -> Callable[..., Tensor]:
    return lambda data, segment_ids, name=None: apply(op, data, segment_ids, name=name)


def _unsorted(op: str) -> Callable[..., Tensor]:
    return lambda data, segment_ids, num_segments, name=None: apply(
        op, data, segment_ids, num_segments, name=name
    )


def _of_chosen_rows(op: str) -> Callable[..., Tensor]:
    def function(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        name: str | None = None,
        num_segments: Any = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        suffix, count = ("", []) if num_segments is None else ("WithNumSegments", [num_segments])
        inputs = data, indices, segment_ids, *count
        return apply(op + suffix, *inputs, sparse_gradient=bool(sparse_gradient), name=name)

    return function


def _scaled_sum(default_name: str, of_count: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def function(
        data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
    ) -> Tensor:
        with name_scope(name, default_name, [data, segment_ids]):
            data, ids = convert(data), convert(segment_ids)
            total = unsorted_segment_sum(numerics.widened(data), ids, num_segments)
            counts = unsorted_segment_sum(sources.ones_like(ids, dtypes.int64), ids, num_segments)
            column = arrays.concat(
                [arrays.shape(counts), sources.ones([arrays.rank(total) - 1], dtypes.int32)], 0
            )
            counts = arrays.reshape(elementwise.maximum(counts, 1), column)
            result = total / of_count(elementwise.cast(counts, total.dtype))
            result.set_shape(total.shape)
            return elementwise.cast(result, data.dtype) if data.dtype.is_floating else result

    return function


segment_sum = _sorted("SegmentSum")
segment_mean = _sorted("SegmentMean")
segment_prod = _sorted("SegmentProd")
segment_max = _sorted("SegmentMax")
segment_min = _sorted("SegmentMin")
unsorted_segment_sum = _unsorted("UnsortedSegmentSum")
unsorted_segment_prod = _unsorted("UnsortedSegmentProd")
unsorted_segment_max = _unsorted("UnsortedSegmentMax")
unsorted_segment_min = _unsorted("UnsortedSegmentMin")
unsorted_segment_mean = _scaled_sum("UnsortedSegmentMean", lambda count: count)
unsorted_segment_sqrt_n = _scaled_sum("UnsortedSegmentSqrtN", elementwise.sqrt)
sparse_segment_sum = _of_chosen_rows("SparseSegmentSum")
sparse_segment_mean = _of_chosen_rows("SparseSegmentMean")
sparse_segment_sqrt_n = _of_chosen_rows("SparseSegmentSqrtN")
