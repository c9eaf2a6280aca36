"""Metrics that are weighted means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.totals import (
    Collections,
    Listing,
    Metric,
    aligned,
    comparison,
    running,
    weights_for,
)
from shoal._v1.ops import elementwise, reductions
from shoal._v1.variables.scope import variable_scope


def _mean(
    values: TensorLike,
    weights: TensorLike,
    listing: Listing,
    finish: Callable[[Tensor], Tensor] = lambda average: average,
) -> Metric:
    values = elementwise.cast(convert_to_tensor(values), dtypes.float64)
    weights = weights_for(values, weights)
    sums = {
        "total": reductions.reduce_sum(values * weights),
        "count": reductions.reduce_sum(weights),
    }
    return running(sums, lambda total, count: finish(elementwise.div_no_nan(total, count)), listing)


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean"):
        return _mean(values, weights, Listing(metrics_collections, updates_collections))


def _mean_of(
    name: str,
    doc: str,
    score: Callable[[Tensor, Tensor], Tensor],
    **options: Any,
) -> Callable[..., Metric]:
    return comparison(name, doc, lambda y, guess, *rest: _mean(score(y, guess), *rest, **options))


def _is_right(labels: Tensor, predictions: Tensor) -> Tensor:
    return elementwise.equal(elementwise.cast(predictions, labels.dtype.base_dtype), labels)


def _error(labels: Tensor, predictions: Tensor) -> Tensor:
    if labels.dtype.base_dtype != predictions.dtype.base_dtype:
        raise TypeError(
            f"labels and predictions must have one type, not {labels.dtype.name} and "
            f"{predictions.dtype.name}"
        )
    return elementwise.subtract(
        elementwise.cast(predictions, dtypes.float64), elementwise.cast(labels, dtypes.float64)
    )


def _squared_error(labels: Tensor, predictions: Tensor) -> Tensor:
    return elementwise.square(_error(labels, predictions))


accuracy = _mean_of("accuracy", "How often a prediction equals its label.", _is_right)
mean_absolute_error = _mean_of(
    "mean_absolute_error",
    "The mean size of the errors.",
    lambda y, guess: elementwise.abs(_error(y, guess)),
)
mean_squared_error = _mean_of(
    "mean_squared_error", "The mean square of the errors.", _squared_error
)
root_mean_squared_error = _mean_of(
    "root_mean_squared_error",
    "The root of mean_squared_error.",
    _squared_error,
    finish=elementwise.sqrt,
)


def mean_tensor(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element over the batches, whose shape must be known."""
    with variable_scope(name, "mean"):
        values = elementwise.cast(convert_to_tensor(values), dtypes.float64)
        values.shape.assert_is_fully_defined()
        weights = weights_for(values, weights)
        sums = {"total_tensor": values * weights, "count_tensor": weights}
        return running(
            sums,
            lambda total, count: elementwise.div_no_nan(total, elementwise.maximum(count, 0)),
            Listing(metrics_collections, updates_collections),
        )


def percentage_below(
    values: TensorLike,
    threshold: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The share, from 0 to 1, of the values that are less than `threshold`."""
    with variable_scope(name, "percentage_below_threshold"):
        listing = Listing(metrics_collections, updates_collections)
        return _mean(elementwise.less(values, threshold), weights, listing)


def mean_relative_error(
    labels: TensorLike,
    predictions: TensorLike,
    normalizer: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of each error's size over its `normalizer`, or of 0 where that is 0."""
    with variable_scope(name, "mean_relative_error"):
        errors = elementwise.abs(_error(*aligned(labels, predictions)))
        normalizer, errors = aligned(elementwise.cast(normalizer, dtypes.float64), errors)
        listing = Listing(metrics_collections, updates_collections)
        return _mean(elementwise.div_no_nan(errors, normalizer), weights, listing)


def mean_cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    dim: int,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """Both must have length 1 along the axis `dim` already."""
    with variable_scope(name, "mean_cosine_distance"):
        labels, predictions = aligned(labels, predictions)
        products = elementwise.cast(labels * predictions, dtypes.float64)
        cosines = reductions.reduce_sum(products, dim, keepdims=True)
        listing = Listing(metrics_collections, updates_collections)
        return _mean(cosines, weights, listing, lambda average: 1 - average)
