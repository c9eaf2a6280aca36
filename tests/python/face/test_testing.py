"""tf.test: its assertions pass and fail where TensorFlow's do."""

import sys

import numpy as np
import pytest

import shoal.v1 as tf

# On each line, a call that passes and one that fails.
CALLS = """
t.assertNotAllEqual(x, [1, 3]) | t.assertNotAllEqual(x, [1, 2])
t.assertAllCloseAccordingToType(half, [1.001]) | t.assertAllCloseAccordingToType(x, [1, 2.001])
t.assertNDArrayNear(pair, pair + 0.1, 0.2) | t.assertNDArrayNear(pair, pair + 0.1, 0.12)
t.assertAllGreaterEqual(x, 1) | t.assertAllGreaterEqual(x, 2)
t.assertAllLessEqual(x, 2) | t.assertAllLessEqual(x, 1)
t.assertAllInRange(x, 1, 2) | t.assertAllInRange(x, 1, 2, open_upper_bound=True)
t.assertAllInRange(x, 0, 2, True) | t.assertAllInRange([np.nan], 0, 2)
t.assertAllInSet(x, {1, 2, 3}) | t.assertAllInSet(x, [1])
t.assertDTypeEqual(x, np.float32) | t.assertDTypeEqual(x, np.float64)
t.assertDeviceEqual('/cpu:0', '/device:CPU:0') | t.assertDeviceEqual('/job:a', '/job:b')
t.assertProtoEquals('i: 1', tf.AttrValue(i=1)) | t.assertProtoEquals('i: 2', tf.AttrValue(i=1))
t.assertStartsWith('ab', 'a') | t.assertStartsWith('ab', 'b')
t.assertEndsWith('ab', 'b') | t.assertEndsWith('ab', 'a')
t.assertEmpty([]) | t.assertEmpty([1])
t.assertNotEmpty([1]) | t.assertNotEmpty([])
t.assertBetween(1, 1, 2) | t.assertBetween(3, 1, 2)
t.assertSameElements([1, 1, 2], [2, 1]) | t.assertSameElements([1], [2, 1])
in_thread(lambda: 1) | in_thread(lambda: 1 / 0)
same(graph('a', 'b'), graph('b', 'a')) | same(graph('a'), graph('a', 'b'))
same(graph('a'), graph('a')) | same(graph('a'), graph('a', value=2))
"""


def outcomes(tf, calls):
    def in_thread(work):
        thread = case.checkedThread(work)
        thread.start()
        thread.join()

    def graph(*names, value=1):
        with tf.Graph().as_default() as made:
            for name in names:
                tf.constant(value, name=name)
        return made.as_graph_def()

    class Case(tf.test.TestCase):
        def runTest(self):
            pass

    case, passed = Case(), []
    case._threads = []  # TensorFlow's setUp would also replace the default graph.
    names = {"t": case, "tf": tf, "np": np, "in_thread": in_thread, "graph": graph}
    names |= {"x": tf.constant([1.0, 2.0]), "half": np.ones(1, np.float16), "pair": np.ones(2)}
    for call in calls:
        try:
            with tf.Session():
                eval(call, {**names, "same": tf.test.assert_equal_graph_def})
            passed.append(True)
        except AssertionError:
            passed.append(False)
    return passed


def test_assertions(stock_2_15):
    calls = [call.strip() for line in CALLS.strip().splitlines() for call in line.split("|")]
    assert stock_2_15.check(outcomes, calls) == [True, False] * (len(calls) // 2)


def jacobians(tf):
    x, z = tf.placeholder(tf.float64, [2, 2]), tf.constant([1.0, 2.0], tf.float64)
    point, other = np.array([[1.0, 2.0], [3.0, 5.0]]), np.array([0.5, 3.0])
    wrong = x * tf.stop_gradient(x)
    wave = tf.placeholder(tf.complex64, [1])
    with tf.Session():
        return [
            tf.test.compute_gradient(x, [2, 2], tf.gather(x, [1]) ** 2, [1, 2], point),
            tf.test.compute_gradient(
                [x, z], [[2, 2], [2]], x * z, [2, 2], [point, other], extra_feed_dict={x: point}
            ),
            tf.test.compute_gradient(wave, [1], wave * wave, [1], np.array([1 + 2j], "F"), 0.125),
            tf.test.compute_gradient_error(x, [2, 2], wrong, [2, 2], point),
            bool(tf.test.compute_gradient_error(z, [2], tf.exp(z), [2]) < 1e-5),
        ]


def test_gradient_checker(stock):
    stock.check(jacobians, rtol=1e-6, atol=1e-9)


def stubbed(tf):
    class Thing:
        size, name = 1, "a"

    thing, seen = Thing(), []
    with tf.test.StubOutForTesting() as stubs:
        stubs.Set(Thing, "size", 2)
        stubs.Set(Thing, "size", 3)
        stubs.SmartSet(thing, "name", "b")
        seen.append((thing.size, Thing.name))
    config = tf.test.benchmark_config().SerializeToString()
    return [*seen, (thing.size, thing.name)], config, tf.test.mock.__name__


def test_stubs_and_settings(stock):
    stock.check(stubbed)


def test_writes_are_captured_at_the_descriptor():
    with tf.test.TestCase().captureWritesToStream(sys.__stderr__) as captured:
        tf.Session().run(tf.print("from the engine"))
    assert captured.contents() == "from the engine\n"


def test_a_gpu_cannot_be_forced():
    with pytest.raises(tf.errors.InvalidArgumentError), tf.test.TestCase().session(force_gpu=True):
        pass
