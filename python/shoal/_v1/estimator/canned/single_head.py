"""A head with one objective, behind either interface."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from shoal._v1.estimator.calling import call_with, check_parameters
from shoal._v1.estimator.canned.head import (
    AnyHead,
    Head,
    HeadV1,
    LossSpec,
    Training,
    keyed,
    summarize,
    with_penalties,
)
from shoal._v1.estimator.canned.keys import MetricKeys
from shoal._v1.estimator.canned.objective import LossFn, Objective, Scored, Tensors, Weights
from shoal._v1.estimator.canned.targets import (
    Features,
    WeightColumn,
    as_weight_column,
    checked_logits,
    example_weights,
    require_shape,
)
from shoal._v1.estimator.export.outputs import PredictOutput
from shoal._v1.estimator.spec import EstimatorSpec, ModeKeys
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.losses import Reduction, compute_weighted_loss
from shoal._v1.nn.metrics.means import mean
from shoal._v1.nn.metrics.totals import Metric
from shoal._v1.nn.weights import spread_weights
from shoal._v1.ops import reductions
from shoal._v1.saved_model.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY

# tf.keras spells its reductions in another way.
_REDUCTIONS = {
    **{reduction: reduction for reduction in Reduction.all() if reduction != Reduction.NONE},
    "sum": Reduction.SUM,
    "sum_over_batch_size": Reduction.SUM_OVER_BATCH_SIZE,
    "auto": Reduction.SUM_OVER_BATCH_SIZE,
}


class _Single(AnyHead):
    _PR_SUMMATION: str
    _LOSS_COLLECTION: str | None

    def __init__(
        self,
        objective: Objective,
        weight_column: WeightColumn,
        loss_reduction: str,
        loss_fn: LossFn,
        name: str | None,
    ) -> None:
        if loss_reduction not in _REDUCTIONS:
            raise ValueError(
                f"Invalid loss_reduction: {loss_reduction}. It must be one of {list(_REDUCTIONS)}"
            )
        if loss_fn is not None:
            check_parameters(
                "loss_fn", loss_fn, ["labels", "logits", "features"], ["labels", "logits"]
            )
        self._objective = objective
        self._weight_column = as_weight_column(weight_column)
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._objective.logits_dimension

    def _losses(self, features: Features, logits: TensorLike, labels: Any) -> LossSpec:
        objective = self._objective
        logits = checked_logits(logits, self.logits_dimension)
        labels = objective.labels(labels, logits)
        if self._loss_fn is None:
            losses = objective.losses(labels, logits)
        else:
            given = call_with(self._loss_fn, labels=labels, logits=logits, features=features)
            losses = require_shape("loss_fn's result", given, logits, objective.loss_width)
        weights: Weights = 1.0
        if self._weight_column is not None:
            weights = example_weights(features, self._weight_column, logits, objective.loss_width)
        reduction = _REDUCTIONS[self._loss_reduction]
        loss = compute_weighted_loss(losses, weights, None, self._LOSS_COLLECTION, reduction)
        return LossSpec(loss, losses, weights, labels)

    def _extra_summaries(self, losses: LossSpec) -> Tensors:
        return {}

    def _spec(
        self,
        features: Features,
        mode: str,
        logits: Any,
        labels: Any,
        training: Training,
        penalties: Sequence[Tensor] | None,
    ) -> EstimatorSpec:
        # Checkpoints know an optimizer's scalars, such as Adam's powers, by this scope.
        with name_scope(self._name, "head"):
            logits = checked_logits(logits, self.logits_dimension)
            with name_scope("predictions"):
                predictions = self._objective.predictions(logits)
            if mode == ModeKeys.PREDICT:
                signatures = self._objective.signatures(predictions)
                outputs = {
                    DEFAULT_SERVING_SIGNATURE_DEF_KEY: next(iter(signatures.values())),
                    **signatures,
                    "predict": PredictOutput(predictions),
                }
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            losses = self._losses(features, logits, labels)
            loss, penalty = with_penalties(losses.training_loss, penalties)
            if mode == ModeKeys.EVAL:
                metrics = self._metrics(losses, predictions, penalty)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
            step = training.step(loss)
            scalars = {MetricKeys.LOSS: loss, **self._extra_summaries(losses), **penalty}
        summarize(scalars, self._name)
        return EstimatorSpec(mode, predictions, loss, step)

    def _metrics(
        self, losses: LossSpec, predictions: Tensors, penalty: Tensors
    ) -> dict[str, Metric]:
        batch = Scored(losses.processed_labels, predictions, losses.weights, self._PR_SUMMATION)
        metrics = {
            MetricKeys.LOSS_MEAN: mean(losses.unreduced_loss, losses.weights),
            **self._objective.metrics(batch),
            **{key: mean(value) for key, value in penalty.items()},
        }
        return {keyed(key, self._name): metric for key, metric in metrics.items()}


class SingleHeadV1(_Single, HeadV1):
    _PR_SUMMATION = "trapezoidal"
    _LOSS_COLLECTION = GraphKeys.LOSSES

    def create_loss(self, features: Features, mode: str, logits: Any, labels: Any) -> LossSpec:
        return self._losses(features, logits, labels)

    def _extra_summaries(self, losses: LossSpec) -> Tensors:
        if _REDUCTIONS[self._loss_reduction] != Reduction.SUM:
            return {}
        weights = spread_weights(convert_to_tensor(losses.weights), losses.unreduced_loss)
        return {MetricKeys.LOSS_MEAN: losses.training_loss / reductions.reduce_sum(weights)}


class SingleHead(_Single, Head):
    _PR_SUMMATION = "careful_interpolation"
    _LOSS_COLLECTION = None

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> Tensor:
        losses = self._losses(features or {}, logits, labels)
        return with_penalties(losses.training_loss, regularization_losses)[0]

    def predictions(self, logits: TensorLike, keys: Iterable[str] | None = None) -> Tensors:
        """All of them, or those in `keys`."""
        found = self._objective.predictions(checked_logits(logits, self.logits_dimension))
        if unknown := [key for key in keys or () if key not in found]:
            raise ValueError(f"This head predicts {list(found)}, and not {unknown}")
        return {key: found[key] for key in keys or found}
