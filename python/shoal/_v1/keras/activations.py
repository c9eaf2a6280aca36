"""The activations that a layer can be given by name."""

from __future__ import annotations

import math
from typing import Any

from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.identifiers import Catalog, serialize
from shoal._v1.nn import activations
from shoal._v1.nn.activations import selu, swish
from shoal._v1.ops import arrays, elementwise

__all__ = [
    "deserialize", "elu", "exponential", "gelu", "get", "hard_sigmoid", "linear", "relu", "selu",
    "serialize", "sigmoid", "softmax", "softplus", "softsign", "swish", "tanh",
]  # fmt: skip


def linear(x: TensorLike) -> TensorLike:
    return x


def sigmoid(x: TensorLike) -> Tensor:
    return elementwise.sigmoid(x)


def tanh(x: TensorLike) -> Tensor:
    return elementwise.tanh(x)


def softplus(x: TensorLike) -> Tensor:
    return elementwise.softplus(x)


def softsign(x: TensorLike) -> Tensor:
    return elementwise.softsign(x)


def exponential(x: TensorLike) -> Tensor:
    return elementwise.exp(x)


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    return activations.softmax(x, axis)


def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    y = activations.elu(x)
    return y if alpha == 1 else arrays.where_v2(y > 0, y, alpha * y)


def hard_sigmoid(x: TensorLike) -> Tensor:
    return elementwise.maximum(elementwise.minimum(convert(x) * 0.2 + 0.5, 1), 0)


def gelu(x: TensorLike, approximate: bool = False) -> Tensor:
    x = convert(x)
    if approximate:
        ramp = elementwise.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        ramp = elementwise.erf(x / math.sqrt(2))
    return elementwise.multiply(0.5 * x, 1 + ramp)


def relu(
    x: TensorLike, alpha: float = 0.0, max_value: float | None = None, threshold: float = 0.0
) -> Tensor:
    """x above `threshold`, up to `max_value`; below it, a slope of `alpha`."""
    x = convert(x)
    y = arrays.where_v2(x > threshold, x, 0) if threshold else activations.relu(x)
    if max_value is not None:
        y = elementwise.minimum(y, max_value)
    return y - alpha * activations.relu(threshold - x) if alpha else y


_CATALOG = Catalog(
    "activation",
    {
        function.__name__: function
        for function in (
            *(elu, exponential, gelu, hard_sigmoid, linear, relu, selu, sigmoid, softmax),
            *(softplus, softsign, swish, tanh, activations.relu6, activations.log_softmax),
        )
    },
)
deserialize = _CATALOG.deserialize


def get(identifier: Any) -> Any:
    return linear if identifier is None else _CATALOG.get(identifier)
