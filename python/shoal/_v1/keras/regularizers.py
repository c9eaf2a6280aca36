"""Penalties on a layer's weights or outputs."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.identifiers import Catalog, Configured, serialize
from shoal._v1.ops import elementwise, reductions, sources

__all__ = [
    "L1", "L1L2", "L2", "Regularizer", "deserialize", "get", "l1", "l1_l2", "l2", "serialize",
]  # fmt: skip


class Regularizer(Configured):
    def __call__(self, x: TensorLike) -> TensorLike:
        return 0.0


class L1L2(Regularizer):
    """l1 * sum(|x|) + l2 * sum(x ** 2)."""

    l1 = l2 = 0.0

    def __init__(self, l1: float | None = 0.0, l2: float | None = 0.0) -> None:
        self.l1, self.l2 = float(l1 or 0), float(l2 or 0)

    def __call__(self, x: TensorLike) -> Tensor:
        x = convert(x)
        parts = (self.l1, elementwise.abs), (self.l2, elementwise.square)
        terms = [scale * reductions.reduce_sum(size(x)) for scale, size in parts if scale]
        return sum(terms[1:], terms[0]) if terms else sources.zeros([], x.dtype.base_dtype)


def _scale(given: float | None, l: float | None = None) -> float:  # noqa: E741
    """TensorFlow 1 calls the argument `l`."""
    return float(next(scale for scale in (l, given, 0.01) if scale is not None))


class L1(L1L2):
    def __init__(self, l1: float | None = 0.01, **kwargs: Any) -> None:
        self.l1 = _scale(l1, **kwargs)


class L2(L1L2):
    def __init__(self, l2: float | None = 0.01, **kwargs: Any) -> None:
        self.l2 = _scale(l2, **kwargs)


l1, l2 = L1, L2


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


_CATALOG = Catalog(
    "regularizer", {"L1": L1, "L2": L2, "L1L2": L1L2, "l1": L1, "l2": L2, "l1_l2": l1_l2()}
)
get, deserialize = _CATALOG.get, _CATALOG.deserialize
