"""Cells that are made of other cells."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from shoal._v1.flow.tensor_array import TensorArray
from shoal._v1.framework import nest
from shoal._v1.framework.context import device, name_scope
from shoal._v1.framework.convert import TensorLike, constant_value, is_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.activations import dropout
from shoal._v1.ops import arrays, elementwise, random
from shoal._v1.rnn.cell import RNNCell, _concat, _linear, assert_like_rnncell
from shoal._v1.rnn.cells import LSTMStateTuple
from shoal._v1.variables.scope import variable_scope

__all__ = ["DeviceWrapper", "DropoutWrapper", "MultiRNNCell", "ResidualWrapper"]


class MultiRNNCell(RNNCell):
    """A stack of cells. Unless `state_is_tuple`, their states lie side by side in one matrix."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("a MultiRNNCell needs at least one cell")
        if not nest.is_sequence(cells):
            raise TypeError(f"cells must be a list or a tuple, not {cells!r}")
        if not state_is_tuple and any(nest.is_sequence(cell.state_size) for cell in cells):
            raise ValueError("a cell has a tuple for its state, so state_is_tuple must be set")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: TensorLike, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return self._joined([cell.zero_state(batch_size, dtype) for cell in self._cells])

    def _joined(self, states: list[Any]) -> Any:
        return tuple(states) if self._state_is_tuple else arrays.concat(states, 1)

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        if not self._state_is_tuple:
            state = arrays.split(state, [cell.state_size for cell in self._cells], 1)
        if not nest.is_sequence(state) or len(state) != len(self._cells):
            raise ValueError(f"the state must be a tuple of {len(self._cells)}, not {state!r}")
        states = list(state)
        for i, cell in enumerate(self._cells):
            with variable_scope(f"cell_{i}"):
                inputs, states[i] = cell(inputs, states[i])
        return inputs, self._joined(states)


class _Wrapper(RNNCell):
    """It has the sizes of the cell inside, and adds nothing to the names of its variables."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        assert_like_rnncell("cell", cell)
        self.cell = self._cell = cell

    @property
    def wrapped_cell(self) -> Any:
        return self.cell

    @property
    def state_size(self) -> Any:
        return self.cell.state_size

    @property
    def output_size(self) -> Any:
        return self.cell.output_size

    def zero_state(self, batch_size: TensorLike, dtype: Any) -> Any:
        return self.cell.zero_state(batch_size, dtype)

    def _step(self, inputs: Any, state: Any, scope: Any) -> Any:
        return self.cell(inputs, state) if scope is None else self.cell(inputs, state, scope)


class ResidualWrapper(_Wrapper):
    """Adds the cell's input to its output, or combines the two with `residual_fn`."""

    def __init__(
        self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        outputs, state = self._step(inputs, state, scope)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state
        for x, y in zip(nest.flatten(inputs), nest.flatten(outputs), strict=True):
            x.shape.assert_is_compatible_with(y.shape)
        return nest.map_structure(elementwise.add, inputs, outputs), state


class DeviceWrapper(_Wrapper):
    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: TensorLike, dtype: Any) -> Any:
        with device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with device(self._device):
            return self._step(inputs, state, scope)


class OutputProjectionWrapper(_Wrapper):
    """Maps the cell's output to `output_size` features."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        self._output_size, self._activation = output_size, activation

    @property
    def output_size(self) -> int:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> tuple[Tensor, Any]:
        output, state = self.cell(inputs, state)
        output = _linear(output, self._output_size, True)
        return self._activation(output) if self._activation else output, state


def _spare_memories(state: Any) -> Any:
    if isinstance(state, LSTMStateTuple):
        return LSTMStateTuple(c=False, h=True)
    return not isinstance(state, TensorArray)


def _chosen_leaves(state: Any, choose: Callable[[Any], Any], verdict: Any = None) -> list[bool]:
    """`choose` sees each part of the state from the top down, and gives a flag or a nest."""
    verdict = choose(state) if verdict is None else verdict
    if not verdict or not nest.is_sequence(state):
        return [bool(verdict)] * len(nest.flatten(state))
    members = list(nest.members_of(state))
    verdicts = nest.members_of(verdict) if nest.is_sequence(verdict) else [None] * len(members)
    pairs = zip(members, verdicts, strict=True)
    return [flag for member, own in pairs for flag in _chosen_leaves(member, choose, own)]


class DropoutWrapper(_Wrapper):
    """Drops elements of the cell's input, output and state, but not of an LSTM's memory.

    With `variational_recurrent`, a run drops the same features at every step, for all examples.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: TensorLike = 1.0,
        output_keep_prob: TensorLike = 1.0,
        state_keep_prob: TensorLike = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._seed, self._choose = seed, dropout_state_filter_visitor or _spare_memories
        chances = {"input": input_keep_prob, "state": state_keep_prob, "output": output_keep_prob}
        # For each place that drops anything, the chance of keeping an element.
        self._keep_probs = {}
        for place, chance in chances.items():
            known = constant_value(chance)
            if known is not None and not 0 <= known <= 1:
                raise ValueError(f"{place}_keep_prob must be between 0 and 1, not {known}")
            if is_tensor(chance) or chance < 1:
                self._keep_probs[place] = chance
        self._noises: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            if dtype is None or (input_size is None and "input" in self._keep_probs):
                raise ValueError("variational_recurrent needs a dtype and, to drop inputs, a size")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for place in self._keep_probs:
                self._noises[place] = [
                    random.random_uniform(_concat(1, size), dtype=dtype, seed=self._salt(place, i))
                    for i, size in enumerate(nest.flatten(sizes[place]))
                ]

    def _salt(self, place: str, index: int) -> int | None:
        """A seed for each tensor, which gives the same masks as in TensorFlow."""
        if self._seed is None:
            return None
        digest = hashlib.md5(
            f"{self._seed}{place}_{index}".encode(), usedforsecurity=False
        ).digest()
        return int.from_bytes(digest[:4], "big") % 2**31

    def _dropped(
        self, place: str, values: Any, choose: Callable[[Any], Any] = lambda _: True
    ) -> Any:
        if place not in self._keep_probs:
            return values
        chance, leaves = self._keep_probs[place], nest.flatten(values)
        for i, is_chosen in enumerate(_chosen_leaves(values, choose)):
            if is_chosen and self._noises:
                leaves[i] = leaves[i] / chance * elementwise.floor(self._noises[place][i] + chance)
            elif is_chosen:
                leaves[i] = dropout(leaves[i], chance, seed=self._salt(place, i))
        return nest.pack_sequence_as(values, leaves)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        output, state = self._step(self._dropped("input", inputs), state, scope)
        return self._dropped("output", output), self._dropped("state", state, self._choose)
