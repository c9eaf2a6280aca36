"""assign_add on a large variable: exact, no aliasing, no lost locked updates."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

SIZE = 2000000
config = tf.ConfigProto(
    graph_options=tf.GraphOptions(
        optimizer_options=tf.OptimizerOptions(opt_level=tf.OptimizerOptions.L0)
    )
)
config.operation_timeout_in_ms = 15000

for resource in (False, True):
    with tf.Graph().as_default(), tf.Session(config=config) as sess:
        # One tensor is both the initial value and the increment: it must stay intact.
        halves = tf.fill([SIZE], tf.ones((), tf.float32) * 0.5)
        total = tf.Variable(halves, use_resource=resource)
        bump = total.assign_add(halves)
        sess.run(total.initializer)
        before = sess.run(total)
        for _ in range(39):
            assert sess.run(bump.op) is None
        np.testing.assert_array_equal(sess.run(total), np.full(SIZE, 20.0))
        np.testing.assert_array_equal(sess.run(bump), np.full(SIZE, 20.5))
        assert (before == 0.5).all(), "a fetched array changed afterwards"
        assert (sess.run(halves) == 0.5).all()

        mine = np.zeros(SIZE, np.float32)
        total.load(mine, sess)
        sess.run(bump.op)
        assert not mine.any(), "a fed array was written to"
        mine += 9
        assert (sess.run(total) == 0.5).all(), "the variable aliases a fed array"

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)
for resource in (False, True):
    with tf.Graph().as_default():
        with tf.device("/job:ps/task:0"):
            counts = tf.Variable(
                tf.zeros([20000], tf.int32), name="counts%d" % resource, use_resource=resource
            )
        sessions = [tf.Session(w.target) for w in workers]
        sessions[0].run(counts.initializer)

        def adder(k):
            with tf.device("/job:worker/task:%d" % (k % 2)):
                delta = tf.fill([20000], k + 1)
            add = tf.assign_add(counts, delta, use_locking=True).op
            return lambda: [sessions[k % 2].run(add) for _ in range(50)]

        harness.in_threads(*[adder(k) for k in range(4)])  # Two threads on each session.
        np.testing.assert_array_equal(sessions[1].run(counts), np.full(20000, 50 * (1 + 2 + 3 + 4)))
        for sess in sessions:
            sess.close()

harness.passed("40 adds of 8 MB exact, 200 concurrent locked adds all counted")
