"""Metrics of yes-or-no verdicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.totals import (
    Listing,
    Metric,
    comparison,
    running,
    weights_for,
)
from shoal._v1.ops import elementwise, reductions

# Each outcome's label and verdict.
OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _tally(outcome: str, labels: Tensor, verdicts: Tensor, weights: TensorLike) -> Tensor:
    """The weight of the examples that have this outcome."""
    label, verdict = OUTCOMES[outcome]
    matches = elementwise.equal(labels, label) & elementwise.equal(verdicts, verdict)
    return reductions.reduce_sum(
        elementwise.cast(matches, dtypes.float64) * weights_for(matches, weights)
    )


def _of_outcomes(
    name: str, doc: str, variables: dict[str, str], result: Callable[..., Tensor]
) -> Callable[..., Metric]:
    def build(labels: Tensor, guesses: Tensor, weights: Any, listing: Listing) -> Metric:
        labels, verdicts = (
            elementwise.cast(labels, dtypes.bool),
            elementwise.cast(guesses, dtypes.bool),
        )
        sums = {key: _tally(kind, labels, verdicts, weights) for key, kind in variables.items()}
        return running(sums, result, listing)

    return comparison(name, doc, build)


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
