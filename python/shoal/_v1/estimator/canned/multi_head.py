"""Several named heads on one model, whose losses add up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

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
from shoal._v1.estimator.canned.objective import Tensors
from shoal._v1.estimator.canned.targets import Features, checked_logits
from shoal._v1.estimator.export.outputs import ExportOutput, PredictOutput
from shoal._v1.estimator.spec import EstimatorSpec, ModeKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.metrics.means import mean
from shoal._v1.ops import arrays, checks, elementwise
from shoal._v1.saved_model.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY


class _Several(AnyHead):
    """Labels are a dict by the heads' names. So are logits, or else side by side in one tensor."""

    def __init__(self, heads: Iterable[Any], head_weights: Sequence[float] | None = None) -> None:
        self._heads = list(heads)
        names = [head.name for head in self._heads]
        if not names or not all(names) or len(set(names)) < len(names):
            raise ValueError(f"There must be heads, each with a name of its own, not {names}")
        if head_weights and len(head_weights) != len(names):
            raise ValueError(f"There are {len(head_weights)} head_weights for {len(names)} heads")
        self._names: list[str] = names
        self._weights = list(head_weights or ())

    @property
    def name(self) -> str:
        return "_".join(self._names)

    @property
    def logits_dimension(self) -> int:
        return sum(head.logits_dimension for head in self._heads)

    def _by_head(self, what: str, given: Any) -> list[Any]:
        if not isinstance(given, Mapping):
            raise ValueError(f"{what} must be a dict with the keys {self._names}, not {given!r}")
        if missing := [name for name in self._names if name not in given]:
            raise ValueError(f"{what} has nothing for the heads {missing}, only {list(given)}")
        return [given[name] for name in self._names]

    def _split(self, logits: Any) -> list[Any]:
        if isinstance(logits, Mapping):
            return self._by_head("logits", logits)
        widths = [head.logits_dimension for head in self._heads]
        return list(arrays.split(checked_logits(logits, sum(widths)), widths, -1))

    def _shares(self, logits: Any, labels: Any) -> Iterable[tuple[Any, Any, Any]]:
        """Each head with its logits and labels."""
        return zip(self._heads, self._split(logits), self._by_head("labels", labels), strict=True)

    def _total(self, losses: list[Tensor]) -> Tensor:
        if self._weights:
            losses = [loss * weight for loss, weight in zip(losses, self._weights, strict=True)]
        return elementwise.add_n(losses)

    def _merged(self, predictions: Iterable[Tensors]) -> dict[Any, Tensor]:
        return {
            (name, key): value
            for name, own in zip(self._names, predictions, strict=True)
            for key, value in own.items()
        }

    def _signatures(self, specs: list[EstimatorSpec]) -> dict[str, ExportOutput]:
        """Each head's under its name, the first head's default, and all predictions in one."""
        default = DEFAULT_SERVING_SIGNATURE_DEF_KEY
        signatures: dict[str, ExportOutput] = {}
        predictions: Tensors = {}
        for name, spec in zip(self._names, specs, strict=True):
            for key, output in (spec.export_outputs or {}).items():
                signatures[name if key == default else f"{name}/{key}"] = output
                if key == "predict" and isinstance(output, PredictOutput):
                    predictions |= {f"{name}/{k}": x for k, x in output.outputs.items()}
        joint = {"predict": PredictOutput(predictions)} if predictions else {}
        return {default: signatures[self._names[0]], **signatures, **joint}

    def _spec(
        self,
        features: Features,
        mode: str,
        logits: Any,
        labels: Any,
        training: Training,
        penalties: Sequence[Tensor] | None,
    ) -> EstimatorSpec:
        if mode == ModeKeys.PREDICT:
            labels = dict.fromkeys(self._names)
        specs = [
            head.create_estimator_spec(
                features=features,
                mode=mode,
                logits=own_logits,
                labels=own_labels,
                train_op_fn=lambda loss: checks.no_op(),
            )
            for head, own_logits, own_labels in self._shares(logits, labels)
        ]
        predictions = self._merged(spec.predictions for spec in specs)
        if mode == ModeKeys.PREDICT:
            return EstimatorSpec(mode, predictions, export_outputs=self._signatures(specs))
        loss, penalty = with_penalties(self._total([spec.loss for spec in specs]), penalties)
        if mode == ModeKeys.TRAIN:
            summarize({MetricKeys.LOSS: loss, **penalty}, None)
            return EstimatorSpec(mode, predictions, loss, training.step(loss))
        metrics = {keyed(key, self.name): mean(value) for key, value in penalty.items()}
        for name, spec in zip(self._names, specs, strict=True):
            metrics |= {keyed(MetricKeys.LOSS, name): mean(spec.loss), **spec.eval_metric_ops}
        return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)


class MultiHeadV1(_Several, HeadV1):
    def create_loss(self, features: Features, mode: str, logits: Any, labels: Any) -> LossSpec:
        specs = [
            head.create_loss(features, mode, *own) for head, *own in self._shares(logits, labels)
        ]
        losses, *others = zip(*specs, strict=True)
        unreduced, weights, processed = (dict(zip(self._names, x, strict=True)) for x in others)
        for name, weight in zip(self._names, self._weights, strict=False):
            weights[name] = weights[name] * weight
        return LossSpec(self._total(list(losses)), unreduced, weights, processed)


def multi_head(heads: Iterable[HeadV1], head_weights: Sequence[float] | None = None) -> HeadV1:
    return MultiHeadV1(heads, head_weights)


class MultiHead(_Several, Head):
    """Its predictions have the keys (head's name, key)."""

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> Tensor:
        shares = self._shares(logits, labels)
        total = self._total([head.loss(y, own, features, mode) for head, own, y in shares])
        return with_penalties(total, regularization_losses)[0]

    def predictions(self, logits: Any) -> dict[Any, Tensor]:
        shares = zip(self._heads, self._split(logits), strict=True)
        return self._merged(head.predictions(own) for head, own in shares)
