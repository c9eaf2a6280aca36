"""Estimators that add to another one's model, and share its folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._v1.estimator.calling import call_with, check_parameters
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.export.outputs import PredictOutput
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.estimator.spec import EstimatorSpec, ModeKeys
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.ops import sparse


def _extended(estimator: Estimator, model_fn: Callable[..., EstimatorSpec]) -> Estimator:
    warm_start = estimator._warm_start_settings
    return Estimator(model_fn, estimator.model_dir, estimator.config, warm_start_from=warm_start)


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, Any]]) -> Estimator:
    """`metric_fn` takes any of `features`, `labels`, `predictions` and `config`."""
    check_parameters("metric_fn", metric_fn, ("features", "labels", "predictions", "config"))

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})

    return _extended(estimator, model_fn)


def forward_features(
    estimator: Estimator,
    keys: str | Sequence[str] | None = None,
    sparse_default_values: Mapping[str, Any] | None = None,
) -> Estimator:
    """Copies the features `keys`, or all, into the predictions, as when they identify a row."""

    def forwarded(features: Mapping[str, Any], key: str) -> Any:
        if key not in features:
            raise ValueError(f"Cannot forward {key!r}, as the features are {list(features)}")
        if not isinstance(features[key], SparseTensor):
            return features[key]
        if key not in (sparse_default_values or {}):
            raise ValueError(f"The feature {key!r} is sparse, so it needs sparse_default_values")
        assert sparse_default_values is not None
        return sparse.to_dense(features[key], sparse_default_values[key])

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        if not isinstance(spec.predictions, Mapping):
            raise ValueError("forward_features needs predictions that are a dict")
        chosen = features if keys is None else [keys] if isinstance(keys, str) else keys
        copies = {key: forwarded(features, key) for key in chosen}
        if taken := sorted(copies.keys() & spec.predictions.keys()):
            raise ValueError(f"Cannot forward {taken}, as there are predictions of those names")
        outputs = {
            name: PredictOutput({**x.outputs, **copies}) if isinstance(x, PredictOutput) else x
            for name, x in spec.export_outputs.items()
        }
        return spec._replace(predictions={**spec.predictions, **copies}, export_outputs=outputs)

    return _extended(estimator, model_fn)
