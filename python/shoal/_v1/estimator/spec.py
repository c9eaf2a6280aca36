"""What a model_fn returns."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar

from shoal._v1.estimator.export.outputs import default_export_outputs
from shoal._v1.framework import nest
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays
from shoal._v1.train.run_hook import SessionRunHook
from shoal._v1.train.scaffold import Scaffold
from shoal._v1.variables.variable import Variable

_T = TypeVar("_T")

LOSS_METRIC_KEY = "loss"
AVERAGE_LOSS_METRIC_KEY = "average_loss"


class ModeKeys:
    """What a model_fn is called for."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


_REQUIRED = {
    ModeKeys.TRAIN: ("train_op", "loss"),
    ModeKeys.EVAL: ("loss",),
    ModeKeys.PREDICT: ("predictions",),
}


def tuple_of(kind: type[_T], name: str, members: Iterable[Any] | None) -> tuple[_T, ...]:
    """The argument `name` as a tuple. Raises TypeError unless it lists only instances of `kind`."""
    if members is not None and not isinstance(members, Iterable):
        raise TypeError(f"{name} must be a list of {kind.__name__}, not {members!r}")
    listed = tuple(members or ())
    for member in listed:
        if not isinstance(member, kind):
            raise TypeError(f"{name} must be a list of {kind.__name__}, but holds {member!r}")
    return listed


def _check_element(name: str, value: Any, may_be_op: bool = False) -> None:
    if not isinstance(value, Tensor | Variable) and not (may_be_op and type(value) is Operation):
        wanted = "an Operation or a Tensor" if may_be_op else "a Tensor"
        raise TypeError(f"{name} must be {wanted}, not {value!r}")
    if value.graph is not get_default_graph():
        raise ValueError(
            f"{name}, '{value.name}', must be from the default graph. Estimator makes a new graph "
            "for each call, so build every tensor inside model_fn or input_fn"
        )


def _scalar_loss(loss: Any) -> Any:
    _check_element("loss", loss)
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(
            f"Loss must be scalar, but '{loss.name}' has the shape {loss.shape}: reduce it first"
        )
    return arrays.reshape(loss, []) if loss.shape.ndims else loss


def _check_predictions(predictions: Any) -> None:
    if not isinstance(predictions, Mapping):
        _check_element("predictions, unless it is a dict,", predictions)
        return
    for key, value in predictions.items():
        _check_element(f"predictions[{key!r}]", value)


def _check_metrics(metrics: Any) -> None:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"eval_metric_ops must be a dict, not {metrics!r}")
    for key, metric in metrics.items():
        name = f"eval_metric_ops[{key!r}]"
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(
                f"{name} must be a (value, update_op) tuple, as the functions of tf.metrics "
                f"return, not {metric!r}"
            )
        for part in nest.flatten(metric):
            _check_element(f"each part of {name}", part, may_be_op=True)


_Fields = collections.namedtuple(
    "_Fields",
    "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
    "training_hooks scaffold evaluation_hooks prediction_hooks",
)


class EstimatorSpec(_Fields):
    """Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`."""

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Mapping[str, Any] | None = None,
        export_outputs: Mapping[str, Any] | None = None,
        training_chief_hooks: Iterable[SessionRunHook] | None = None,
        training_hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        evaluation_hooks: Iterable[SessionRunHook] | None = None,
        prediction_hooks: Iterable[SessionRunHook] | None = None,
    ) -> Self:
        given = {"train_op": train_op, "loss": loss, "predictions": predictions}
        for name in _REQUIRED.get(mode, ()):
            if given[name] is None:
                raise ValueError(f"Missing {name}: an EstimatorSpec needs it in the mode {mode!r}")
        if train_op is not None:
            _check_element("train_op", train_op, may_be_op=True)
        predictions = {} if predictions is None else predictions
        _check_predictions(predictions)
        eval_metric_ops = {} if eval_metric_ops is None else eval_metric_ops
        _check_metrics(eval_metric_ops)
        if mode == ModeKeys.PREDICT:
            export_outputs = default_export_outputs(export_outputs, predictions)
        if scaffold is not None and not isinstance(scaffold, Scaffold):
            raise TypeError(f"scaffold must be a tf.train.Scaffold, not {scaffold!r}")
        return super().__new__(
            cls,
            mode,
            predictions,
            None if loss is None else _scalar_loss(loss),
            train_op.op if isinstance(train_op, Variable) else train_op,
            eval_metric_ops,
            export_outputs,
            tuple_of(SessionRunHook, "training_chief_hooks", training_chief_hooks),
            tuple_of(SessionRunHook, "training_hooks", training_hooks),
            scaffold or Scaffold(),
            tuple_of(SessionRunHook, "evaluation_hooks", evaluation_hooks),
            tuple_of(SessionRunHook, "prediction_hooks", prediction_hooks),
        )

    def _replace(self, /, **changes: Any) -> Self:
        """A copy with other fields, which are checked too."""
        if changes.get("mode", self.mode) != self.mode:
            raise ValueError("The mode of an EstimatorSpec cannot be changed")
        return type(self)(*super()._replace(**changes))


def for_mode(spec: EstimatorSpec, mode: str) -> EstimatorSpec:
    """A model_fn may ignore its mode, as long as its result has what the mode needs."""
    if spec.mode == mode:
        return spec
    has_predictions = not isinstance(spec.predictions, Mapping) or spec.predictions
    return EstimatorSpec(mode, spec.predictions if has_predictions else None, *spec[2:])
