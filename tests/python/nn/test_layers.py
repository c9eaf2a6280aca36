"""Layers: their variables and scopes. composites/cases_layers.py compares each with stock."""

import numpy as np
import pytest

import shoal.v1 as tf

RANDOM = np.random.RandomState(0)
IMAGES = RANDOM.randn(3, 8, 6, 2).astype(np.float32)


def evaluate(fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run([fetches, {v.op.name: v for v in tf.global_variables()}])


def network_by_hand(tf, x, p):
    x = tf.nn.relu(tf.nn.conv2d(x, p["conv2d/kernel"], 1, "SAME") + p["conv2d/bias"])
    x = tf.nn.max_pool(x, [2, 1], [2, 1], "VALID")
    x = tf.nn.avg_pool(tf.nn.conv2d(x, p["second/kernel"], [1, 2], "VALID"), 2, 1, "SAME")
    x = tf.nn.conv1d(x[:, 0], p["conv1d/kernel"], 1, "SAME") + p["conv1d/bias"]
    x = tf.tanh(tf.tensordot(x, p["dense/kernel"], 1) + p["dense/bias"])
    x = tf.nn.dropout(tf.reshape(x, [3, -1]), rate=0.25, seed=5)
    return tf.Session().run(tf.matmul(x, p["dense_1/kernel"]) + p["dense_1/bias"])


def test_a_network_of_layers_equals_stocks_by_hand(stock):
    bias = {"bias_initializer": tf.random_normal_initializer()}
    x = tf.placeholder_with_default(IMAGES, [None, 8, 6, 2])
    x = tf.layers.max_pooling2d(
        tf.layers.conv2d(x, 4, 3, padding="same", activation=tf.nn.relu, **bias), (2, 1), (2, 1)
    )
    x = tf.layers.conv2d(x, 5, (2, 3), (1, 2), use_bias=False, name="second")
    x = tf.layers.average_pooling2d(x, 2, 1, "same")
    x = tf.layers.conv1d(x[:, 0], 3, 2, padding="same", **bias)
    x = tf.layers.flatten(tf.layers.dense(x, 7, tf.tanh, **bias))
    x = tf.layers.dropout(tf.layers.dropout(x, 0.9), 0.25, seed=5, training=True)
    x = tf.layers.Dense(2, **bias)(x)
    assert x.shape.as_list() == [None, 2]
    got, parameters = evaluate(x)
    np.testing.assert_allclose(got, stock.run(network_by_hand, IMAGES, parameters), 1e-4, 1e-5)


def test_variables_are_named_and_reused_by_scope():
    x = tf.ones([1, 2])
    for reuse in (False, True):
        with tf.variable_scope("net", reuse=reuse):
            tf.layers.dense(tf.layers.dense(x, 2, use_bias=False), 2, use_bias=False)
    tf.layers.dense(x, 3, name="head", trainable=False)
    tf.layers.dense(x, 3, name="head", reuse=True)
    shared = tf.layers.Dense(4, use_bias=False, name="shared")
    assert shared(x) is not shared(x) and shared.trainable_variables == [shared.kernel]
    with pytest.raises(ValueError, match="head/kernel"):
        tf.layers.dense(x, 3, name="head")
    trainable = ["net/dense/kernel", "net/dense_1/kernel", "shared/kernel"]
    assert [v.op.name for v in tf.trainable_variables()] == trainable
    assert len(tf.global_variables()) == 5


def test_regularizers_are_collected():
    penalties = {"kernel_regularizer": tf.nn.l2_loss, "activity_regularizer": tf.reduce_sum}
    layer = tf.layers.Dense(3, kernel_initializer=tf.ones_initializer(), **penalties)
    layer(tf.ones([4, 2]))
    assert layer.losses == tf.losses.get_regularization_losses()
    assert evaluate(layer.losses)[0] == [3, 6]


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="size of axis -1"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 3)
    with pytest.raises(ValueError, match="data_format"):
        tf.layers.conv2d(IMAGES, 1, 1, data_format="NHWC")
    with pytest.raises(NotImplementedError, match="renormalization"):
        tf.layers.batch_normalization(IMAGES, renorm=True)


def normalized_by_hand(tf, x, axes, unbiased):
    mean, variance = tf.nn.moments(tf.constant(x), axes, keep_dims=True)
    count = x.size / np.prod(mean.shape.as_list())
    kept = 0.25 * mean, 0.75 + 0.25 * variance * (count / (count - 1) if unbiased else 1)
    outputs = [
        tf.nn.batch_normalization(x, *pair, 0.5, 2.0, 0.01) for pair in ((mean, variance), kept)
    ]
    return tf.Session().run([*outputs, [tf.reshape(average, [-1]) for average in kept]])


@pytest.mark.parametrize("fed_mode", [False, True])
@pytest.mark.parametrize(
    ("x", "axis", "axes", "fused"),
    [(IMAGES, -1, [0, 1, 2], True), (IMAGES[0], 1, [0, 2], False), (IMAGES[0, 0], -1, [0], False)],
)
def test_batch_normalization_trains_and_then_infers(stock, x, axis, axes, fused, fed_mode):
    mode = tf.placeholder(tf.bool, [])

    def layer(training):
        starts = {"beta_initializer": 0.5, "gamma_initializer": 2.0}
        starts = {name: tf.constant_initializer(value) for name, value in starts.items()}
        return tf.layers.batch_normalization(
            x, axis, 0.75, 0.01, **starts, training=training, name="norm", reuse=tf.AUTO_REUSE
        )

    train, infer = [layer(mode)] * 2 if fed_mode else (layer(True), layer(False))
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    names = [v.op.name.removeprefix("norm/") for v in tf.global_variables()]
    assert names == ["gamma", "beta", "moving_mean", "moving_variance"] and len(updates) == 2
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        got = [session.run([train, updates], {mode: True})[0]]
        got.append(session.run([infer, updates if fed_mode else []], {mode: False})[0])
        got.append(session.run(tf.global_variables()[2:]))
    for ours, theirs in zip(got, stock.run(normalized_by_hand, x, axes, fused), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)


def test_a_frozen_normalization_leaves_its_averages_alone():
    tf.layers.batch_normalization(IMAGES, training=True, trainable=False)
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS) and not tf.trainable_variables()


def built_by_hand(tf, kind, arguments, shape):
    layer = getattr(tf.layers, kind)(*arguments, name="head")
    with tf.variable_scope("early"):
        layer.build(tf.TensorShape([None, *shape]))
    first = layer.trainable_weights[0]
    with tf.variable_scope("late"):
        y = layer(tf.ones([1, *shape]))
    names = [v.name for v in tf.global_variables()]
    return names, y.name.startswith("early/head/"), tf.gradients(y, first)[0] is not None


@pytest.mark.parametrize(
    "layer", [("Dense", [2], [3]), ("Conv2D", [2, 1], [3, 3, 1]), ("BatchNormalization", [], [3])]
)
def test_a_layer_that_was_built_by_hand_uses_those_variables(stock_2_15, layer):
    assert stock_2_15.check(built_by_hand, *layer)[1:] == [True, True]


@pytest.mark.parametrize("shape", [[0, 1], [2, 0, 1], [0, 2, 2, 1]])
def test_an_empty_batch_leaves_a_normalization_as_it_was(shape):
    x = tf.placeholder(tf.float32, [None] * (len(shape) - 1) + [1])
    loss = tf.reduce_sum(tf.layers.batch_normalization(x, training=True))
    step = tf.train.GradientDescentOptimizer(1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run([step, tf.get_collection(tf.GraphKeys.UPDATE_OPS)], {x: np.zeros(shape)})
        assert np.ravel(session.run(tf.global_variables())).tolist() == [1, 0, 0, 1]


def test_a_normalization_keeps_whole_averages_under_a_partitioner():
    with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(2)):
        tf.layers.batch_normalization([[1.0, 2.0], [3.0, 6.0]], momentum=0.5, training=True)
    assert len(tf.trainable_variables()) == 4
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        assert session.run("net/batch_normalization/moving_mean:0").tolist() == [1, 2]


def test_an_empty_batch_has_no_activity_to_penalize():
    tf.layers.dense(tf.zeros([0, 2]), 3, activity_regularizer=tf.reduce_sum)
    assert evaluate(tf.losses.get_regularization_loss())[0] == 0
