"""Metrics that add up over batches, in local variables.

Each returns its value so far, and a tensor that takes in one batch and gives the value after it.
Both are float32. The variables are float64, as a float32 count stops growing at 2^24.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import add_to_collections, control_dependencies
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.weights import drop_spare_axis, match_rank, spread_weights
from shoal._v1.ops import arrays, checks, elementwise, reductions, segments, slicing, sources
from shoal._v1.variables.scope import variable_scope
from shoal._v1.variables.updates import assign_add
from shoal._v1.variables.variable import Variable

Metric = tuple[Tensor, Tensor]
Collections = Sequence[str] | None

# What puts the outer thresholds beyond 0 and 1, and what keeps the curves' ratios defined.
_BEYOND = 1e-7
_SMOOTHING = 1e-6


class _Listing(NamedTuple):
    values: Collections
    updates: Collections


def _running(
    batch_sums: dict[str, Tensor],
    result: Callable[..., Tensor],
    listing: _Listing,
) -> Metric:
    """Adds each of `batch_sums` to a variable of its name. `result` takes the totals in order."""
    kinds = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    totals, updated = [], []
    for name, amount in batch_sums.items():
        zeros = np.zeros(amount.shape.as_list(), np.float64)
        totals.append(Variable(zeros, trainable=False, collections=kinds, name=name))
        updated.append(assign_add(totals[-1], amount))
    value = arrays.identity(elementwise.cast(result(*totals), dtypes.float32), name="value")
    with control_dependencies(updated):
        update = arrays.identity(
            elementwise.cast(result(*updated), dtypes.float32), name="update_op"
        )
    for tensor, collections in zip((value, update), listing, strict=True):
        add_to_collections(collections or (), tensor)
    return value, update


def _aligned(labels: TensorLike, predictions: TensorLike) -> tuple[Tensor, Tensor]:
    """Both in one shape, once a spare last axis of size 1 is gone."""
    labels, predictions = convert_to_tensor(labels), convert_to_tensor(predictions)
    labels, predictions = drop_spare_axis(labels, predictions), drop_spare_axis(predictions, labels)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def _weights_for(values: Tensor, weights: TensorLike) -> Tensor:
    """A float64 weight for each of `values`."""
    weights = elementwise.cast(convert_to_tensor(1 if weights is None else weights), dtypes.float64)
    return spread_weights(match_rank(weights, values), values)


def _mean(
    values: TensorLike,
    weights: TensorLike,
    listing: _Listing,
    finish: Callable[[Tensor], Tensor] = lambda average: average,
) -> Metric:
    values = elementwise.cast(convert_to_tensor(values), dtypes.float64)
    weights = _weights_for(values, weights)
    sums = {
        "total": reductions.reduce_sum(values * weights),
        "count": reductions.reduce_sum(weights),
    }
    return _running(
        sums, lambda total, count: finish(elementwise.div_no_nan(total, count)), listing
    )


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean"):
        return _mean(values, weights, _Listing(metrics_collections, updates_collections))


def _comparison(
    default_name: str,
    doc: str,
    build: Callable[[Tensor, Tensor, Any, _Listing], Metric],
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name):
            listing = _Listing(metrics_collections, updates_collections)
            return build(*_aligned(labels, predictions), weights, listing)

    metric.__name__ = metric.__qualname__ = default_name
    metric.__doc__ = doc
    return metric


def _mean_of(
    name: str,
    doc: str,
    score: Callable[[Tensor, Tensor], Tensor],
    **options: Any,
) -> Callable[..., Metric]:
    return _comparison(name, doc, lambda y, guess, *rest: _mean(score(y, guess), *rest, **options))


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

# Each outcome's label and verdict.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _tally(outcome: str, labels: Tensor, verdicts: Tensor, weights: TensorLike) -> Tensor:
    """The weight of the examples that have this outcome."""
    label, verdict = _OUTCOMES[outcome]
    matches = elementwise.equal(labels, label) & elementwise.equal(verdicts, verdict)
    return reductions.reduce_sum(
        elementwise.cast(matches, dtypes.float64) * _weights_for(matches, weights)
    )


def _of_outcomes(
    name: str, doc: str, variables: dict[str, str], result: Callable[..., Tensor]
) -> Callable[..., Metric]:
    def build(labels: Tensor, guesses: Tensor, weights: Any, listing: _Listing) -> Metric:
        labels, verdicts = (
            elementwise.cast(labels, dtypes.bool),
            elementwise.cast(guesses, dtypes.bool),
        )
        sums = {key: _tally(kind, labels, verdicts, weights) for key, kind in variables.items()}
        return _running(sums, result, listing)

    return _comparison(name, doc, build)


def _count_of(outcome: str) -> Callable[..., Metric]:
    doc = f"The total weight of the {outcome.replace('_', ' ')}."
    return _of_outcomes(outcome, doc, {"count": outcome}, lambda count: count)


def _share_right(name: str, doc: str, mistakes: str) -> Callable[..., Metric]:
    variables = {f"{outcome}/count": outcome for outcome in ("true_positives", mistakes)}
    return _of_outcomes(
        name, doc, variables, lambda hits, wrong: elementwise.div_no_nan(hits, hits + wrong)
    )


true_positives = _count_of("true_positives")
true_negatives = _count_of("true_negatives")
false_positives = _count_of("false_positives")
false_negatives = _count_of("false_negatives")
precision = _share_right(
    "precision", "The share of positive verdicts that is right.", "false_positives"
)
recall = _share_right("recall", "The share of positive labels that is found.", "false_negatives")


def _tallies_by_threshold(
    labels: Tensor, chances: Tensor, weights: Tensor, cuts: NDArray[np.float32]
) -> dict[str, Tensor]:
    """For each outcome, its weight if chances above each of `cuts` are positive verdicts."""
    # A histogram for each label, over the number of cuts that an example is above.
    bins = len(cuts) + 1
    passed = reductions.reduce_sum(
        elementwise.cast(arrays.reshape(chances, [-1, 1]) > cuts, dtypes.int32), 1
    )
    ids = passed + bins * elementwise.cast(
        elementwise.cast(arrays.reshape(labels, [-1]), dtypes.bool), dtypes.int32
    )
    weights = arrays.broadcast_to(arrays.reshape(weights, [-1]), arrays.shape(ids))
    histograms = arrays.reshape(segments.unsorted_segment_sum(weights, ids, 2 * bins), [2, bins])
    by_verdict = {
        False: reductions.cumsum(histograms, 1),
        True: reductions.cumsum(histograms, 1, exclusive=True, reverse=True),
    }
    places = np.searchsorted(np.sort(cuts), cuts)
    return {
        outcome: slicing.gather(by_verdict[verdict][int(label)], places)
        for outcome, (label, verdict) in _OUTCOMES.items()
    }


_STRIP_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda left, right: (left + right) / 2,
    "careful_interpolation": lambda left, right: (left + right) / 2,
    "minoring": elementwise.minimum,
    "majoring": elementwise.maximum,
}


def _interpolated_pr_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """Integrates precision over recall, with the counts linear between two thresholds.

    There tp = slope * flagged + base, so precision is slope + base / flagged.
    """
    flagged = tp + fp
    more, fewer, gained = flagged[:-1], flagged[1:], tp[:-1] - tp[1:]
    slope = elementwise.div_no_nan(gained, more - fewer)
    base = tp[1:] - slope * fewer
    growth = arrays.where(
        (more > 0) & (fewer > 0), elementwise.div_no_nan(more, fewer), sources.ones_like(more)
    )
    return reductions.reduce_sum(
        elementwise.div_no_nan(slope * (gained + base * elementwise.log(growth)), tp[1:] + fn[1:])
    )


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

    `summation_method` is "trapezoidal", "minoring", "majoring" or "careful_interpolation". The last
    suits the PR curve, which is not straight between thresholds; for ROC it is "trapezoidal".
    """
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be ROC or PR, not {curve!r}")
    if summation_method not in _STRIP_HEIGHTS:
        raise ValueError(
            f"summation_method must be one of {list(_STRIP_HEIGHTS)}, not {summation_method!r}"
        )
    inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else sorted(thresholds)
    cuts = np.array([-_BEYOND, *inner, 1 + _BEYOND], np.float32)

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_pr_area(tp, fn, fp)
        found = (tp + _SMOOTHING) / (tp + fn + _SMOOTHING)
        if curve == "ROC":
            x, y = fp / (fp + tn + _SMOOTHING), found
        else:
            x, y = found, (tp + _SMOOTHING) / (tp + fp + _SMOOTHING)
        return reductions.reduce_sum(
            (x[:-1] - x[1:]) * _STRIP_HEIGHTS[summation_method](y[:-1], y[1:])
        )

    with variable_scope(name, "auc"):
        labels, chances = _aligned(labels, elementwise.cast(predictions, dtypes.float32))
        weights = _weights_for(chances, weights)
        in_range = reductions.reduce_all((chances >= 0) & (chances <= 1))
        with control_dependencies([checks.Assert(in_range, ["predictions must be in [0, 1]"])]):
            sums = _tallies_by_threshold(labels, chances, weights, cuts)
        return _running(sums, area, _Listing(metrics_collections, updates_collections))
