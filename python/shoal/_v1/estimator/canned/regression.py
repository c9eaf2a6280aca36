"""Objectives whose labels are numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from shoal._v1.estimator.canned.keys import MetricKeys, PredictionKeys
from shoal._v1.estimator.canned.objective import Objective, Scored, Tensors
from shoal._v1.estimator.canned.targets import checked_labels, within
from shoal._v1.estimator.export.outputs import ExportOutput, RegressionOutput
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.cross_entropy import sigmoid_cross_entropy_with_logits
from shoal._v1.nn.metrics.means import mean
from shoal._v1.nn.metrics.totals import Metric
from shoal._v1.ops import elementwise


class Regression(Objective):
    """Squared errors. The prediction is `inverse_link` of the logits, or the logits themselves."""

    def __init__(self, dimension: int, inverse_link: Callable[[Tensor], Tensor] | None) -> None:
        if dimension < 1:
            raise ValueError(f"label_dimension must be 1 or more, not {dimension}")
        self.logits_dimension = self.loss_width = dimension
        self._inverse_link = inverse_link

    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        return elementwise.to_float(checked_labels(labels, logits, self.logits_dimension))

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return elementwise.squared_difference(logits, labels)

    def predictions(self, logits: Tensor) -> Tensors:
        if self._inverse_link is None:
            return {PredictionKeys.PREDICTIONS: logits}
        return {
            PredictionKeys.PREDICTIONS: self._inverse_link(logits),
            PredictionKeys.LOGITS: logits,
        }

    def signatures(self, predictions: Tensors) -> dict[str, ExportOutput]:
        return {"regression": RegressionOutput(predictions[PredictionKeys.PREDICTIONS])}

    def metrics(self, batch: Scored) -> dict[str, Metric]:
        predicted = batch.predictions[PredictionKeys.PREDICTIONS]
        return {
            MetricKeys.PREDICTION_MEAN: mean(predicted, batch.weights),
            MetricKeys.LABEL_MEAN: mean(batch.labels, batch.weights),
        }


class PoissonRegression(Regression):
    """Labels are counts, and a logit is the logarithm of their mean."""

    def __init__(self, dimension: int, full_loss: bool) -> None:
        super().__init__(dimension, elementwise.exp)
        self._full_loss = full_loss

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        losses = elementwise.exp(logits) - logits * labels
        if not self._full_loss:
            return losses
        # Stirling's approximation of log(count!), which is 0 up to a count of 1.
        count = elementwise.maximum(labels, 1.0)
        stirling = (count + 0.5) * elementwise.log(count) - count + math.log(2 * math.pi) / 2
        return losses + stirling * elementwise.to_float(labels > 1)


class LogisticRegression(Regression):
    """Labels are chances."""

    def __init__(self) -> None:
        super().__init__(1, elementwise.sigmoid)

    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        return within(super().labels(labels, logits), 1, "Labels must be in the range [0, 1]")

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
