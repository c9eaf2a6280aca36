"""The ways of naming a canned model's optimizer."""

from __future__ import annotations

from collections.abc import Callable

from shoal._v1.train import update_rules
from shoal._v1.train.optimizer import Optimizer

OptimizerSpec = str | Optimizer | Callable[[], Optimizer]

_BY_NAME: dict[str, Callable[[float], Optimizer]] = {
    "Adagrad": update_rules.AdagradOptimizer,
    "Adam": update_rules.AdamOptimizer,
    "Ftrl": update_rules.FtrlOptimizer,
    "RMSProp": update_rules.RMSPropOptimizer,
    "SGD": update_rules.GradientDescentOptimizer,
}


def get_optimizer_instance(opt: OptimizerSpec, learning_rate: float | None = None) -> Optimizer:
    """`opt` is an optimizer, a function that makes one, or a name, which needs the rate."""
    if isinstance(opt, str):
        if opt not in _BY_NAME:
            raise ValueError(f"Unsupported optimizer name: {opt}. The names are {list(_BY_NAME)}")
        if not learning_rate:
            raise ValueError(f"The optimizer '{opt}' needs a learning_rate")
        return _BY_NAME[opt](learning_rate)
    optimizer = opt() if callable(opt) else opt
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"The optimizer must be a tf.train.Optimizer, not {optimizer!r}")
    return optimizer
