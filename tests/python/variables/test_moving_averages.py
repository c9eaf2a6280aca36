"""Moving averages: their state, narrow floats and partitioned variables."""

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.variables.moving_average import assign_moving_average


def repeat(step, count):
    """Runs what `step` builds `count` times in a row, in one call."""

    def body(i):
        with tf.control_dependencies([i]):
            update = step()
        with tf.control_dependencies([update]):
            return i + 1

    return tf.while_loop(lambda i: i < count, body, [0], parallel_iterations=1)


def test_each_debiased_update_has_its_own_sums():
    with tf.variable_scope("stats"):
        mean = tf.Variable(0.0, name="mean")
        updates = [assign_moving_average(mean, x, 0.5) for x in (4.0, 8.0)]
    names = ["biased", "local_step", "biased_1", "local_step_1"]
    assert [v.op.name for v in tf.global_variables()[1:]] == [
        f"stats/stats/mean/{n}" for n in names
    ]
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        assert [sess.run(update) for update in updates] == [4, 8]


def test_a_reusing_scope_shares_the_sums():
    for reuse in (False, True):
        with tf.variable_scope("stats", reuse=reuse):
            assign_moving_average(tf.get_variable("mean", []), 4.0, 0.5)
    assert len(tf.global_variables()) == 3


def test_applying_twice_continues_one_average():
    x = tf.placeholder(tf.float32, [])
    averages = tf.train.ExponentialMovingAverage(0.5, zero_debias=True)
    first, second = averages.apply([x]), averages.apply([x])
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(first, {x: 3})
        sess.run(second, {x: 6})
        assert sess.run(averages.average(x)) == 5


@pytest.mark.parametrize("zero_debias", [False, True])
def test_a_tensor_is_averaged_in_a_partitioned_scope(zero_debias):
    with tf.variable_scope("dnn", partitioner=tf.fixed_size_partitioner(2)):
        x = tf.constant([2.0, 4.0])
        averages = tf.train.ExponentialMovingAverage(0.5, zero_debias=zero_debias)
        update = averages.apply([x])
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(update)
        assert sess.run(averages.average(x)).tolist() == ([2, 4] if zero_debias else [1, 2])


def test_a_partitioned_variable_is_averaged_and_holds_an_average():
    cut = tf.fixed_size_partitioner(2)
    w = tf.get_variable("w", [3], initializer=tf.zeros_initializer(), partitioner=cut)
    averages = tf.train.ExponentialMovingAverage(0.5)
    assert averages.average(w) is None
    update, move = averages.apply([w]), assign_moving_average(w, [2.0, 4.0, 6.0], 0.9)
    assert averages.average_name(w) == averages.average(w).name == "w/ExponentialMovingAverage"
    with tf.Session() as sess:
        for step in (tf.global_variables_initializer(), move, update):
            sess.run(step)
        np.testing.assert_allclose(sess.run(averages.average(w)), [1, 2, 3], 1e-6)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("count", [1, 2500])
def test_the_debiased_average_of_a_narrow_constant_is_that_constant(dtype, count):
    mean = tf.Variable(tf.zeros([2], dtype))
    value = tf.cast([1.0, -300.0], dtype)
    loop = repeat(lambda: assign_moving_average(mean, value, 0.9999), count)
    assert {v.dtype.base_dtype for v in tf.global_variables()} == {dtype}
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(loop)
        assert sess.run(tf.cast(mean, tf.float32)).tolist() == [1, -300]


def test_a_float16_average_takes_values_whose_difference_is_out_of_range():
    mean = tf.Variable(60000.0, dtype=tf.float16)
    with tf.Session() as sess:
        sess.run(mean.initializer)
        assert sess.run(assign_moving_average(mean, -60000.0, 0.75, zero_debias=False)) == 30000
