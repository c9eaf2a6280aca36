"""Metrics that add up over batches, in local variables.

Each returns its value so far, and a tensor that takes in one batch and gives the value after it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import shoal.v1 as tf
from shoal._framework.convert import TensorLike
from shoal._nn.weights import drop_spare_axis, spread_weights

Metric = tuple[tf.Tensor, tf.Tensor]
Collections = Sequence[str] | None

# What puts the outer thresholds beyond 0 and 1, and what keeps the curves' ratios defined.
_BEYOND = 1e-7
_SMOOTHING = 1e-6


class _Listing(NamedTuple):
    values: Collections
    updates: Collections


def _running(
    batch_sums: dict[str, tf.Tensor],
    result: Callable[..., tf.Tensor],
    listing: _Listing,
) -> Metric:
    """Adds each of `batch_sums` to a variable of its name. `result` takes the totals in order."""
    kinds = [tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES]
    totals, updated = [], []
    for name, amount in batch_sums.items():
        zeros = np.zeros(amount.shape.as_list(), np.float32)
        totals.append(tf.Variable(zeros, trainable=False, collections=kinds, name=name))
        updated.append(tf.assign_add(totals[-1], amount))
    value = tf.identity(result(*totals), name="value")
    with tf.control_dependencies(updated):
        update = tf.identity(result(*updated), name="update_op")
    for tensor, collections in zip((value, update), listing, strict=True):
        tf.add_to_collections(collections or (), tensor)
    return value, update


def _aligned(labels: TensorLike, predictions: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    """Both in one shape, once a spare last axis of size 1 is gone."""
    labels, predictions = (
        tf.convert_to_tensor(labels),
        tf.convert_to_tensor(predictions),
    )
    if None in (labels.shape.ndims, predictions.shape.ndims):
        return tf.reshape(labels, tf.shape(predictions)), predictions
    labels = drop_spare_axis(labels, predictions.shape.ndims)
    predictions = drop_spare_axis(predictions, labels.shape.ndims)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def _weights_for(values: tf.Tensor, weights: TensorLike) -> tf.Tensor:
    if weights is None:
        return tf.ones_like(values, tf.float32)
    weights = drop_spare_axis(tf.convert_to_tensor(weights), values.shape.ndims)
    if weights.shape.ndims and weights.shape.ndims + 1 == values.shape.ndims:
        weights = tf.expand_dims(weights, -1)
    return spread_weights(weights, values)


def _mean(
    values: TensorLike,
    weights: TensorLike,
    listing: _Listing,
    finish: Callable[[tf.Tensor], tf.Tensor] = lambda average: average,
) -> Metric:
    values = tf.cast(values, tf.float32)
    weights = _weights_for(values, weights)
    sums = {"total": tf.reduce_sum(values * weights), "count": tf.reduce_sum(weights)}
    for amount in sums.values():
        amount.set_shape([])
    return _running(sums, lambda total, count: finish(tf.div_no_nan(total, count)), listing)


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    with tf.variable_scope(name, "mean"):
        return _mean(values, weights, _Listing(metrics_collections, updates_collections))


def _comparison(
    default_name: str,
    doc: str,
    build: Callable[[tf.Tensor, tf.Tensor, Any, _Listing], Metric],
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with tf.variable_scope(name, default_name):
            listing = _Listing(metrics_collections, updates_collections)
            return build(*_aligned(labels, predictions), weights, listing)

    metric.__name__ = metric.__qualname__ = default_name
    metric.__doc__ = doc
    return metric


def _mean_of(
    name: str,
    doc: str,
    score: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    **options: Any,
) -> Callable[..., Metric]:
    return _comparison(name, doc, lambda y, guess, *rest: _mean(score(y, guess), *rest, **options))


def _is_right(labels: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    return tf.equal(tf.cast(predictions, labels.dtype.base_dtype), labels)


def _squared_error(labels: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    return tf.squared_difference(labels, predictions)


accuracy = _mean_of("accuracy", "How often a prediction equals its label.", _is_right)
mean_absolute_error = _mean_of(
    "mean_absolute_error",
    "The mean size of the errors.",
    lambda y, guess: tf.abs(guess - y),
)
mean_squared_error = _mean_of(
    "mean_squared_error", "The mean square of the errors.", _squared_error
)
root_mean_squared_error = _mean_of(
    "root_mean_squared_error",
    "The root of mean_squared_error.",
    _squared_error,
    finish=tf.sqrt,
)

# Each outcome's label and verdict.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _tally(outcome: str, labels: tf.Tensor, verdicts: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The weight of the examples, along the last axis, that have this outcome."""
    label, verdict = _OUTCOMES[outcome]
    flat_labels = tf.reshape(tf.cast(labels, tf.bool), [-1])
    matches = tf.equal(flat_labels, label) & tf.equal(verdicts, verdict)
    return tf.reduce_sum(tf.cast(matches, tf.float32) * tf.reshape(weights, [-1]), -1)


def _of_outcomes(
    name: str, doc: str, variables: dict[str, str], result: Callable[..., tf.Tensor]
) -> Callable[..., Metric]:
    def build(labels: tf.Tensor, guesses: tf.Tensor, weights: Any, listing: _Listing) -> Metric:
        verdicts = tf.reshape(tf.cast(guesses, tf.bool), [-1])
        weights = _weights_for(guesses, weights)
        sums = {key: _tally(kind, labels, verdicts, weights) for key, kind in variables.items()}
        return _running(sums, result, listing)

    return _comparison(name, doc, build)


def _count_of(outcome: str) -> Callable[..., Metric]:
    doc = f"The total weight of the {outcome.replace('_', ' ')}."
    return _of_outcomes(outcome, doc, {"count": outcome}, lambda count: count)


def _share_right(name: str, doc: str, mistakes: str) -> Callable[..., Metric]:
    variables = {f"{outcome}/count": outcome for outcome in ("true_positives", mistakes)}
    return _of_outcomes(name, doc, variables, lambda hits, wrong: tf.div_no_nan(hits, hits + wrong))


true_positives = _count_of("true_positives")
true_negatives = _count_of("true_negatives")
false_positives = _count_of("false_positives")
false_negatives = _count_of("false_negatives")
precision = _share_right(
    "precision", "The share of positive verdicts that is right.", "false_positives"
)
recall = _share_right("recall", "The share of positive labels that is found.", "false_negatives")


def _strip_heights(method: str, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    if method == "minoring":
        return tf.minimum(left, right)
    return tf.maximum(left, right) if method == "majoring" else (left + right) / 2


def auc(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" or "PR" curve, traced at evenly spaced thresholds on [0, 1].

    `summation_method` is "trapezoidal", "minoring" or "majoring".
    """
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be ROC or PR, not {curve!r}")
    if curve == "ROC" and summation_method == "careful_interpolation":
        summation_method = "trapezoidal"  # On this curve the two are the same.
    if summation_method not in ("trapezoidal", "minoring", "majoring"):
        raise ValueError(f"Shoal has no summation_method {summation_method!r} for {curve} curves")
    inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else sorted(thresholds)
    cuts = np.array([-_BEYOND, *inner, 1 + _BEYOND], np.float32)

    def area(tp: tf.Tensor, fn: tf.Tensor, tn: tf.Tensor, fp: tf.Tensor) -> tf.Tensor:
        found = (tp + _SMOOTHING) / (tp + fn + _SMOOTHING)
        if curve == "ROC":
            x, y = fp / (fp + tn + _SMOOTHING), found
        else:
            x, y = found, (tp + _SMOOTHING) / (tp + fp + _SMOOTHING)
        return tf.reduce_sum((x[:-1] - x[1:]) * _strip_heights(summation_method, y[:-1], y[1:]))

    with tf.variable_scope(name, "auc"):
        labels, chances = _aligned(labels, tf.cast(predictions, tf.float32))
        weights = _weights_for(chances, weights)
        in_range = tf.reduce_all((chances >= 0) & (chances <= 1))
        with tf.control_dependencies([tf.Assert(in_range, ["predictions must be in [0, 1]"])]):
            verdicts = tf.reshape(chances, [1, -1]) > cuts[:, None]
        sums = {outcome: _tally(outcome, labels, verdicts, weights) for outcome in _OUTCOMES}
        return _running(sums, area, _Listing(metrics_collections, updates_collections))
