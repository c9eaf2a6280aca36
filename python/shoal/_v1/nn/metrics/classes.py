"""Metrics that give each class an equal say."""

from __future__ import annotations

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import control_dependencies
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.totals import (
    Collections,
    Listing,
    Metric,
    running,
)
from shoal._v1.ops import arrays, checks, elementwise, reductions, segments
from shoal._v1.variables.scope import variable_scope


def _flat_examples(
    labels: TensorLike, predictions: TensorLike, weights: TensorLike, num_classes: int
) -> tuple[Tensor, Tensor, Tensor]:
    """All three as vectors of one length. The step fails on a label that is no class."""
    labels, predictions = (elementwise.cast(x, dtypes.int64) for x in (labels, predictions))
    labels, predictions = (arrays.reshape(x, [-1]) for x in (labels, predictions))
    labels.shape.assert_is_compatible_with(predictions.shape)
    length = arrays.shape(labels)
    weights = elementwise.cast(1 if weights is None else weights, dtypes.float64)
    return (
        _checked("labels", labels, num_classes),
        arrays.reshape(predictions, length),
        arrays.broadcast_to(arrays.reshape(weights, [-1]), length),
    )


def _checked(what: str, classes: Tensor, count: int) -> Tensor:
    in_range = reductions.reduce_all((classes >= 0) & (classes < count))
    with control_dependencies([checks.Assert(in_range, [f"{what} must be in [0, {count})"])]):
        return arrays.identity(classes)


def mean_iou(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: int,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean, over the classes that occur, of intersection over union.

    The update gives the confusion matrix, with a row for each label.
    """

    def result(confusion: Tensor) -> Tensor:
        both = arrays.reshape(confusion, [-1])[:: num_classes + 1]
        either = reductions.reduce_sum(confusion, 0) + reductions.reduce_sum(confusion, 1) - both
        return elementwise.div_no_nan(
            reductions.reduce_sum(elementwise.div_no_nan(both, either)),
            reductions.count_nonzero(either, dtype=dtypes.float64),
        )

    with variable_scope(name, "mean_iou"):
        labels, guesses, weights = _flat_examples(labels, predictions, weights, num_classes)
        cells = labels * num_classes + _checked("predictions", guesses, num_classes)
        counts = segments.unsorted_segment_sum(weights, cells, num_classes * num_classes)
        sums = {"total_confusion_matrix": arrays.reshape(counts, [num_classes, num_classes])}
        listing = Listing(metrics_collections, updates_collections)
        return running(sums, result, listing, progress=lambda confusion: confusion)


def mean_per_class_accuracy(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: int,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of the classes' recalls, which is 0 for an absent one. The update gives them all."""

    def recalls(total: Tensor, right: Tensor) -> Tensor:
        return elementwise.to_float(elementwise.div_no_nan(right, total))

    with variable_scope(name, "mean_accuracy"):
        labels, guesses, weights = _flat_examples(labels, predictions, weights, num_classes)
        right = weights * elementwise.cast(elementwise.equal(labels, guesses), dtypes.float64)
        sums = {
            "total": segments.unsorted_segment_sum(weights, labels, num_classes),
            "count": segments.unsorted_segment_sum(right, labels, num_classes),
        }
        return running(
            sums,
            lambda *totals: reductions.reduce_mean(recalls(*totals)),
            Listing(metrics_collections, updates_collections),
            progress=recalls,
        )
