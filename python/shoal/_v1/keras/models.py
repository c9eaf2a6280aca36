"""Inputs and stacks of layers. Keras's own training loop is not here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from shoal._v1.framework.convert import is_tensor
from shoal._v1.keras import state
from shoal._v1.keras.layer import Layer, parameters_of
from shoal._v1.ops import sources

_NO_MODELS = (
    "shoal.v1 has Keras's layers as building blocks of a graph, but not Model, compile or fit: "
    "run the program with `shoal run --frontend tensorflow`"
)


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool | None = False,
    tensor: Any = None,
    *,
    batch_shape: Any = None,
) -> Any:
    """A placeholder for a batch of examples of that shape, or `tensor` if one is given."""
    name = name or f"input_{state.get_uid('input')}"
    if tensor is not None:
        return tensor
    if (shape is None) == (batch_shape is None):
        raise ValueError("an Input needs either a shape or a batch_shape")
    if batch_shape is None:
        batch_shape = [batch_size, *([shape] if isinstance(shape, int) else shape)]
    make = sources.sparse_placeholder if sparse else sources.placeholder
    return make(dtype or state.floatx(), list(batch_shape), name)


class InputLayer(Layer):
    """As the first layer of a Sequential, it gives the shape of the input."""

    def __init__(self, input_shape: Any = None, batch_size: int | None = None, **kwargs: Any):
        super().__init__(input_shape=input_shape, batch_size=batch_size, **kwargs)


class Model(Layer):
    _refusal = _NO_MODELS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(_NO_MODELS)


class Sequential(Layer):
    """Calls its layers in turn.

    If the first declares its input's shape, as an Embedding does, each is built when it is added.
    """

    def __init__(self, layers: Iterable[Any] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self._layers: list[Layer] = []
        # The output so far for a placeholder, if the input's shape was declared.
        self._trial: Any = None
        for layer in layers or ():
            self.add(layer)

    @property
    def layers(self) -> list[Layer]:
        return list(self._layers)

    def add(self, layer: Any) -> None:
        is_first = not self._layers and self._trial is None
        if is_first and is_tensor(layer):
            self._trial = layer
            return
        if not isinstance(layer, Layer):
            raise TypeError(f"a Sequential holds layers, not {layer!r}")
        if is_first and layer._batch_input_shape is not None:
            name, self._batch_input_shape = f"{layer.name}_input", layer._batch_input_shape
            self._trial = Input(name=name, dtype=layer.dtype, batch_shape=self._batch_input_shape)
        if not isinstance(layer, InputLayer):
            self._layers.append(layer)
            self._trial = None if self._trial is None else layer(self._trial)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        found = [x for i, x in enumerate(self._layers) if x.name == name or i == index]
        if not found:
            raise ValueError(f"{self.name} has no layer {index if name is None else name!r}")
        return found[0]

    def build(self, input_shape: Any = None) -> None:
        """Builds the layers now, unless a call is about to."""
        if self._trial is None:
            self._trial = self.call(Input(dtype=self.dtype, batch_shape=input_shape))
        self.built = True

    def _build_for(self, inputs: Any) -> None:
        self.built = True

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        for layer in self._layers:
            takes_mask = mask is not None and "mask" in parameters_of(type(layer).call)
            inputs = layer(inputs, mask=mask) if takes_mask else layer(inputs)
            mask = None
        return inputs

    def compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(_NO_MODELS)

    fit = evaluate = predict = train_on_batch = save = save_weights = load_weights = compile
