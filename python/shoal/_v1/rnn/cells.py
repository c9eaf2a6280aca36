"""The plain recurrent cell, the GRU and the LSTM."""

from __future__ import annotations

from typing import Any, NamedTuple

from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import activations
from shoal._v1.nn.activations import bias_add
from shoal._v1.ops import arrays, elementwise, linalg
from shoal._v1.ops.elementwise import sigmoid
from shoal._v1.rnn.cell import LayerRNNCell
from shoal._v1.variables.partitioners import fixed_size_partitioner

__all__ = ["BasicLSTMCell", "BasicRNNCell", "GRUCell", "LSTMCell", "LSTMStateTuple"]


class LSTMStateTuple(NamedTuple):
    """The memory and the output of an LSTM, or their sizes."""

    c: Any
    h: Any

    @property
    def dtype(self) -> dtypes.DType:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"the state has two types, {self.c.dtype.name} and {self.h.dtype.name}")
        return dtypes.as_dtype(self.c.dtype)


class _Gated(LayerRNNCell):
    """A cell whose gates are affine maps of its input and its last output, side by side."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self._num_units = int(num_units)
        self._activation = activations.get(activation or "tanh")

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> int:
        return self._num_units

    def _add_map(
        self,
        prefix: str,
        input_shape: Any,
        gates: int,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        **options: Any,
    ) -> tuple[Any, Any]:
        width = as_shape(input_shape).with_rank(2)[1].value
        if width is None:
            raise ValueError(f"{self.name} must know the width of its input, {input_shape}")
        if self.dtype is not None and dtypes.as_dtype(self.dtype).is_integer:
            raise ValueError(f"the inputs of {self.name} must be floats, not {self.dtype}")
        shape = [width + self.output_size, gates * self._num_units]
        kernel = self.add_weight(prefix + "kernel", shape, None, kernel_initializer, **options)
        return kernel, self.add_weight(prefix + "bias", shape[1:], None, bias_initializer)


def _affine(inputs: Tensor, recurrent: Tensor, kernel: Any, bias: Any) -> Tensor:
    return bias_add(linalg.matmul(arrays.concat([inputs, recurrent], 1), kernel), bias)


class BasicRNNCell(_Gated):
    """output = state = activation([input, state] @ kernel + bias)."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_map("", inputs_shape, 1)
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_Gated):
    """The gated recurrent unit. Its gates' biases start at 1, so that it first keeps its state."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        kernel, bias = self._kernel_initializer, self._bias_initializer
        self._gate_kernel, self._gate_bias = self._add_map(
            "gates/", inputs_shape, 2, kernel, bias or "ones"
        )
        self._candidate_kernel, self._candidate_bias = self._add_map(
            "candidate/", inputs_shape, 1, kernel, bias or "zeros"
        )
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gates = sigmoid(_affine(inputs, state, self._gate_kernel, self._gate_bias))
        reset, kept = arrays.split(gates, 2, 1)
        candidate = _affine(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        output = kept * state + (1 - kept) * self._activation(candidate)
        return output, output


def _clipped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else elementwise.maximum(elementwise.minimum(x, limit), -limit)


def _in_shards(count: int | None) -> Any:
    return None if count is None else fixed_size_partitioner(count)


class LSTMCell(_Gated):
    """Long short-term memory, with optional peepholes, clipping and a projection of the output.

    Unless `state_is_tuple`, the state is the memory and the output side by side.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._proj_clip, self._num_proj = cell_clip, proj_clip, num_proj
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units

    def build(self, inputs_shape: Any) -> None:
        start, units = self._initializer, self._num_units
        self._kernel, self._bias = self._add_map(
            "", inputs_shape, 4, start, partitioner=_in_shards(self._num_unit_shards)
        )
        gates = "fio" if self._use_peepholes else ""
        self._peepholes = {g: self.add_weight(f"w_{g}_diag", [units], None, start) for g in gates}
        if self._num_proj:
            shape, shards = [units, self._num_proj], _in_shards(self._num_proj_shards)
            self._proj_kernel = self.add_weight(
                "projection/kernel", shape, None, start, partitioner=shards
            )
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        def gate(letter: str, logits: Tensor, memory: Tensor) -> Tensor:
            return sigmoid(logits + self._peepholes[letter] * memory if self._peepholes else logits)

        if not self._state_is_tuple:
            state = arrays.split(state, [self._num_units, self.output_size], 1)
        memory, last_output = state
        logits = _affine(inputs, last_output, self._kernel, self._bias)
        admit, candidate, keep, emit = arrays.split(logits, 4, 1)
        kept = gate("f", keep + self._forget_bias, memory) * memory
        admitted = gate("i", admit, memory) * self._activation(candidate)
        memory = _clipped(kept + admitted, self._cell_clip)
        output = gate("o", emit, memory) * self._activation(memory)
        if self._num_proj:
            output = _clipped(linalg.matmul(output, self._proj_kernel), self._proj_clip)
        state = LSTMStateTuple(memory, output)
        return output, state if self._state_is_tuple else arrays.concat(state, 1)


class BasicLSTMCell(LSTMCell):
    """An LSTM without peepholes, clipping or a projection."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(activation=activation, reuse=reuse, name=name, dtype=dtype)
        super().__init__(
            num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **kwargs
        )
