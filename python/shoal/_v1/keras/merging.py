"""Layers that make one tensor of a list of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.products import batch_dot, dot_axes
from shoal._v1.keras.standard import StandardLayer
from shoal._v1.nn.normalization import l2_normalize
from shoal._v1.ops import arrays, elementwise, reductions, sources

__all__ = [
    "Add", "Average", "Concatenate", "Dot", "Maximum", "Minimum", "Multiply", "Subtract", "add",
    "average", "concatenate", "dot", "maximum", "minimum", "multiply", "subtract",
]  # fmt: skip


class _Merge(StandardLayer):
    """Folds the inputs with `_combine`. One of lower rank gets new axes after the batch's."""

    supports_masking = True
    _combine: Callable[[Tensor, Tensor], Tensor]
    _only_pairs = False

    def call(self, inputs: Any) -> Tensor:
        if not isinstance(inputs, (list, tuple)) or (self._only_pairs and len(inputs) != 2):
            wanted = "a list of two tensors" if self._only_pairs else "a list of tensors"
            raise ValueError(f"{self.name} takes {wanted}, not {inputs!r}")
        return self._merge(inputs)

    def _merge(self, inputs: Sequence[Tensor]) -> Tensor:
        rank = max(x.shape.rank or 0 for x in inputs)

        def raised(x: Tensor) -> Tensor:
            return raised(arrays.expand_dims(x, 1)) if 0 < (x.shape.rank or 0) < rank else x

        return functools.reduce(type(self)._combine, map(raised, inputs))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        masks = [own for own in mask or () if own is not None]
        return functools.reduce(elementwise.logical_and, masks) if masks else None


class Add(_Merge):
    _combine = elementwise.add


class Subtract(_Merge):
    _combine = elementwise.subtract
    _only_pairs = True


class Multiply(_Merge):
    _combine = elementwise.multiply


class Maximum(_Merge):
    _combine = elementwise.maximum


class Minimum(_Merge):
    _combine = elementwise.minimum


class Average(Add):
    def _merge(self, inputs: Sequence[Tensor]) -> Tensor:
        return elementwise.truediv(super()._merge(inputs), len(inputs))


class Concatenate(_Merge):
    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def _merge(self, inputs: Sequence[Tensor]) -> Tensor:
        return arrays.concat(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        """A step counts if all of its features do."""
        if all(own is None for own in mask or ()):
            return None

        def by_feature(x: Tensor, own: Tensor | None) -> Tensor:
            if own is None:
                return sources.ones_like(x, dtypes.bool)
            if own.shape.rank != x.shape.rank:
                own = arrays.expand_dims(own, -1)
            return arrays.broadcast_to(own, arrays.shape(x))

        return reductions.reduce_all(self._merge(list(map(by_feature, inputs, mask))), -1)


class Dot(_Merge):
    """Sums products along an axis of each of two inputs; with `normalize`, gives cosines."""

    _only_pairs = True

    def __init__(self, axes: Any, normalize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axes, self.normalize = axes, normalize

    def _merge(self, inputs: Sequence[Tensor]) -> Tensor:
        x, y = inputs
        axes = dot_axes(x, y, self.axes)
        if self.normalize:
            x, y = map(l2_normalize, inputs, axes)
        return batch_dot(x, y, axes)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


def _as_function(kind: type[_Merge]) -> Callable[..., Any]:
    def function(inputs: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return kind(*args, **kwargs)(inputs)

    return function


add, subtract, multiply, average = map(_as_function, (Add, Subtract, Multiply, Average))
maximum, minimum, concatenate, dot = map(_as_function, (Maximum, Minimum, Concatenate, Dot))
