"""What the library's own layers share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import activations, constraints, initializers, regularizers, state
from shoal._v1.keras.layer import Layer
from shoal._v1.nn.activations import bias_add
from shoal._v1.ops import sources

_RESOLVERS = {
    "initializer": initializers.get,
    "regularizer": regularizers.get,
    "constraint": constraints.get,
}


class StandardLayer(Layer):
    """A layer that keeps each argument of its constructor in the attribute of that name."""

    def get_config(self) -> dict[str, Any]:
        # A subclass from elsewhere adds its own arguments.
        kind = next(k for k in type(self).__mro__ if k.__module__.startswith("shoal."))
        names = inspect.signature(kind).parameters
        return super().get_config() | {key: x for key, x in vars(self).items() if key in names}

    def compute_output_shape(self, input_shape: Any) -> Any:
        """It tries a copy of the layer in a graph of its own."""
        several = isinstance(input_shape, list) and any(
            isinstance(shape, (TensorShape, list, tuple)) for shape in input_shape
        )
        with Graph().as_default():
            make = functools.partial(sources.placeholder, self.dtype or state.floatx())
            inputs = [make(shape) for shape in input_shape] if several else make(input_shape)
            outputs = self.from_config(self.get_config())(inputs)
        return nest.map_structure(lambda y: y.shape, outputs)

    def _describe_weight(self, name: str, *recipe: Any) -> None:
        """Keeps a weight's initializer and, if given, its regularizer and its constraint."""
        for (role, resolve), value in zip(_RESOLVERS.items(), recipe, strict=False):
            setattr(self, f"{name}_{role}", resolve(value))

    def _add_described(self, name: str, shape: Any, **options: Any) -> Any:
        recipe = {role: getattr(self, f"{name}_{role}", None) for role in _RESOLVERS}
        return self.add_weight(name, shape, **recipe, **options)

    def _known_size(self, shape: Any, axis: int) -> int:
        shape = as_shape(shape)
        if shape.ndims is not None and not -shape.ndims <= axis < shape.ndims:
            raise ValueError(f"{self.name} has the axis {axis}, which its input, {shape}, lacks")
        size = None if shape.ndims is None else shape.as_list()[axis]
        if size is None:
            raise ValueError(f"{self.name} must know the size of axis {axis} of its input, {shape}")
        return int(size)

    def _mode(self, training: Any) -> Any:
        """Whether to behave as in training, for a call that may not have said."""
        return state.learning_phase() if training is None else training


class AffineLayer(StandardLayer):
    """A linear map with the variable "kernel", then "bias", then an activation."""

    def _configure(
        self, activation: Any, use_bias: bool, kernel: Sequence[Any], bias: Sequence[Any]
    ) -> None:
        """`kernel` and `bias` are each an initializer, a regularizer and a constraint."""
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self._describe_weight("kernel", *kernel)
        self._describe_weight("bias", *bias)

    def _add_weights(self, kernel_shape: list[int]) -> None:
        dtype = dtypes.as_dtype(self.dtype or state.floatx())
        if not (dtype.is_floating or dtype.is_complex):
            raise TypeError(f"the weights of {self.name} must be floats, not {dtype.name}")
        self.kernel = self._add_described("kernel", kernel_shape)
        self.bias = self._add_described("bias", kernel_shape[-1:]) if self.use_bias else None
        self.built = True

    def _finish(self, x: Tensor, data_format: str | None = None) -> Any:
        if self.use_bias:
            x = bias_add(x, self.bias, data_format)
        return x if self.activation is None else self.activation(x)


def checked_format(data_format: str | None) -> str:
    if data_format not in (None, "channels_first", "channels_last"):
        raise ValueError(
            f"data_format must be channels_first or channels_last, not {data_format!r}"
        )
    return data_format or "channels_last"
