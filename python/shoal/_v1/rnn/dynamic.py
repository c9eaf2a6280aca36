"""Running a cell in a loop of the graph, over as many steps as the input has."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from shoal._v1.flow.loops import while_loop
from shoal._v1.flow.tensor_array import TensorArray
from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, reductions, sources
from shoal._v1.rnn.cell import _concat, assert_like_rnncell
from shoal._v1.variables.scope import VariableScope, variable_scope


@contextlib.contextmanager
def rnn_scope(scope: Any) -> Iterator[VariableScope]:
    """A variable made in it is read once in a run, not fetched from its task at every step."""
    with variable_scope(scope or "rnn") as opened:
        if opened.caching_device is None:
            opened.set_caching_device(lambda op: op.device)
        yield opened


def first_state(cell: Any, initial_state: Any, batch_size: TensorLike, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if dtype is None:
        raise ValueError("without an initial_state, a dtype must be given")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def as_lengths(sequence_length: TensorLike) -> Tensor:
    lengths: Tensor = elementwise.cast(convert(sequence_length), dtypes.int32)
    if lengths.shape.rank not in (None, 1):
        raise ValueError(f"sequence_length must be a vector, but has shape {lengths.shape}")
    return lengths


def where_running(running: Tensor, new: Any, old: Any) -> Any:
    """The rows of `new` for the sequences that have not ended. A scalar or an array has no rows."""

    def choose(new: Any, old: Any) -> Any:
        has_rows = not isinstance(new, TensorArray) and new.shape.rank != 0
        return arrays.where(running, new, old) if has_rows else new

    return nest.map_structure(choose, new, old, check_types=False)


def _transpose_batch_time(x: Tensor) -> Tensor:
    if x.shape.rank is None:
        return arrays.transpose(x, arrays.concat([[1, 0], sources.range(2, arrays.rank(x))], 0))
    return x if x.shape.rank < 2 else arrays.transpose(x, [1, 0, *range(2, x.shape.rank)])


def _steps_and_batch(sequences: list[Tensor]) -> TensorShape:
    """What is known of the first two axes, in which all inputs must agree."""
    sizes = TensorShape([None, None])
    for x in sequences:
        if not x.shape.with_rank_at_least(3)[2:].is_fully_defined():
            raise ValueError(f"all sizes of an input but batch and time must be known: {x.shape}")
        sizes = sizes.merge_with(x.shape[:2])
    return sizes


def _output_dtype(dtype: Any, state: Any) -> Any:
    found = {dtype} if dtype is not None else {x.dtype.base_dtype for x in nest.flatten(state)}
    if len(found) != 1:
        raise ValueError("the state has no single type, so a dtype must be given")
    return found.pop()


def _zeroed_after(lengths: Tensor, steps: Tensor) -> Tensor:
    running = arrays.expand_dims(sources.range(arrays.shape(steps)[0]), 1) < lengths
    for _ in range(len(steps.shape) - 2):
        running = arrays.expand_dims(running, -1)
    return arrays.where_v2(running, steps, sources.zeros([], steps.dtype))


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: TensorLike = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The output at each step of `inputs`, [batch, time, ...], and the last state.

    Past its length, a sequence has outputs of zero and keeps its state.
    """
    assert_like_rnncell("cell", cell)
    with rnn_scope(scope):
        turned = arrays.identity if time_major else _transpose_batch_time
        sequences = [turned(convert(x)) for x in nest.flatten(inputs)]
        known, sizes = _steps_and_batch(sequences), arrays.shape(sequences[0])
        steps = end = sizes[0]
        state = first_state(cell, initial_state, known[1].value or sizes[1], dtype)
        state = nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert(x), state)
        lengths = None if sequence_length is None else as_lengths(sequence_length)
        if lengths is not None:
            # After one step, the arrays know the shape of the zeros that fill their gaps.
            end = elementwise.minimum(steps, elementwise.maximum(reductions.reduce_max(lengths), 1))
        unread = [
            TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in sequences
        ]
        shapes = [_concat(known[1].value, n, static=True) for n in nest.flatten(cell.output_size)]
        written = [TensorArray(_output_dtype(dtype, state), steps, element_shape=s) for s in shapes]

        def advance(time: Tensor, written: list[TensorArray], state: Any) -> list[Any]:
            step = nest.pack_sequence_as(inputs, [array.read(time) for array in unread])
            output, new_state = cell(step, state)
            if lengths is not None:
                new_state = where_running(time < lengths, new_state, state)
            for new, old in zip(nest.flatten(new_state), nest.flatten(state), strict=True):
                if isinstance(new, Tensor):
                    new.set_shape(old.shape)
            pairs = zip(written, nest.flatten(output), strict=True)
            new_state = nest.pack_sequence_as(state, nest.flatten(new_state))
            return [time + 1, [array.write(time, y) for array, y in pairs], new_state]

        _, written, state = while_loop(
            lambda time, *_: time < end,
            advance,
            [0, written, state],
            parallel_iterations=parallel_iterations or 32,
        )
        outputs = [array.stack() for array in written]
        for output, shape in zip(outputs, shapes, strict=True):
            output.set_shape([known[0], *shape])
        if lengths is not None:
            outputs = [_zeroed_after(lengths, output) for output in outputs]
        return nest.pack_sequence_as(cell.output_size, list(map(turned, outputs))), state


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: TensorLike = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """dynamic_rnn in both directions: the pair of outputs, both in order of time, and of states."""
    time_axis = 0 if time_major else 1

    def reverse(x: TensorLike) -> Tensor:
        if sequence_length is None:
            return arrays.reverse(x, [time_axis])
        return arrays.reverse_sequence(x, as_lengths(sequence_length), time_axis, 1 - time_axis)

    def run(cell: Any, sequences: Any, state: Any, name: str) -> tuple[Any, Any]:
        options = dtype, parallel_iterations, swap_memory, time_major, name
        return dynamic_rnn(cell, sequences, sequence_length, state, *options)

    with variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = run(cell_fw, inputs, initial_state_fw, "fw")
        backward, state_bw = run(
            cell_bw, nest.map_structure(reverse, inputs), initial_state_bw, "bw"
        )
        return (forward, nest.map_structure(reverse, backward)), (state_fw, state_bw)
