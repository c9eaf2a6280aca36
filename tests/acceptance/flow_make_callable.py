"""make_callable gives the answers of run: positional feeds, structures, options, threads."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)
matrix = np.arange(6, dtype=np.float32).reshape(2, 3)

for target, ps, far in (
    ("", None, None),
    (workers[0].target, "/job:ps/task:0", "/job:worker/task:1"),
):
    with tf.Graph().as_default(), tf.Session(target) as sess:
        with tf.device(ps):
            weights, calls = tf.Variable(matrix), tf.Variable(0)
            count = tf.assign_add(calls, 1, use_locking=True)
        with tf.device(far):
            x, shift = (
                tf.placeholder(tf.float32, [None, 2], name="x"),
                tf.placeholder(tf.float32, []),
            )
            y = tf.subtract(tf.matmul(x, weights), shift, name="y")
        sess.run(tf.global_variables_initializer())

        tick, read = sess.make_callable(count.op), sess.make_callable(calls.value())
        assert [tick() for _ in range(200)] == [None] * 200 and read() == 200

        apply = sess.make_callable({"y": y, "rest": (count.op, [shift])}, feed_list=["x:0", shift])
        tf.constant(0)  # A callable survives the growth of its graph.

        def caller(k):
            for size in range(1, 26):
                batch = np.full([size, 2], k, np.float32)
                got = apply(batch, size)
                np.testing.assert_array_equal(got["y"], batch @ matrix - size)
                assert got["rest"] == (None, [size])

        harness.in_threads(*[lambda k=k: caller(k) for k in range(4)])
        assert read() == 300

        trace = tf.RunMetadata()
        sess.make_callable(count, accept_options=True)(
            options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=trace
        )
        assert count.op.name in harness.nodes_by_task(trace)[ps or "/job:localhost/task:0"]
        with harness.raises(tf.errors.InvalidArgumentError):
            sess.make_callable(y)()
        with harness.raises(TypeError):
            sess.make_callable(y, feed_list=x)

harness.passed("300 calls, direct and remote, from four threads")
