"""Activations as layers."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import activations
from shoal._v1.keras.standard import StandardLayer
from shoal._v1.nn.activations import leaky_relu, relu
from shoal._v1.ops import elementwise, reductions

__all__ = ["ELU", "Activation", "LeakyReLU", "PReLU", "ReLU", "Softmax"]


class _Elementwise(StandardLayer):
    supports_masking = True


class Activation(_Elementwise):
    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Tensor) -> Any:
        return self.activation(inputs)


class ReLU(_Elementwise):
    def __init__(
        self,
        max_value: float | None = None,
        negative_slope: float = 0.0,
        threshold: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if min(max_value or 0, negative_slope) < 0:
            raise ValueError("the max_value and the negative_slope of a ReLU must not be negative")
        super().__init__(**kwargs)
        self.max_value, self.negative_slope, self.threshold = max_value, negative_slope, threshold

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(_Elementwise):
    def __init__(self, alpha: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha

    def call(self, inputs: Tensor) -> Tensor:
        return leaky_relu(inputs, self.alpha)


class ELU(_Elementwise):
    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha

    def call(self, inputs: Tensor) -> Tensor:
        return activations.elu(inputs, self.alpha)


class PReLU(_Elementwise):
    """Learns the slope below zero, for each feature or for all along `shared_axes`."""

    def __init__(
        self,
        alpha_initializer: Any = "zeros",
        alpha_regularizer: Any = None,
        alpha_constraint: Any = None,
        shared_axes: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._describe_weight("alpha", alpha_initializer, alpha_regularizer, alpha_constraint)
        self.shared_axes = [shared_axes] if isinstance(shared_axes, int) else shared_axes

    def build(self, input_shape: Any) -> None:
        shape = [
            1 if axis in (self.shared_axes or ()) else self._known_size(input_shape, axis)
            for axis in range(1, len(input_shape))
        ]
        self.alpha = self._add_described("alpha", shape)
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        return elementwise.subtract(relu(inputs), self.alpha * relu(-inputs))


class Softmax(_Elementwise):
    """Along one axis or several. Masked elements get no share."""

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def call(self, inputs: Tensor, mask: TensorLike = None) -> Tensor:
        if mask is not None:
            dtype = inputs.dtype.base_dtype
            least = dtype.min if dtype is dtypes.float16 else -1e9
            inputs += (1 - elementwise.cast(mask, dtype)) * least
        if isinstance(self.axis, (list, tuple)):
            return elementwise.exp(inputs - reductions.reduce_logsumexp(inputs, self.axis, True))
        return activations.softmax(inputs, self.axis)
