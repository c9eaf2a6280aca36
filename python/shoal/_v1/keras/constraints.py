"""Projections that an optimizer applies to a weight after each update."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.identifiers import Catalog, Configured, serialize
from shoal._v1.keras.state import epsilon
from shoal._v1.nn.activations import relu
from shoal._v1.ops import elementwise, reductions

__all__ = [
    "Constraint", "MaxNorm", "NonNeg", "UnitNorm", "deserialize", "get", "max_norm", "non_neg",
    "serialize", "unit_norm",
]  # fmt: skip


class Constraint(Configured):
    def __call__(self, w: TensorLike) -> TensorLike:
        return w


def _norms(w: Tensor, axis: Any) -> Tensor:
    return elementwise.sqrt(reductions.reduce_sum(elementwise.square(w), axis, True))


class MaxNorm(Constraint):
    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value, self.axis = max_value, axis

    def __call__(self, w: TensorLike) -> TensorLike:
        norms = _norms(w := convert(w), self.axis)
        return w * (elementwise.minimum(norms, self.max_value) / (norms + epsilon()))


class UnitNorm(Constraint):
    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def __call__(self, w: TensorLike) -> TensorLike:
        return (w := convert(w)) / (_norms(w, self.axis) + epsilon())


class NonNeg(Constraint):
    def __call__(self, w: TensorLike) -> TensorLike:
        return relu(w)


max_norm, non_neg, unit_norm = MaxNorm, NonNeg, UnitNorm

_CATALOG = Catalog(
    "constraint",
    {"MaxNorm": MaxNorm, "NonNeg": NonNeg, "UnitNorm": UnitNorm}
    | {"max_norm": MaxNorm, "non_neg": NonNeg, "unit_norm": UnitNorm},
)
get, deserialize = _CATALOG.get, _CATALOG.deserialize
