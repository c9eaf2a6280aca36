"""One training step of three kinds of dense network, in one process.

    RUNNER networks.py NAME      times one network and prints one JSON line

RUNNER and the line are as for workloads.py. The networks use only what release 0.1.0 has, so the
peer may be that release as well as TensorFlow.
"""

import itertools
import json
import sys
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf
from workloads import median_seconds, peak_megabytes

CLASSES, BATCHES = 10, 4


def weights(name: str, shape: list[int]) -> tf.Variable:
    seed = len(tf.trainable_variables()) + 1
    return tf.get_variable(name, shape, initializer=tf.glorot_uniform_initializer(seed=seed))


def zeros(name: str, size: int) -> tf.Variable:
    return tf.get_variable(name, [size], initializer=tf.zeros_initializer())


def dense(name: str, inputs: int, outputs: int) -> Callable[[tf.Tensor], tf.Tensor]:
    kernel, bias = weights(name + "/kernel", [inputs, outputs]), zeros(name + "/bias", outputs)
    return lambda x: tf.nn.bias_add(tf.matmul(x, kernel), bias)


def gru(x: tf.Tensor) -> tf.Tensor:
    """A loop over 50 steps of 32 inputs, with 64 units."""
    batch, steps, width = x.shape.as_list()
    gates, candidate = dense("gates", width + 64, 128), dense("candidate", width + 64, 64)
    inputs = tf.TensorArray(tf.float32, steps).unstack(tf.transpose(x, [1, 0, 2]))

    def step(time: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        seen = tf.reshape(inputs.read(time), [batch, width])
        reset, keep = tf.split(tf.sigmoid(gates(tf.concat([seen, state], 1))), 2, 1)
        new = tf.tanh(candidate(tf.concat([seen, reset * state], 1)))
        return time + 1, keep * state + (1 - keep) * new

    return tf.while_loop(lambda time, _: time < steps, step, [0, tf.zeros([batch, 64])])[1]


def normalized(x: tf.Tensor, name: str) -> tf.Tensor:
    width = int(x.shape[-1])
    mean = tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(x - mean), -1, keepdims=True)
    scale, shift = 1 + zeros(name + "/scale", width), zeros(name + "/shift", width)
    return (x - mean) * tf.rsqrt(variance + 1e-6) * scale + shift


def attention(x: tf.Tensor) -> tf.Tensor:
    """Two layers over 50 positions of width 64, each with four heads and a feed-forward part."""
    batch, length, width = x.shape.as_list()
    x = tf.reshape(x, [-1, width])
    for layer in "01":
        query, key, value = (
            tf.transpose(
                tf.reshape(dense(name + layer, width, width)(x), [batch, length, 4, -1]),
                [0, 2, 1, 3],
            )
            for name in ("query", "key", "value")
        )
        shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * 0.25)
        heads = tf.reshape(tf.transpose(tf.matmul(shares, value), [0, 2, 1, 3]), [-1, width])
        x = normalized(x + dense("join" + layer, width, width)(heads), "first" + layer)
        wide = tf.nn.relu(dense("widen" + layer, width, 128)(x))
        x = normalized(x + dense("narrow" + layer, 128, width)(wide), "second" + layer)
    return tf.reduce_mean(tf.reshape(x, [batch, length, width]), 1)


def convolution(x: tf.Tensor) -> tf.Tensor:
    """Two 3 x 3 convolutions of 32 and 64 filters over 32 x 32 pixels, each with a pool."""
    for layer, filters in enumerate([32, 64]):
        kernel = weights(f"filter{layer}", [3, 3, int(x.shape[-1]), filters])
        x = tf.nn.conv2d(x, kernel, [1, 1, 1, 1], "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, zeros(f"bias{layer}", filters)))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    return tf.nn.relu(dense("hidden", 4096, 64)(tf.reshape(x, [-1, 4096])))


# With the shape of a batch.
NETWORKS = {
    "gru": (gru, [128, 50, 32]),
    "attention": (attention, [64, 50, 64]),
    "convolution": (convolution, [64, 32, 32, 3]),
}


def measure(name: str) -> dict[str, object]:
    """The check is the mean loss of the second pass over the batches."""
    network, shape = NETWORKS[name]
    x, labels = tf.placeholder(tf.float32, shape), tf.placeholder(tf.int64, shape[:1])
    logits = dense("out", 64, CLASSES)(network(x))
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    loss = tf.reduce_mean(losses)
    train = tf.train.AdagradOptimizer(0.01).minimize(loss)
    random = np.random.RandomState(0)
    feeds = itertools.cycle(
        {x: random.randn(*shape).astype(np.float32), labels: random.randint(CLASSES, size=shape[0])}
        for _ in range(BATCHES)
    )
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())

        def step() -> float:
            return session.run([loss, train], next(feeds))[0]

        first, second = np.reshape([step() for _ in range(2 * BATCHES)], [2, -1]).mean(1)
        seconds, _ = median_seconds(step)
        assert np.mean([step() for _ in range(BATCHES)]) < second < first
    return {"seconds": seconds, "moved": {}, "check": float(second), "peak_mb": peak_megabytes()}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])), flush=True)
