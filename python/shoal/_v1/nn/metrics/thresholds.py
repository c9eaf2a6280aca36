"""Metrics of chances, which become verdicts at each of several thresholds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import control_dependencies
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.outcomes import OUTCOMES
from shoal._v1.nn.metrics.totals import (
    Collections,
    Listing,
    Metric,
    aligned,
    running,
    weights_for,
)
from shoal._v1.ops import arrays, checks, elementwise, reductions, segments, slicing, sources
from shoal._v1.variables.scope import variable_scope

# What puts the outer thresholds beyond 0 and 1, and what keeps the ratios defined.
_BEYOND = 1e-7
_SMOOTHING = 1e-6


def _tallies(
    labels: TensorLike, predictions: TensorLike, weights: TensorLike, thresholds: Sequence[float]
) -> dict[str, Tensor]:
    """For each outcome, its weight if chances above each threshold are positive verdicts."""
    cuts = np.array(thresholds, np.float32)
    labels, chances = aligned(labels, elementwise.cast(predictions, dtypes.float32))
    weights = weights_for(chances, weights)
    in_range = reductions.reduce_all((chances >= 0) & (chances <= 1))
    with control_dependencies([checks.Assert(in_range, ["predictions must be in [0, 1]"])]):
        chances = arrays.reshape(chances, [-1])
    # A histogram for each label, over the number of cuts that an example is above.
    bins = len(cuts) + 1
    # Negated, as Bucketize counts a boundary that is equal to the value too.
    passed = len(cuts) - apply("Bucketize", -chances, boundaries=np.sort(-cuts).tolist())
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
        for outcome, (label, verdict) in OUTCOMES.items()
    }


def _share(hits: Tensor, others: Tensor) -> Tensor:
    return hits / (hits + others + _BEYOND)


def _at_thresholds(
    default_name: str, doc: str, outcomes: Sequence[str], result: Callable[..., Tensor]
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        thresholds: Sequence[float],
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name):
            tallies = _tallies(labels, predictions, weights, thresholds)
            sums = {outcome: tallies[outcome] for outcome in outcomes}
            return running(sums, result, Listing(metrics_collections, updates_collections))

    metric.__name__ = metric.__qualname__ = default_name
    metric.__doc__ = doc
    return metric


def _count_of(outcome: str) -> Callable[..., Metric]:
    doc = f"The total weight of the {outcome.replace('_', ' ')} at each threshold."
    return _at_thresholds(outcome, doc, [outcome], lambda count: count)


true_positives_at_thresholds = _count_of("true_positives")
true_negatives_at_thresholds = _count_of("true_negatives")
false_positives_at_thresholds = _count_of("false_positives")
false_negatives_at_thresholds = _count_of("false_negatives")
precision_at_thresholds = _at_thresholds(
    "precision_at_thresholds",
    "The share of positive verdicts that is right, at each threshold.",
    ["true_positives", "false_positives"],
    _share,
)
recall_at_thresholds = _at_thresholds(
    "recall_at_thresholds",
    "The share of positive labels that is found, at each threshold.",
    ["true_positives", "false_negatives"],
    _share,
)


def _evenly_spaced(count: int) -> list[float]:
    """The thresholds between the first and the last of `count`."""
    return list(np.linspace(0, 1, count)[1:-1])


def _nearest(shares: Tensor, wanted: float) -> Tensor:
    """The first place at which `shares` is nearest, as far as float32 can tell."""
    return reductions.argmin(elementwise.abs(elementwise.cast(shares, dtypes.float32) - wanted))


def _check_share(what: str, share: float) -> None:
    if not 0 <= share <= 1:
        raise ValueError(f"{what} must be in the range [0, 1], not {share}")


def sensitivity_at_specificity(
    labels: TensorLike,
    predictions: TensorLike,
    specificity: float,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The recall at the lowest threshold whose share of negatives found is nearest to the given."""
    _check_share("specificity", specificity)

    def result(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return slicing.gather(_share(tp, fn), _nearest(_share(tn, fp), specificity))

    with variable_scope(name, "sensitivity_at_specificity"):
        cuts = [-_BEYOND, *_evenly_spaced(num_thresholds), 1 + _BEYOND]
        sums = _tallies(labels, predictions, weights, cuts)
        return running(sums, result, Listing(metrics_collections, updates_collections))


def specificity_at_sensitivity(
    labels: TensorLike,
    predictions: TensorLike,
    sensitivity: float,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The share of negatives found at the highest threshold with the nearest recall."""
    _check_share("sensitivity", sensitivity)

    def result(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return slicing.gather(_share(tn, fp)[::-1], _nearest(_share(tp, fn)[::-1], sensitivity))

    with variable_scope(name, "specificity_at_sensitivity"):
        cuts = [-_BEYOND, *_evenly_spaced(num_thresholds), 1 - _BEYOND]
        sums = _tallies(labels, predictions, weights, cuts)
        return running(sums, result, Listing(metrics_collections, updates_collections))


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
    inner = _evenly_spaced(num_thresholds) if thresholds is None else sorted(thresholds)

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
        sums = _tallies(labels, predictions, weights, [-_BEYOND, *inner, 1 + _BEYOND])
        return running(sums, area, Listing(metrics_collections, updates_collections))
