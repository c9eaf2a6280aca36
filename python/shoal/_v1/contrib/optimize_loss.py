"""A whole training step in one call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.framework.context import control_dependencies, get_collection
from shoal._v1.framework.convert import TensorLike, convert, is_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, random
from shoal._v1.storage import summaries as summary
from shoal._v1.train import update_rules
from shoal._v1.train.clip import clip_by_global_norm, global_norm
from shoal._v1.train.optimizer import Optimizer
from shoal._v1.train.step import get_global_step
from shoal._v1.variables.initializers import Constant
from shoal._v1.variables.scope import get_variable, variable_scope

OPTIMIZER_CLS_NAMES: dict[str, Callable[..., Optimizer]] = {
    "Adagrad": update_rules.AdagradOptimizer,
    "Adam": update_rules.AdamOptimizer,
    "Ftrl": update_rules.FtrlOptimizer,
    "Momentum": functools.partial(update_rules.MomentumOptimizer, momentum=0.9),
    "RMSProp": update_rules.RMSPropOptimizer,
    "SGD": update_rules.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]

_Pairs = list[tuple[Any, Any]]


def _optimizer(optimizer: Any, rate: TensorLike) -> Optimizer:
    if isinstance(optimizer, str):
        if optimizer not in OPTIMIZER_CLS_NAMES:
            raise ValueError(f"{optimizer!r} is not one of {', '.join(OPTIMIZER_CLS_NAMES)}")
        if rate is None:
            raise ValueError(f"the optimizer {optimizer} needs a learning_rate")
        optimizer = OPTIMIZER_CLS_NAMES[optimizer]
    if callable(optimizer):
        optimizer = optimizer() if rate is None else optimizer(rate)
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"expected an Optimizer, its class, name or maker, not {optimizer!r}")
    return optimizer


def _adjusted(
    gradient: Any, variable: Any, noise: float | None, multipliers: Mapping[Any, Any]
) -> Any:
    if noise is not None:
        gradient = convert(gradient)
        gradient += random.truncated_normal(arrays.shape(gradient), 0, noise, gradient.dtype)
    factor = multipliers.get(variable, multipliers.get(variable.name))
    if factor is None:
        return gradient
    if isinstance(gradient, IndexedSlices):
        return IndexedSlices(gradient.values * factor, gradient.indices, gradient.dense_shape)
    return gradient * factor


def _clipped(pairs: _Pairs, clip_gradients: Any) -> _Pairs:
    if callable(clip_gradients):
        return list(clip_gradients(pairs))
    gradients, _ = clip_by_global_norm([gradient for gradient, _ in pairs], clip_gradients)
    return list(zip(gradients, (variable for _, variable in pairs), strict=True))


def _summarize_each(pairs: _Pairs, wanted: Sequence[str]) -> None:
    for gradient, variable in pairs:
        values = gradient.values if isinstance(gradient, IndexedSlices) else gradient
        label = variable.name.replace(":", "_")
        if "gradients" in wanted:
            summary.histogram(f"gradients/{label}", values)
        if "gradient_norm" in wanted:
            summary.scalar(f"gradient_norm/{label}", global_norm([values]))


def optimize_loss(
    loss: TensorLike,
    global_step: Any,
    learning_rate: TensorLike,
    optimizer: Any,
    gradient_noise_scale: float | None = None,
    gradient_multipliers: Mapping[Any, Any] | None = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Callable[[Any, Any], Tensor] | None = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Sequence[str] | None = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Tensor:
    """The loss, as a tensor that runs UPDATE_OPS and a step of the optimizer.

    A rate that is a number becomes a variable. `clip_gradients` is a global norm, or a function.
    """
    wanted = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if unknown := set(wanted) - set(OPTIMIZER_SUMMARIES):
        raise ValueError(f"there are no summaries {sorted(unknown)}, only {OPTIMIZER_SUMMARIES}")
    step = get_global_step() if global_step is None else global_step
    with variable_scope(name, "OptimizeLoss", [loss]):
        updates = get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
        with control_dependencies(updates):
            loss = arrays.identity(loss)
        rate = learning_rate
        if rate is not None and not is_tensor(rate):
            if rate < 0:
                raise ValueError(f"the learning rate must not be negative, but is {rate}")
            rate = get_variable("learning_rate", [], initializer=Constant(rate), trainable=False)
        if rate is not None and learning_rate_decay_fn is not None:
            if step is None:
                raise ValueError("a learning_rate_decay_fn needs a global step")
            rate = learning_rate_decay_fn(rate, step)
            if "learning_rate" in wanted:
                summary.scalar("learning_rate", rate)
        made = _optimizer(optimizer, rate)
        found = made.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        changes = gradient_noise_scale, gradient_multipliers or {}
        pairs = [(_adjusted(g, v, *changes), v) for g, v in found if g is not None]

        def summarize_norm(label: str) -> None:
            if {"global_gradient_norm", "gradient_norm"} & set(wanted):
                summary.scalar(f"global_norm/{label}", global_norm([g for g, _ in pairs]))

        summarize_norm("gradient_norm")
        if "loss" in wanted:
            summary.scalar("loss", loss)
        if clip_gradients is not None:
            pairs = _clipped(pairs, clip_gradients)
            summarize_norm("clipped_gradient_norm")
        _summarize_each(pairs, wanted)
        train = made.apply_gradients(pairs, step if increment_global_step else None, "train")
        with control_dependencies([train]):
            return arrays.identity(loss, "control_dependency")
