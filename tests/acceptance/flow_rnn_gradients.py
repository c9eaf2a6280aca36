"""Gradients through a while loop that spans two workers, against numpy backpropagation.

A two-layer RNN, one layer on each worker, weights on the ps, length known only at run time.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)
BATCH, INPUT, HIDDEN, RATE = 4, 3, 5, 0.02
rng = np.random.RandomState(2)
START = [
    rng.randn(*s) * 0.4
    for s in ([INPUT + HIDDEN, HIDDEN], [HIDDEN], [2 * HIDDEN, HIDDEN], [HIDDEN])
]


def reference(params, xs, ys):
    w1, b1, w2, b2 = params
    low = high = np.zeros([BATCH, HIDDEN])
    tape, loss = [], 0.0
    for x, y in zip(xs, ys):
        in1 = np.hstack([x, low])
        low = np.tanh(in1 @ w1 + b1)
        in2 = np.hstack([low, high])
        high = 1 / (1 + np.exp(-(in2 @ w2 + b2)))
        loss += ((high - y) ** 2).sum()
        tape.append((in1, low, in2, high, y))
    grads, dxs, dlow, dhigh = [np.zeros_like(p) for p in params], [], 0, 0
    for in1, low, in2, high, y in reversed(tape):
        d2 = (dhigh + 2 * (high - y)) * high * (1 - high)
        from_above, dhigh = np.hsplit(d2 @ w2.T, [HIDDEN])
        d1 = (dlow + from_above) * (1 - low**2)
        dx, dlow = np.hsplit(d1 @ w1.T, [INPUT])
        dxs.insert(0, dx)
        for g, more in zip(grads, (in1.T @ d1, d1.sum(0), in2.T @ d2, d2.sum(0))):
            g += more
    return loss, grads, np.array(dxs)


# Stock TensorFlow cannot place the fourth combination: it reports a colocation conflict.
for resource, colocate in ((False, True), (False, False), (True, False)):
    with tf.Graph().as_default(), tf.Session(workers[0].target) as sess:
        with tf.device("/job:ps/task:0"), tf.name_scope("case%d%d" % (resource, colocate)):
            variables = w1, b1, w2, b2 = [tf.Variable(p, use_resource=resource) for p in START]

        def body(t, low, high, outputs):
            low = tf.tanh(tf.matmul(tf.concat([inputs.read(t), low], 1), w1) + b1)
            with tf.device("/job:worker/task:1"):
                high = tf.sigmoid(tf.matmul(tf.concat([low, high], 1), w2) + b2)
                # The array and its gradient are colocated with this value: give it its own node.
                outputs = outputs.write(tf.identity(t), tf.identity(high))
            return t + 1, low, high, outputs

        with tf.device("/job:worker/task:0"):
            xs = tf.placeholder(tf.float64, [None, BATCH, INPUT])
            ys = tf.placeholder(tf.float64, [None, BATCH, HIDDEN])
            length, state = tf.shape(xs)[0], tf.zeros([BATCH, HIDDEN], tf.float64)
            inputs = tf.TensorArray(tf.float64, length).unstack(xs)
            outputs = tf.while_loop(
                lambda t, *_: t < length,
                body,
                [0, state, state, tf.TensorArray(tf.float64, length)],
            )[3]
            loss = tf.reduce_sum(tf.square(outputs.stack() - ys))
        # Outside any device scope, which would clash with the placement of the arrays.
        *grads, dxs = tf.gradients(loss, variables + [xs], colocate_gradients_with_ops=colocate)
        with tf.control_dependencies(grads + [dxs]):
            descend = tf.group(*[v.assign_sub(RATE * g) for v, g in zip(variables, grads)])

        sess.run(tf.global_variables_initializer())
        params = START
        for steps in (1, 2, 7, 25, 7):
            x, y = rng.randn(steps, BATCH, INPUT), rng.rand(steps, BATCH, HIDDEN)
            got_loss, got_grads, got_dxs, _ = sess.run([loss, grads, dxs, descend], {xs: x, ys: y})
            want_loss, want_grads, want_dxs = reference(params, x, y)
            for got, want in zip(
                [got_loss, got_dxs] + got_grads, [want_loss, want_dxs] + want_grads
            ):
                np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-10)
            params = [p - RATE * g for p, g in zip(params, want_grads)]
        for got, want in zip(sess.run(variables), params):
            np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-10)

harness.passed("loss, weight and input gradients match for lengths 1 to 25")
