"""Running a cell over a list of steps, with nodes of its own for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import nest
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.ops import arrays, sources
from shoal._v1.rnn.cell import assert_like_rnncell
from shoal._v1.rnn.dynamic import as_lengths, first_state, rnn_scope, where_running
from shoal._v1.variables.scope import variable_scope


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """The output for each batch of `inputs`, and the last state.

    Past its length, a sequence has outputs of zero and keeps its state.
    """
    assert_like_rnncell("cell", cell)
    if not nest.is_sequence(inputs):
        raise TypeError(f"inputs must be a list with a batch for each step, not {inputs!r}")
    if not inputs:
        raise ValueError("inputs must not be empty")
    with rnn_scope(scope) as opened:
        first = convert(nest.flatten(inputs)[0])
        batch_size = first.shape[0].value or arrays.shape(first)[0]
        state = first_state(cell, initial_state, batch_size, dtype)
        lengths = None if sequence_length is None else as_lengths(sequence_length)
        outputs = []
        for time, step in enumerate(inputs):
            output, new_state = cell(step, state)
            opened.reuse_variables()
            if lengths is not None:
                running, zeros = time < lengths, nest.map_structure(sources.zeros_like, output)
                output = where_running(running, output, zeros)
                new_state = where_running(running, new_state, state)
            outputs.append(output)
            state = new_state
        return outputs, state


def _reversed_steps(steps: Sequence[Any], lengths: TensorLike) -> list[Any]:
    if lengths is None:
        return list(reversed(steps))
    columns = [
        arrays.unstack(arrays.reverse_sequence(arrays.stack(column), as_lengths(lengths), 0, 1))
        for column in zip(*map(nest.flatten, steps), strict=True)
    ]
    return [nest.pack_sequence_as(steps[0], row) for row in zip(*columns, strict=True)]


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """static_rnn in both directions: each step's two outputs side by side, and the two states."""
    lengths = sequence_length
    with variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, lengths, "fw")
        steps = _reversed_steps(inputs, lengths)
        backward, state_bw = static_rnn(cell_bw, steps, initial_state_bw, dtype, lengths, "bw")
        backward = _reversed_steps(backward, lengths)
        outputs = nest.map_structure(lambda *pair: arrays.concat(pair, -1), forward, backward)
        return outputs, state_fw, state_bw
