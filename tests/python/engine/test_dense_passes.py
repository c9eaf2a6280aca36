"""The rewrites of dense layers change no error, and no result by more than a sum's rounding."""

import collections
import itertools
import random

import numpy as np
import pytest

import shoal.v1 as tf
from support.rewrites import assert_alike, assert_fail_alike, planned_ops


class Network:
    """A random chain of layers on [batch, length, width], large enough to be run in blocks."""

    def __init__(self, seed):
        self.draw, self.state = random.Random(seed), np.random.RandomState(seed)
        self.batch, self.length = self.draw.choice([3, 97, 256]), self.draw.choice([17, 50])
        self.x = tf.placeholder(tf.float32, [None, self.length, 32])
        self.feeds = {self.x: self.state.randn(self.batch, self.length, 32)}
        layers = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("layer_")]
        values = [self.x]
        for _ in range(6):
            values.append(self.draw.choice(layers)(values[-1]))
        loss = tf.reduce_mean(tf.sin(values[-1]))
        gradients = tf.gradients(loss, [self.x, *tf.trainable_variables()])
        self.fetches = [self.draw.choice(values[1:]), *map(tf.convert_to_tensor, gradients)]

    def variable(self, *shape):
        value = self.state.randn(*shape) / np.sqrt(shape[0])
        return tf.Variable(value.astype(np.float32), use_resource=self.draw.random() < 0.5)

    def layer_attention(self, x):
        scores = tf.matmul(x, x, transpose_b=True) / 32
        return tf.matmul(tf.nn.softmax(scores), x)

    def layer_heads(self, x):
        heads = tf.transpose(tf.reshape(x, [-1, self.length, 4, 8]), [0, 2, 1, 3])
        keys = tf.transpose(tf.reshape(tf.sin(x), [-1, self.length, 4, 8]), [0, 2, 3, 1])
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(heads, keys) / 8), heads)
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, self.length, 32])

    def layer_spreading(self, x):
        mean = tf.reduce_mean(x, self.draw.choice([1, 2]), keepdims=True)
        spread = self.draw.choice(
            [tf.broadcast_to(mean, tf.shape(x)), tf.tile(mean, tf.shape(x) // tf.shape(mean))]
        )
        return tf.reshape(self.draw.choice([tf.add, tf.maximum])(x, -spread / 3), tf.shape(x))

    def layer_dense(self, x):
        product = tf.tensordot(x, self.variable(32, 32), 1)
        add = self.draw.choice([tf.nn.bias_add, tf.add])
        return self.draw.choice([tf.tanh, tf.identity])(add(product, self.variable(32)))

    def layer_gather(self, x):
        axis = self.draw.choice([1, 2])
        size = [self.length, 32][axis - 1]
        return tf.gather(x, self.state.randint(size, size=size), axis=axis)

    def layer_interaction(self, x):
        query = tf.tile(tf.reduce_mean(x, 1, keepdims=True), [1, self.length, 1])
        joined = tf.concat([query, x, query - x, query * x], -1)
        return tf.add_n(tf.split(tf.tanh(joined), 4, -1))

    def layer_mask(self, x):
        keep = tf.range(tf.shape(x)[0]) % 3 > 0
        return tf.where(keep, x, tf.fill(tf.shape(x), 0.5)) * tf.ones_like(x)

    def layer_normalization(self, x):
        mean, variance = tf.nn.moments(x, self.draw.choice([[0], [1], [2], [0, 1]]), keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 0.1) * self.variable(32)

    def layer_regrouping(self, x):
        heads = tf.reshape(x, [-1, self.length, 4, 8])
        heads = tf.transpose(heads, self.draw.choice([[0, 2, 1, 3], [1, 0, 2, 3], [0, 1, 3, 2]]))
        rows = tf.nn.log_softmax(tf.reshape(heads, [-1, self.draw.choice([4, 8, 32])]))
        return tf.reshape(rows, [-1, self.length, 32]) + 2

    def layer_stacking(self, x):
        first, second = tf.unstack(tf.reshape(x, [-1, self.length, 2, 16]), axis=2)
        stacked = tf.stack([tf.sigmoid(second), first * second], self.draw.choice([0, 2, -1]))
        return tf.reshape(stacked, [-1, self.length, 32])


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_have_the_same_values_and_gradients(both_ways, seed):
    network = Network(seed)
    assert_alike(*both_ways(lambda session: session.run(network.fetches, network.feeds)))


def test_random_networks_meet_every_pass():
    ops = collections.Counter()
    for seed in range(8):
        with tf.Graph().as_default():
            network = Network(seed)
            ops += planned_ops(network.fetches, network.feeds)
    assert ops["_Layer"] and ops["_SumAlongAxis"] and ops["_RowBlocks"]
    assert ops["_TransposedProduct"] + ops["_ViewShape"]


def transposed_product(seed):
    """Returns the product, and the values of its operands."""
    draw, state = random.Random(seed), np.random.RandomState(seed)
    batches = [draw.choice([1, 2, 5, 64]) for _ in range(draw.randrange(3))]
    m, n, k = (draw.choice([1, 2, 7, 16, 33, 150]) for _ in range(3))
    feeds, operands, flips = {}, [], [draw.random() < 0.3 for _ in range(2)]
    for matrix, flip in zip([[m, k], [k, n]], flips, strict=True):
        own = draw.choice([batches, batches, batches[1:], [1] * len(batches)])
        shape = own + (matrix[::-1] if flip else matrix)
        order = draw.sample(range(len(shape)), len(shape))
        stored = [shape[order.index(axis)] for axis in range(len(shape))]
        x = tf.placeholder(tf.float32, draw.choice([stored, [None] * len(stored)]))
        feeds[x] = state.randint(-3, 4, stored)
        operands.append(x if order == sorted(order) else tf.transpose(x, order))
    y = tf.matmul(*operands, *flips)
    return tf.transpose(y, draw.sample(range(len(y.shape)), len(y.shape))), feeds


@pytest.mark.parametrize("seed", range(120))
def test_transposes_around_a_product_give_the_same(both_ways, seed):
    y, feeds = transposed_product(seed)
    fetches = [y, *tf.gradients(tf.reduce_sum(y * tf.sign(y)), list(feeds))]
    for plain, rewritten in zip(*both_ways(lambda s: s.run(fetches, feeds)), strict=True):
        np.testing.assert_array_equal(rewritten, plain)


def test_no_transpose_is_left_around_attentions_products():
    x = tf.placeholder(tf.float32, [4, 5, 2, 3])
    heads = tf.transpose(x, [0, 2, 1, 3])
    y = tf.transpose(tf.matmul(heads, tf.transpose(x, [0, 2, 3, 1])), [0, 2, 1, 3])
    ops = planned_ops(y, {x: np.ones(x.shape)})
    assert ops["_TransposedProduct"] == 1 and not ops["Transpose"]


def test_a_fault_around_a_product_names_the_same_node(both_ways):
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    y = tf.transpose(tf.raw_ops.BatchMatMulV2(x=tf.transpose(a, [0, 2, 1]), y=b), [0, 2, 1])
    shapes = [([3, 4], [2, 3, 5]), ([2, 3, 4], [2, 4, 5]), ([2, 3, 4], [3, 3, 5])]
    shapes.append(([2, 3, 4], [6, 2, 3, 5]))
    assert_fail_alike(
        both_ways, y, [{a: np.ones(left), b: np.ones(right)} for left, right in shapes]
    )


PLACES = {
    "outside": lambda body: body(),
    "branch": lambda body: tf.cond(
        tf.placeholder_with_default(True, []), body, lambda: tf.zeros([2, 2])
    ),
    "loop": lambda body: tf.while_loop(
        lambda i, _: i < 1, lambda i, _: (i + 1, body()), [0, tf.zeros([2, 2])]
    )[1],
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("view", ["transpose", "concat"])
def test_a_view_of_a_variable_is_read_once(both_ways, place, view):
    weights = tf.Variable([[1.0, 2], [3, 4]], use_resource=False)
    is_concat = view == "concat"

    def body():
        x = tf.concat([weights, weights], 1) if is_concat else tf.transpose(weights)
        ones = tf.ones([4 if is_concat else 2, 2])
        with tf.control_dependencies([tf.matmul(x, ones)]):
            cleared = weights.assign(tf.zeros([2, 2]))
        return tf.matmul(x, ones + tf.reduce_sum(cleared))

    second = PLACES[place](body)
    for result in both_ways(lambda session: session.run(second)):
        assert result.tolist() == ([[6, 6], [14, 14]] if is_concat else [[4, 4], [6, 6]])


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int32, tf.string])
def test_a_transpose_of_any_type_may_give_only_its_shape(both_ways, dtype):
    x = tf.placeholder(dtype, [None, None])
    shape = tf.shape(tf.transpose(x, [1, 0]))
    fed = np.full([2, 3], b"a" if dtype == tf.string else 1)
    assert both_ways(lambda session: session.run(shape, {x: fed}).tolist()) == [[3, 2]] * 2


def perceptron(seed):
    """Small whole numbers keep the sums exact, so no ReLU opens in one run and not in the other."""
    draw, state = random.Random(seed), np.random.RandomState(seed)
    sizes = [draw.choice([1, 3, 16, 37, 80, 300]) for _ in range(5)]

    def numbers(*shape):
        return state.randint(-1, 2, shape).astype(np.float32)

    x = y = tf.placeholder(tf.float32, [None, sizes[1]])
    for inputs, outputs in itertools.pairwise(sizes[1:]):
        flipped = draw.random() < 0.3
        weights = tf.Variable(numbers(outputs, inputs) if flipped else numbers(inputs, outputs))
        y = tf.matmul(y, weights, transpose_b=flipped)
        if draw.random() < 0.8:
            y = draw.choice([tf.nn.bias_add, tf.add])(y, tf.Variable(numbers(outputs)))
        y = draw.choice([tf.nn.relu, tf.nn.relu, tf.identity])(y)
    return y, {x: numbers(*sizes[:2])}


@pytest.mark.parametrize("seed", range(40))
def test_random_perceptrons_train_alike(both_ways, seed):
    y, feeds = perceptron(seed)
    train = tf.train.GradientDescentOptimizer(0.5).minimize(tf.reduce_sum(y))

    def step(session):
        return [session.run([y, train], feeds)[0], *session.run(tf.global_variables())]

    assert_alike(*both_ways(step))


class TallNetwork:
    """Narrow layers over many rows, with their loss. Whole numbers keep each ReLU's input exact."""

    def __init__(self, seed):
        draw, self.state = random.Random(seed), np.random.RandomState(seed)
        batch, length = draw.choice([(64, 50), (97, 64), (509, 8), (4099, 1), (12, 700)])
        width = draw.choice([7, 32, 48])
        x = y = tf.placeholder(tf.float32, [draw.choice([batch, None]), length, width])
        self.labels = tf.placeholder(tf.int32, [None])
        for _ in range(3):
            sizes = [draw.choice([1, 16, 37, 64]) for _ in range(draw.choice([1, 2]))]
            towers = [tf.tensordot(y, self.variable(width, size), 1) for size in sizes]
            towers = [
                draw.choice([tf.nn.relu, tf.identity])(tf.nn.bias_add(tower, self.variable(size)))
                for tower, size in zip(towers, sizes, strict=True)
            ]
            y, width = tf.concat(towers, -1), sum(sizes)
        logits = tf.matmul(tf.reduce_mean(y, 1), self.variable(width, 8)) / 1024
        if draw.random() < 0.5:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels=self.labels, logits=logits
            )
        else:
            losses = tf.nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(self.labels, 8), logits)
        loss = tf.reduce_mean(losses)
        self.fetches = [loss, y, *tf.gradients(loss, [x, *tf.trainable_variables()])]
        self.feeds = {
            x: self.state.randint(-1, 2, [batch, length, x.shape[-1]]),
            self.labels: self.state.randint(8, size=batch),
        }

    def variable(self, *shape):
        return tf.Variable(self.state.randint(-1, 2, shape).astype(np.float32))


@pytest.mark.parametrize("seed", range(30))
def test_narrow_layers_in_blocks_have_the_same_values_and_gradients(both_ways, seed):
    network = TallNetwork(seed)
    assert_alike(*both_ways(lambda session: session.run(network.fetches, network.feeds)))


def test_sums_over_blocks_are_the_same_each_time():
    network = TallNetwork(0)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        first, *others = (session.run(network.fetches, network.feeds) for _ in range(5))
    for other in others:
        np.testing.assert_equal(other, first)


@pytest.mark.parametrize(("width", "is_inside"), [(64, True), (512, False)])
def test_only_narrow_layers_and_their_gradients_join_the_blocks(width, is_inside):
    x = y = tf.placeholder(tf.float32, [4096, width])
    for _ in range(3):
        y = tf.layers.dense(y, width, tf.nn.relu)
    gradients = tf.gradients(tf.reduce_sum(y * y), [x, *tf.trainable_variables()])
    ops = planned_ops([tf.reduce_max(each) for each in gradients], {x: np.ones(x.shape)})
    assert (ops["_Layer"] + ops["MatMul"] + ops["BiasAddGrad"] == 0) == is_inside


def test_a_bad_label_in_a_block_names_the_same_node_and_row(both_ways):
    x, labels = tf.placeholder(tf.float32, [None, 64]), tf.placeholder(tf.int32, [None])
    logits = tf.layers.dense(tf.layers.dense(x, 64, tf.nn.relu), 64)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    feeds = {x: np.ones([4096, 64]), labels: np.arange(4096) // 4000 * 64}

    def blamed(session):
        with pytest.raises(tf.errors.InvalidArgumentError, match="4000") as error:
            session.run(losses, feeds)
        return error.value.op

    assert both_ways(blamed) == [losses.op, losses.op]


def test_labels_that_broadcast_are_not_cut_into_rows(both_ways):
    state = np.random.RandomState(0)
    x, labels = tf.placeholder(tf.float32, [None, 2048, 16]), tf.placeholder(tf.float32)
    logits = tf.reduce_mean(tf.tanh(x) * tf.nn.softmax(x), 1)
    loss, _ = tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels)
    feeds = {x: state.randn(16, 2048, 16), labels: state.rand(16)}
    assert_alike(*both_ways(lambda session: session.run([loss], feeds)))


def test_a_chain_too_long_for_one_node_becomes_several():
    x = y = tf.placeholder(tf.float32, [None, 4])
    for _ in range(1200):
        y = tf.nn.softmax(y)
    ops = planned_ops(y, {x: np.ones([2, 4])})
    assert (ops["_RowBlocks"], ops["Softmax"]) == (3, 0)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_convolution_with_its_bias_and_pooling_gives_the_same(both_ways, padding):
    state = np.random.RandomState(0)
    images = tf.placeholder(tf.float32, [None, 20, 20, 3])
    weights = tf.Variable(state.randint(-2, 3, [3, 3, 3, 19]).astype(np.float32))
    bias = tf.Variable(state.randint(-2, 3, 19).astype(np.float32))
    y = tf.nn.relu(tf.nn.conv2d(images, weights, [1] * 4, padding) + bias)
    y = tf.nn.max_pool(y, [1, 3, 3, 1], [1, 2, 2, 1], padding)
    fetches = [y, *tf.gradients(tf.reduce_sum(y * y), [images, weights, bias])]
    feeds = {images: state.randint(-2, 3, [64, 20, 20, 3])}
    assert_alike(*both_ways(lambda session: session.run(fetches, feeds)))


@pytest.mark.parametrize("odd", [1.5, np.nan, np.inf, -np.inf, np.finfo(np.float32).min])
def test_a_max_pool_keeps_every_kind_of_number(odd):
    images = np.random.RandomState(0).randn(16, 8, 8, 19).astype(np.float32)
    images[11, :2, :2] = images[3, 5, 4, 7] = odd
    x = tf.placeholder(tf.float32)
    with tf.Session() as session:
        found = session.run(tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"), {x: images})
    np.testing.assert_array_equal(found, images.reshape(16, 4, 2, 4, 2, 19).max((2, 4)))


def test_a_layer_keeps_nan(both_ways):
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.nn.relu(tf.matmul(x, tf.Variable([[1.0, 0], [0, 1]])) + tf.Variable([0.0, 1]))
    feeds = {x: [[np.nan, 1], [np.inf, -1], [-3, 2]]}
    np.testing.assert_array_equal(*both_ways(lambda session: session.run(y, feeds)))


def test_faults_name_the_same_node(both_ways):
    x, weights, bias, other, incoming = (tf.placeholder(tf.float32) for _ in range(5))
    ids, shape = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [3])
    layer = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, weights), bias))
    joined = tf.concat([tf.nn.softmax(layer), other], 1)
    gathered = tf.gather(tf.reshape(tf.tanh(joined), shape), ids, axis=1)
    fetches = [tf.reduce_sum(gathered, 2), *tf.gradients(gathered, other, incoming)]
    good = {
        x: np.ones([4096, 8]),
        weights: np.ones([8, 64]),
        bias: np.ones(64),
        other: np.ones([4096, 64]),
        ids: [3, 0],
        shape: [4096, 4, 32],
        incoming: np.ones([4096, 2, 32]),
    }
    faults = [
        (x, np.ones(8)),
        (weights, np.ones([7, 64])),
        (bias, np.ones(63)),
        (bias, np.ones([1, 64])),
        (other, np.ones([2048, 64])),
        (ids, [4, 0]),
        (shape, [4096, 4, 31]),
        (incoming, np.ones([4096, 3, 32])),
    ]
    assert_fail_alike(both_ways, fetches, [dict([fault]) for fault in faults], good)


def test_arithmetic_on_shapes_may_call_python_or_be_a_column(both_ways):
    x = tf.placeholder(tf.float32, [None, 4])
    y = tf.nn.softmax(tf.concat([tf.nn.softmax(x), x], 1))
    rows = tf.shape(y)[0]
    called = tf.py_func(lambda n: n + 1, [rows], tf.int32, stateful=False)
    packed = tf.concat([tf.stack([rows, rows]), [2]], 0)
    fetches, feeds = [y, called, packed], {x: np.ones([3, 4])}
    plain, rewritten = both_ways(lambda session: session.run(fetches, feeds))
    assert_alike(plain, rewritten)
    assert (rewritten[1], rewritten[2].tolist()) == (4, [3, 3, 2])


def test_an_empty_batch_gives_the_same(both_ways):
    network = Network(1)
    feeds = {network.x: np.zeros([0, network.length, 32])}
    results = both_ways(lambda session: session.run(network.fetches, feeds))
    for plain, rewritten in zip(*results, strict=True):
        np.testing.assert_array_equal(rewritten, plain)


@pytest.mark.parametrize("taken", [False, True])
def test_a_branch_or_a_loop_beside_the_blocks_keeps_its_own_fate(both_ways, taken):
    network, flag = Network(2), tf.placeholder(tf.bool, [])
    before = network.layer_interaction(network.x)
    branched = tf.cond(flag, lambda: network.layer_attention(before), lambda: before * 2)
    _, looped = tf.while_loop(
        lambda i, _: i < 2, lambda i, x: (i + 1, network.layer_interaction(x)), (0, branched)
    )
    y = network.layer_attention(before) + looped
    fetches, feeds = [y, *tf.gradients(y, network.x)], {**network.feeds, flag: taken}
    assert_alike(*both_ways(lambda session: session.run(fetches, feeds)))
