"""An interest model in the style of 2017, with a cell and a loop of its own, on private modules.

The loop also hands the cell an attention score. With scores of 0 the cell is a GRU, which the
program checks. It prints its first and its last loss.
"""

# ruff: noqa: F403, F405

import numpy as np
import tensorflow as tf
from tensorflow.contrib.layers.python.layers import batch_norm
from tensorflow.contrib.rnn.python.ops.core_rnn_cell import _Linear
from tensorflow.python.eager import context
from tensorflow.python.framework import constant_op, dtypes, ops, tensor_shape
from tensorflow.python.keras import backend
from tensorflow.python.keras.initializers import Zeros
from tensorflow.python.keras.layers import Dense
from tensorflow.python.ops import (
    array_ops,
    control_flow_ops,
    init_ops,
    math_ops,
    rnn_cell_impl,
    tensor_array_ops,
)
from tensorflow.python.ops import variable_scope as vs
from tensorflow.python.ops.rnn import _transpose_batch_time, dynamic_rnn
from tensorflow.python.ops.rnn_cell import *
from tensorflow.python.util import nest


class AttentiveCell(RNNCell):
    def __init__(self, units, reuse=None):
        super().__init__(_reuse=reuse)
        self._units, self._gates, self._candidate = units, None, None

    state_size = output_size = property(lambda self: self._units)

    def __call__(self, inputs, state, score):
        if self._gates is None:
            ones = init_ops.constant_initializer(1.0, dtype=inputs.dtype)
            with vs.variable_scope("gru_cell/gates"):
                self._gates = _Linear([inputs, state], 2 * self._units, True, bias_initializer=ones)
        gates = math_ops.sigmoid(self._gates([inputs, state]))
        reset, kept = array_ops.split(value=gates, num_or_size_splits=2, axis=1)
        with vs.variable_scope("gru_cell/candidate"):
            candidate = rnn_cell_impl._linear([inputs, reset * state], self._units, True)
        kept *= 1.0 - score
        state = kept * state + (1 - kept) * math_ops.tanh(candidate)
        return state, state


def attentive_rnn(cell, inputs, scores, lengths, scope):
    assert rnn_cell_impl._like_rnncell(cell) and context.in_graph_mode()
    rnn_cell_impl.assert_like_rnncell("cell", cell)
    with vs.variable_scope(scope) as opened, ops.name_scope("attentive") as prefix:
        opened.set_caching_device(lambda op: op.device)
        steps = _transpose_batch_time(ops.convert_to_tensor(inputs))
        known = steps.get_shape().with_rank_at_least(3).as_list()[:2]
        count, batch = array_ops.shape(steps)[0], array_ops.shape(steps)[1]
        fits = math_ops.reduce_all(math_ops.equal(array_ops.shape(lengths), [batch]))
        with ops.control_dependencies([control_flow_ops.Assert(fits, ["lengths", batch])]):
            lengths = math_ops.to_int32(array_ops.identity(lengths))
        blank = array_ops.zeros(
            array_ops.stack(rnn_cell_impl._concat(batch, cell.output_size)), dtypes.float32
        )

        def array(name):
            return tensor_array_ops.TensorArray(
                dtype=dtypes.float32, size=count, tensor_array_name=prefix + name
            )

        unread = array("input").unstack(steps)

        def step(time, written, state):
            x = unread.read(time)
            x.set_shape(tensor_shape.unknown_shape(ndims=2).merge_with(steps.get_shape()[1:]))
            made = nest.flatten(cell(x, state, scores[:, time, None]))
            with ops.colocate_with(made[0]):
                output, new_state = (
                    array_ops.where(time >= lengths, old, new)
                    for old, new in zip((blank, state), made, strict=True)
                )
            new_state = nest.pack_sequence_as(structure=state, flat_sequence=[new_state])
            return time + 1, written.write(time, output), new_state

        _, written, state = control_flow_ops.while_loop(
            cond=lambda time, *_: time < count,
            body=step,
            loop_vars=(constant_op.constant(0), array("output"), cell.zero_state(batch, "float32")),
            swap_memory=False,
        )
        outputs = written.stack()
        outputs.set_shape(rnn_cell_impl._concat(known, cell.output_size, static=True))
        return _transpose_batch_time(outputs), state


def main():
    tf.set_random_seed(1)
    random = np.random.RandomState(0)
    history = tf.placeholder_with_default(np.float32(random.randn(16, 5, 3)), [None, None, 3])
    lengths = tf.placeholder_with_default(random.randint(0, 6, 16), [None])
    labels = np.float32(random.rand(16, 1) < 0.5)
    scores = tf.placeholder_with_default(np.float32(random.rand(16, 5)), [None, None])
    outputs, state = attentive_rnn(AttentiveCell(8), history, scores, lengths, "interest")
    assert outputs.shape.as_list() == [None, None, 8]
    with vs.variable_scope(vs.get_variable_scope(), reuse=True):
        plain = dynamic_rnn(GRUCell(8), history, lengths, dtype=tf.float32, scope="interest")
    logits = Dense(1, bias_initializer=Zeros())(batch_norm(state, updates_collections=None))
    loss = backend.mean(backend.square(logits - labels))
    train = tf.train.AdamOptimizer(0.03).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        ours, theirs = session.run([(outputs, state), plain], {scores: np.zeros([16, 5])})
        for pair in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(*pair, atol=1e-6)
        losses = [session.run([loss, train])[0] for _ in range(60)]
    print(losses[0], losses[-1])


if __name__ == "__main__":
    main()
