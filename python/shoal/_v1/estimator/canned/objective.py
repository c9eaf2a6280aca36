"""What sets one kind of head apart from another."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from shoal._v1.estimator.export.outputs import ExportOutput
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.totals import Metric

Tensors = dict[str, Tensor]
Weights = Tensor | float
# Takes `labels`, `logits` and perhaps `features`, and gives unreduced losses.
LossFn = Callable[..., Tensor] | None


class Scored(NamedTuple):
    """A batch, as an objective's metrics see it."""

    labels: Tensor
    predictions: Tensors
    weights: Weights
    # The `summation_method` of the area under a precision-recall curve.
    pr_summation: str


class Objective(abc.ABC):
    """What a model's logits mean. Its methods are given logits whose shape has been checked."""

    logits_dimension: int
    # The last size of the unreduced losses.
    loss_width = 1

    @abc.abstractmethod
    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        """The input's labels, checked and as numbers."""

    @abc.abstractmethod
    def losses(self, labels: Tensor, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def predictions(self, logits: Tensor) -> Tensors: ...

    @abc.abstractmethod
    def signatures(self, predictions: Tensors) -> dict[str, ExportOutput]:
        """Those of an export, other than "predict". The first is also the default."""

    @abc.abstractmethod
    def metrics(self, batch: Scored) -> dict[str, Metric]:
        """Those other than the losses."""
