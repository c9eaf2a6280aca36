"""A small conv net replicated in one graph: a tower on each of two workers, weights on a ps.

The forward pass must match numpy, the averaged gradient its finite differences,
and training with dropout must tell four kinds of stroke apart.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)
rng = np.random.RandomState(9)
START = [
    (rng.randn(*shape) * 0.25).astype(np.float32)
    for shape in ([3, 3, 1, 6], [6], [3, 3, 6, 8], [8], [32, 4], [4])
]


def pictures(count):
    labels, images = rng.randint(4, size=count), rng.randn(count, 8, 8, 1) * 0.2
    along = np.arange(-2, 3)
    for image, label in zip(images, labels):
        (down, right), (row, column) = (
            [(0, 1), (1, 0), (1, 1), (1, -1)][label],
            rng.randint(2, 6, size=2),
        )
        image[row + down * along, column + right * along] += 1
    return images.astype(np.float32), labels


def convolve(x, kernel):
    size = x.shape[1] - 2
    return sum(x[:, i : i + size, j : j + size] @ kernel[i, j] for i in range(3) for j in range(3))


def reference(p, x, labels):
    x = np.maximum(
        convolve(np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)], "constant"), p[0])
        + p[1],
        0,
    )
    x = np.maximum(convolve(x.reshape(-1, 4, 2, 4, 2, 6).max((2, 4)), p[2]) + p[3], 0)
    logits = x.reshape(-1, 32) @ p[4] + p[5]
    return logits, (np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels]).mean()


images, labels = tf.placeholder(tf.float32, [None, 8, 8, 1]), tf.placeholder(tf.int64, [None])
drop = tf.placeholder_with_default(0.0, [])
with tf.device("/job:ps/task:0"):
    p = [tf.Variable(value) for value in START]
optimizer, towers, outputs = tf.train.MomentumOptimizer(0.05, 0.9), [], []
for i, (x, y) in enumerate(zip(tf.split(images, 2), tf.split(labels, 2))):
    with tf.device("/job:worker/task:%d" % i), tf.name_scope("tower%d" % i):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, p[0], [1, 1, 1, 1], "SAME"), p[1]))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
        x = tf.nn.relu(tf.nn.conv2d(x, p[2], [1, 1, 1, 1], "VALID") + p[3])
        outputs.append(tf.matmul(tf.nn.dropout(tf.reshape(x, [-1, 32]), rate=drop), p[4]) + p[5])
        loss = tf.reduce_mean(
            tf.nn.softmax_cross_entropy_with_logits_v2(labels=tf.one_hot(y, 4), logits=outputs[-1])
        )
        towers.append(tf.gradients(loss, p))
gradients = [tf.reduce_mean(tf.stack(pair), 0) for pair in zip(*towers)]
update = optimizer.apply_gradients(zip(tf.clip_by_global_norm(gradients, 2.0)[0], p))
logits = tf.concat(outputs, 0)
accuracy = tf.reduce_mean(
    tf.cast(tf.equal(tf.argmax(tf.nn.softmax(logits), 1), labels), tf.float32)
)

with tf.Session(workers[0].target) as sess:
    sess.run(tf.global_variables_initializer())
    x, y = pictures(6)
    got_logits, got_gradients = sess.run([logits, gradients], {images: x, labels: y})
    np.testing.assert_allclose(got_logits, reference(START, x, y)[0], atol=1e-4)
    for k, got in enumerate(got_gradients):
        for _ in range(3):
            way = rng.randn(*got.shape)
            up, down = (
                reference(START[:k] + [START[k] + h * way] + START[k + 1 :], x, y)[1]
                for h in (1e-7, -1e-7)
            )
            np.testing.assert_allclose((got * way).sum(), (up - down) / 2e-7, rtol=1e-3, atol=1e-4)

    for _ in range(250):
        x, y = pictures(32)
        sess.run(update, {images: x, labels: y, drop: 0.1})
    x, y = pictures(400)
    score = sess.run(accuracy, {images: x, labels: y})
    assert (
        score > 0.95
        and abs(score - (reference(sess.run(p), x, y)[0].argmax(1) == y).mean()) < 0.003
    ), score

harness.passed("forward pass and gradients match numpy, accuracy %.3f" % score)
