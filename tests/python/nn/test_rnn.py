"""Recurrent cells and loops against 2.15: values, gradients and variables."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import shoal.v1 as tf
from support.models import observe_model

PRELUDE = """
R, f32 = tf.nn.rnn_cell, tf.float32
def run(cell, *args, **kwargs):
    return tf.nn.dynamic_rnn(cell, s, *args, dtype=f32, **kwargs)
"""

LINES = """
run(R.GRUCell(2)), run(R.GRUCell(3, tf.nn.relu, name="g"), lengths, scope="other")
run(R.GRUCell(5, bias_initializer=tf.constant_initializer(2)), lengths, x)
run(R.BasicRNNCell(2, "relu"), tf.minimum(lengths, 1)), run(R.GRUCell(2), 0 * lengths)
run(R.BasicLSTMCell(2), tf.cast(lengths, tf.int64)), run(R.LSTMCell(2), 5 * lengths)
run(R.BasicLSTMCell(2, 0.5, False), lengths), R.BasicLSTMCell(2).state_size
run(R.LSTMCell(3, True, 0.3, tf.ones_initializer(), 2, 0.2), lengths)
run(R.LSTMCell(3, num_proj=2, num_unit_shards=2, num_proj_shards=3, state_is_tuple=False))
run(R.LSTMCell(5), lengths, R.LSTMStateTuple(x, y))[1].h
run(R.MultiRNNCell([R.GRUCell(2), R.LSTMCell(3), R.BasicRNNCell(2)]), lengths)
run(R.MultiRNNCell([R.GRUCell(2), R.GRUCell(3)], False)), run(R.ResidualWrapper(R.LSTMCell(5)))
run(R.MultiRNNCell([R.GRUCell(5)] * 2)), run(R.DeviceWrapper(R.GRUCell(2), "/cpu:0"))
R.DropoutWrapper(R.LSTMCell(5), 0.8, 0.7, 0.6, seed=1)(x, R.LSTMStateTuple(x, y))
R.DropoutWrapper(R.GRUCell(5), output_keep_prob=tf.constant(0.5), seed=2)(x, y)
run(R.DropoutWrapper(R.LSTMCell(3), 0.8, 0.7, 0.6, True, 5, f32, seed=3), lengths)
tf.nn.dynamic_rnn(R.GRUCell(2), tf.transpose(s, [1, 0, 2]), lengths, dtype=f32, time_major=True)
tf.nn.dynamic_rnn(R.GRUCell(2), tf.cast(s, tf.float64), lengths, dtype=tf.float64)
tf.nn.dynamic_rnn(R.GRUCell(2), s[:, : tf.reduce_max(lengths) - 1], lengths, dtype=f32)
tf.nn.dynamic_rnn(R.GRUCell(2), tf.reshape(s, [4, 3, 5]), [1, 2, 3, 1], dtype=f32)
tf.nn.bidirectional_dynamic_rnn(R.GRUCell(2), R.LSTMCell(3), s, lengths, dtype=f32)
tf.nn.bidirectional_dynamic_rnn(R.GRUCell(5), R.GRUCell(5), s, None, x, y, scope="both")
tf.nn.static_rnn(R.LSTMCell(2), [x, y, x], dtype=f32, sequence_length=lengths)
tf.nn.static_rnn(R.MultiRNNCell([R.GRUCell(5), R.GRUCell(5)]), [x, y], (y, x), scope="stack")
tf.nn.static_bidirectional_rnn(R.GRUCell(2), R.GRUCell(3), [x, y, x], None, None, f32, lengths)
R.GRUCell(5)(x, y), R.GRUCell(5)(x, y), R.GRUCell(5)(x, y, scope="own")
R.GRUCell(5)(x, y), R.GRUCell(5, reuse=True)(y, x), R.LSTMCell(2).zero_state(tf.shape(x)[0], f32)
(c := R.GRUCell(2)).zero_state(3, f32), run(c), run(c, scope="again"), [w.name for w in c.weights]
"""

PROGRAMS = {
    "call": """
class Leaky(R.RNNCell):
    state_size, output_size = (2, tf.TensorShape([2, 1])), {"h": 2}

    def call(self, inputs, state):
        h = tf.layers.dense(inputs["a"] * inputs["b"], 2) + tf.get_variable("leak", [2]) * state[0]
        return {"h": h}, (h, state[1] + h[..., None])

cell = Leaky()
tf.nn.dynamic_rnn(cell, {"a": s, "b": t}, lengths, dtype=f32), [w.name for w in cell.weights]
""",
    "__call__": """
class Old(R.RNNCell):
    def __init__(self, units):
        self._units = units

    state_size = output_size = property(lambda self: self._units)

    def __call__(self, inputs, state, scope=None):
        with tf.variable_scope(scope or "old"):
            h = tf.tanh(tf.matmul(inputs, tf.get_variable("w", [5, self._units])) + state)
        return h, h

run(Old(2), lengths), tf.nn.static_rnn(Old(2), [x, y], dtype=f32, scope="s")
""",
    "subclass of a cell": """
class Scaled(R.GRUCell):
    def call(self, inputs, state):
        return super().call(inputs * tf.get_variable("gain", [5]), state)

run(Scaled(2), lengths)
""",
    "scopes": """
outputs = []
for _ in range(2):
    options = dict(initializer=tf.ones_initializer(), regularizer=tf.nn.l2_loss, use_resource=True)
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE, **options):
        outputs.append(run(R.GRUCell(2), lengths))
with tf.variable_scope("cut", partitioner=tf.fixed_size_partitioner(2)):
    outputs.append(run(R.BasicLSTMCell(2)))
outputs
""",
}


@pytest.mark.parametrize("source", LINES.strip().split("\n"))
def test_a_line_does_as_in_stock(stock_2_15, source):
    stock_2_15.check(observe_model, PRELUDE + source, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_as_in_stock(stock_2_15, name):
    stock_2_15.check(observe_model, PRELUDE + PROGRAMS[name], rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "source",
    [
        "tf.nn.dynamic_rnn(R.GRUCell(2), s)",
        "tf.nn.dynamic_rnn(R.GRUCell(2), x, dtype=f32)",
        "tf.nn.dynamic_rnn(R.GRUCell(2), tf.placeholder(f32, [2, 3, None]), dtype=f32)",
        "tf.nn.dynamic_rnn(R.GRUCell(2), ids[..., None], dtype=tf.int32)",
        "run(R.GRUCell(2)), run(R.GRUCell(2))",
        "run(R.GRUCell(2), ids)",
        "run(R.GRUCell(2), lengths[1:])",
        "run(R.GRUCell(2), None, x)",
        "run(tf.tanh)",
        "R.MultiRNNCell([])",
        "R.DropoutWrapper(R.GRUCell(2), 1.5)",
        "tf.nn.static_rnn(R.GRUCell(2), s, dtype=f32)",
    ],
)
def test_a_mistake_fails_as_in_stock(stock_2_15, source):
    stock_2_15.check_fails(observe_model, PRELUDE + source)


def test_a_loop_fetches_each_weight_from_its_task_once():
    with (
        tf.device(tf.train.replica_device_setter(1)),
        tf.variable_scope("net", use_resource=True),
    ):
        tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), tf.ones([1, 3, 2]), dtype=tf.float32)
    in_loop = [op for op in tf.get_default_graph().get_operations() if "/while/" in op.name]
    assert {op.device for op in in_loop if op.type == "MatMul"} == {"/job:worker"}
    assert [op.name for op in in_loop if op.type == "ReadVariableOp" or "ps" in op.device] == []


def test_a_program_with_its_own_loop_and_cell_runs_on_private_modules():
    program = Path(__file__).with_name("own_rnn_program.py")
    done = subprocess.run(["shoal", "run", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    first, last = map(float, done.stdout.split())
    assert np.isfinite(first) and last < first / 4
