"""An optimizer that clips the gradients before another applies them."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.train.clip import clip_by_global_norm
from shoal._v1.train.optimizer import GradsAndVars, Optimizer
from shoal._v1.variables.variable import Variable


class _Clipped(Optimizer):
    def __init__(self, optimizer: Optimizer, clip_norm: TensorLike) -> None:
        super().__init__(use_locking=False, name="ClipByNorm" + optimizer.get_name())
        self._optimizer, self._clip_norm = optimizer, clip_norm

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: GradsAndVars,
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation | Tensor:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = clip_by_global_norm(gradients, self._clip_norm)
        pairs = list(zip(clipped, variables, strict=True))
        return self._optimizer.apply_gradients(pairs, global_step, name)

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._optimizer.variables()


def clip_gradients_by_norm(optimizer: Optimizer, clip_norm: TensorLike) -> Optimizer:
    """`optimizer`, with each step's gradients scaled to a global norm of at most `clip_norm`."""
    return _Clipped(optimizer, clip_norm)
