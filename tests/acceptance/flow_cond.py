"""tf.cond with predicate and branches on different tasks; untaken branches stay silent."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=3, num_ps=1)


def on(task, function):
    def placed():
        with tf.device("/job:worker/task:%d" % task):
            return function()

    return placed


with tf.device("/job:ps/task:0"):
    hits = [tf.Variable(0, use_resource=(i == 1)) for i in range(3)]


def counted(i, function):
    with tf.control_dependencies([tf.assign_add(hits[i], 1)]):
        return function()


with tf.device("/job:worker/task:0"):
    x = tf.placeholder(tf.float32, [])
    y = tf.cond(
        x > 0,
        on(
            1,
            lambda: tf.cond(
                x > 10,
                on(2, lambda: counted(0, lambda: x * x)),
                on(0, lambda: counted(1, lambda: 3 * x)),
            ),
        ),
        on(2, lambda: counted(2, lambda: tf.exp(x))),
    )
    (slope,) = tf.gradients(y, x, colocate_gradients_with_ops=True)
    pair = tf.cond(
        x > 0,
        on(1, lambda: (x + 1, {"tag": tf.constant("up")})),
        on(2, lambda: (x - 1, {"tag": tf.constant("down")})),
    )
    checked = tf.cond(
        x > 0, on(1, lambda: tf.check_numerics(tf.log(x), "bad log")), on(2, lambda: -x)
    )
    chosen = tf.case(
        [(x < 0, on(1, lambda: tf.constant(-1))), (x < 5, on(2, lambda: tf.constant(0)))],
        default=lambda: tf.constant(1),
    )

with tf.Session(workers[0].target) as sess:
    sess.run(tf.global_variables_initializer())
    tally = [0, 0, 0]
    for v in [12.0, 2.0, -1.0, 0.0, 10.0, 11.0, -3.0] * 3:
        branch = 0 if v > 10 else 1 if v > 0 else 2
        want = [(v * v, 2 * v), (3 * v, 3), (np.exp(v), np.exp(v))][branch]
        np.testing.assert_allclose(sess.run([y, slope], {x: v}), want, rtol=1e-5)
        tally[branch] += 1
        assert sess.run(hits) == tally
        assert sess.run(pair, {x: v}) == (
            (v + 1, {"tag": b"up"}) if v > 0 else (v - 1, {"tag": b"down"})
        )
        np.testing.assert_allclose(sess.run(checked, {x: v}), np.log(v) if v > 0 else -v, rtol=1e-5)
        assert sess.run(chosen, {x: v}) == (-1 if v < 0 else 0 if v < 5 else 1)

harness.passed("nested branches, their gradients and side effects over four tasks")
