"""What Session.run accepts and returns, the same with and without a cluster."""

import collections

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

Pair = collections.namedtuple("Pair", "left right")
workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=0)

for target, far in (("", None), (workers[0].target, "/job:worker/task:1")):
    with tf.Graph().as_default(), tf.Session(target) as sess, tf.device(far):
        x = tf.placeholder(tf.float32, [None, 2], name="x")
        scale = tf.placeholder_with_default(2.0, [])
        scaled = tf.multiply(x, scale, name="scaled")
        total = tf.reduce_sum(scaled)
        nothing = tf.no_op(name="nothing")
        feed = {x: [[1, 2], [3, 4]]}

        got = sess.run(
            {
                "pair": Pair(total, nothing),
                "list": [total, (scaled, [])],
                "fed": x,
                "ordered": collections.OrderedDict(z=total, a=scale),
            },
            feed,
        )
        assert type(got["pair"]) is Pair and got["pair"] == (20.0, None)
        assert type(got["pair"].left) is np.float32
        assert (
            type(got["list"]) is list and type(got["list"][1]) is tuple and got["list"][1][1] == []
        )
        assert got["list"][1][0].tolist() == [[2, 4], [6, 8]] and got["fed"].dtype == np.float32
        assert list(got["ordered"].items()) == [("z", 20.0), ("a", 2.0)]
        assert sess.run([]) == [] and sess.run({}) == {}

        by_name = sess.run(["scaled:0", "nothing"], {"x:0": [[5, 6]], scale: -1})
        assert by_name[0].tolist() == [[-5, -6]] and by_name[1] is None
        assert sess.run(total, {scaled: [[1, 1]]}) == 2  # Feeding an inner tensor cuts x off.
        assert sess.run(total, {(x, scale): (np.ones([1, 2]), 4)}) == 8
        assert total.eval(feed) == 20 and nothing.run() is None
        assert sess.run(scaled, {x: np.zeros([0, 2])}).shape == (0, 2)
        strided = np.arange(12, dtype=np.float32).reshape(2, 6).T[::-2]
        np.testing.assert_array_equal(sess.run(scaled, {x: strided}), strided * 2)

        samples = [
            np.array([np.iinfo(t).min, 1, np.iinfo(t).max], t)
            for t in (np.int8, np.uint8, np.int16, np.int32, np.int64)
        ]
        samples += [
            np.array([-0.0, np.nan, np.inf, 0.1], t) for t in (np.float16, np.float32, np.float64)
        ]
        samples += [np.array([[True], [False]]), np.array([1 - 2j], np.complex64)]
        for value in samples:
            hole = tf.placeholder(tf.as_dtype(value.dtype))
            for back in sess.run([tf.identity(hole), tf.constant(value)], {hole: value}):
                assert back.dtype == value.dtype and back.shape == value.shape
                assert back.tobytes() == value.tobytes(), value
        text = tf.placeholder(tf.string)
        echo = tf.identity(text)
        assert sess.run(echo, {text: "h\u00e9"}) == b"h\xc3\xa9"
        assert sess.run(echo, {text: np.array([b"", b"a\x00\xff"], object)}).tolist() == [
            b"",
            b"a\x00\xff",
        ]

        sparse = tf.sparse_placeholder(tf.float32)
        back = sess.run(
            tf.SparseTensor(sparse.indices, -sparse.values, sparse.dense_shape),
            {sparse: tf.SparseTensorValue([[0, 1], [2, 0]], [3, 4], [3, 2])},
        )
        assert isinstance(back, tf.SparseTensorValue)
        assert [part.tolist() for part in back] == [[[0, 1], [2, 0]], [-3, -4], [3, 2]]

        # A stateful op runs once in a step however often it is fetched, and only if needed.
        counter = tf.Variable(0, name="counter")
        tick = tf.assign_add(counter, 1)
        sess.run(counter.initializer)
        assert sess.run([tick, tick, tick + 0]) == [1, 1, 1]
        sess.run(total, feed)
        assert sess.run(counter) == 1

harness.passed("structures, names, 11 dtypes and sparse values, direct and remote")
