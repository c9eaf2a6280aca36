"""Loops without state run ahead of the executor. A traced step does not, so it is the reference."""

import numpy as np
import pytest

import shoal.v1 as tf

TRACED = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)


def rotate(count):
    return tf.while_loop(
        lambda i, *_: i < count, lambda i, a, b, c: (i + 1, b, c, a + b), [0, 1, 2, 3]
    )


def share_a_result(count):
    def body(i, a, b):
        both = tf.cumsum(a) % 7 + b
        return i + 1, both, both

    return tf.while_loop(lambda i, *_: i < count, body, [0, tf.range(40), tf.ones([40], tf.int32)])


def keep_and_replace(count):
    outside = tf.range(40) + count
    return tf.while_loop(
        lambda i, *_: i < count,
        lambda i, same, _, total: (i + 1, same, outside, tf.reverse(total, [0]) + outside),
        [0, tf.range(40), tf.range(40), tf.range(40)],
    )


def grow_until_slow(count):
    return tf.while_loop(
        lambda i, _: i < tf.minimum(count, 18),
        lambda i, x: (i + 1, tf.concat([x, x + i], 0)),
        [0, tf.constant([1])],
        [tf.TensorShape([]), tf.TensorShape([None])],
    )


def nest(count):
    def body(i, total):
        _, inner = tf.while_loop(lambda j, _: j < i % 9, lambda j, t: (j + 1, t + i * j), [0, 0])
        return i + 1, total + inner

    return tf.while_loop(lambda i, _: i < count, body, [0, 0])


def spell(count):
    return tf.while_loop(
        lambda i, _: i < count, lambda i, text: (i + 1, text + tf.as_string(i % 10)), [0, ""]
    )


@pytest.mark.parametrize(
    "loop", [rotate, share_a_result, keep_and_replace, grow_until_slow, nest, spell]
)
def test_results_are_those_of_a_traced_step(loop):
    count = tf.placeholder(tf.int32, [])
    results = loop(count)
    with tf.Session() as session:
        for n in (0, 1, 2, 3, 11, 1500):
            expected = session.run(results, {count: n}, options=TRACED)
            assert expected[0] == (min(n, 18) if loop is grow_until_slow else n)
            np.testing.assert_equal(session.run(results, {count: n}), expected)


def test_a_trace_lists_every_iteration():
    end = tf.while_loop(lambda i: i < 50, lambda i: tf.add(i, 1, name="step"), [0])
    metadata = tf.RunMetadata()
    with tf.Session() as session:
        assert session.run(end, options=TRACED, run_metadata=metadata) == 50
    (device,) = metadata.step_stats.dev_stats
    assert sum(node.node_name == "while/step" for node in device.node_stats) == 50


def test_an_error_in_a_late_iteration_names_its_node():
    loop = tf.while_loop(
        lambda i, _: i > -5000,
        lambda i, total: (i - 1, total + tf.floordiv(1, i, name="share")),
        [5000, 0],
    )
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError) as error:
        session.run(loop)
    assert "share" in error.value.message and "division by zero" in error.value.message


def test_a_loop_sees_a_variable_change_beside_it():
    flag = tf.Variable(0, use_resource=False)
    counted = tf.while_loop(lambda i: i < 20_000, lambda i: i + 1, [0])
    waited = tf.while_loop(lambda _: tf.equal(flag, 0), lambda i: i + 1, [0])
    with tf.control_dependencies([counted]):
        raised = flag.assign(1)
    with tf.Session() as session:
        session.run(flag.initializer)
        options = tf.RunOptions(timeout_in_ms=60_000)
        assert session.run([waited, raised], options=options)[1] == 1
