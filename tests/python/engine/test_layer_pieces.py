"""Products read concatenations, write splits and sum bias gradients, and nothing else changes."""

import random

import numpy as np
import pytest

import shoal.v1 as tf
from support.rewrites import assert_fail_alike, planned_nodes


def separate_ops(fetches, feeds):
    """The ops that make a pass of their own, whether over a whole value or over blocks of it."""
    ops = set()
    for node in planned_nodes(fetches, feeds):
        ops |= (
            {op.decode() for op in node.attr["ops"].list.s}
            if node.op == "_RowBlocks"
            else {node.op}
        )
    return ops


def sliced(y, pieces, axis):
    """Cuts `y` as stock's gradient of a concatenation does."""
    shapes = tf.shape_n(pieces)
    offsets = tf.raw_ops.ConcatOffset(concat_dim=axis, shape=shapes)
    return [tf.slice(y, *box) for box in zip(offsets, shapes, strict=True)]


class PiecedNetwork:
    """Layers between concatenations and splits. Small whole numbers keep every sum exact."""

    def __init__(self, seed):
        self.draw, self.state = random.Random(seed), np.random.RandomState(seed)
        draw = self.draw
        self.batch, self.length = draw.choice([(1, 1), (3, 2), (97, 1), (64, 9), (40, 50)])
        self.is_sized, self.feeds = draw.random() < 0.5, {}
        inputs = [self.input(width) for width in self.widths()]
        pieces = [draw.choice([tf.abs, tf.negative, tf.identity])(x) for x in inputs]
        pieces += draw.sample(pieces, draw.choice([0, 0, 1]))
        for _ in range(2):
            pieces = self.layer(pieces)
        kept = draw.sample(pieces, draw.randint(1, len(pieces)))
        loss = tf.add_n([tf.reduce_sum(tf.sign(y) * y) for y in kept])
        wanted = draw.sample(inputs, draw.randint(1, len(inputs))) + tf.trainable_variables()
        self.fetches = kept + tf.gradients(loss, wanted, gate_gradients=draw.random() < 0.7)

    def widths(self):
        choices = self.draw.choice([[1, 3], [0, 1, 16, 37], [16, 32], [64, 150]])
        return [16, *self.draw.choices(choices, k=self.draw.choice([1, 3]))][
            :: self.draw.choice([1, -1])
        ]

    def numbers(self, *shape):
        return self.state.choice(np.float32([-1, 0, 0, 0, 0, 1]), shape)

    def input(self, width):
        x = tf.placeholder(tf.float32, [self.batch if self.is_sized else None, self.length, width])
        self.feeds[x] = self.numbers(self.batch, self.length, width)
        return x

    def layer(self, pieces):
        draw, widths = self.draw, self.widths()
        k, n = sum(int(x.shape[-1]) for x in pieces), sum(widths)
        if draw.random() < 0.5:
            x = tf.reshape(tf.concat(pieces, draw.choice([2, -1])), [-1, k])
        else:
            rows = tf.shape(pieces[0])[0] * self.length
            x = tf.concat([tf.reshape(x, [rows, int(x.shape[-1])]) for x in pieces], 1)
        for _ in range(draw.choice([1, 2])):
            flipped = draw.random() < 0.3
            weights = tf.Variable(self.numbers(n, k) if flipped else self.numbers(k, n))
            x, k = tf.matmul(x, weights, transpose_b=flipped), n
            if draw.random() < 0.7:
                x = draw.choice([tf.nn.bias_add, tf.add])(x, tf.Variable(self.numbers(n)))
            x = draw.choice([tf.nn.relu, tf.identity])(x)
        y = tf.reshape(x, [-1, self.length, n])
        if len(set(widths)) == 1:
            return tf.split(y, len(widths), 2)
        if draw.random() < 0.5:
            return tf.split(y, widths, draw.choice([2, -1]))
        starts = np.cumsum([0, *widths[:-1]])
        return [tf.slice(y, [0, 0, i], [-1, -1, w]) for i, w in zip(starts, widths, strict=True)]


def assert_same(plain, rewritten):
    for expected, found in zip(plain, rewritten, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("seed", range(150))
def test_random_networks_have_the_same_values_and_gradients(both_ways, seed):
    network = PiecedNetwork(seed)
    assert_same(*both_ways(lambda session: session.run(network.fetches, network.feeds)))


@pytest.mark.parametrize("batch", [64, None])
@pytest.mark.parametrize("add", [tf.nn.bias_add, tf.add])
def test_a_wide_tower_has_no_pass_but_its_products(batch, add):
    inputs = [tf.placeholder(tf.float32, [batch, 5, width]) for width in (100, 200)]
    y = tf.reshape(tf.concat([tf.sin(x) for x in inputs], 2), [-1, 300])
    for _ in range(2):
        y = tf.nn.relu(
            add(tf.matmul(y, tf.Variable(tf.ones([300, 300]))), tf.Variable(tf.ones(300)))
        )
    y = tf.matmul(y, tf.Variable(tf.ones([300, 300])))
    fetches = tf.gradients(y, inputs + tf.trainable_variables(), gate_gradients=True)
    ops = separate_ops(fetches, {x: np.ones([64, *x.shape[1:]]) for x in inputs})
    assert not {"ConcatV2", "SplitV", "BiasAddGrad", "Sum", "ReluGrad"} & ops


@pytest.mark.parametrize("axis", [1, 2])
def test_slices_at_concat_offsets_are_written_in_place(both_ways, axis):
    state = np.random.RandomState(0)
    shapes = [[6, 2, 8], [6, 4, 8]] if axis == 1 else [[6, 2, 8], [6, 2, 16]]
    pieces = [tf.placeholder(tf.float32, [None, *shape[1:]]) for shape in shapes]
    feeds = {x: state.randint(3, size=shape) for x, shape in zip(pieces, shapes, strict=True)}
    joined = tf.concat(pieces, axis)
    y = tf.reshape(joined, [-1, 48 // axis])
    for _ in range(4):
        y = tf.matmul(y, state.randint(2, size=[48 // axis] * 2).astype(np.float32))
    parts = sliced(tf.reshape(y, tf.shape(joined)), pieces, axis)
    assert not {"ConcatV2", "Slice"} & separate_ops(parts, feeds)
    assert_same(*both_ways(lambda session: session.run(parts, feeds)))


def test_pieces_that_are_no_columns_give_the_same(both_ways):
    state = np.random.RandomState(0)
    a, b = (tf.placeholder(tf.float32, [6, length, 16]) for length in (2, 4))
    weights = tf.Variable(state.randint(3, size=[16, 32]).astype(np.float32))
    y = tf.matmul(tf.reshape(tf.concat([a, b], 1), [-1, 16]), weights)
    z = tf.matmul(tf.reshape(a, [-1, 16]), weights)
    fetches = [*tf.split(tf.reshape(y, [6, 6, 32]), [1, 5], 1), tf.slice(z, [0, 4], [3, 8])]
    feeds = {x: state.randint(3, size=x.shape) for x in (a, b)}
    assert_same(*both_ways(lambda session: session.run(fetches, feeds)))


def test_a_concatenation_may_be_both_operands(both_ways):
    x = tf.placeholder(tf.float32, [32, 16])
    joined = tf.concat([x, -x], 1)
    fetches = [tf.matmul(joined, joined), tf.nn.relu(tf.matmul(joined, joined, True))]
    feeds = {x: np.random.RandomState(0).randint(3, size=x.shape)}
    assert_same(*both_ways(lambda session: session.run(fetches, feeds)))


def test_faults_name_the_same_node(both_ways):
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    weights = tf.placeholder(tf.float32, [None, None])
    shape, sizes, box = (tf.placeholder(tf.int32, [2]) for _ in range(3))
    joined = tf.concat([a, b], -1)
    y = tf.matmul(tf.reshape(joined, shape), weights)
    z = tf.matmul(tf.split(y, sizes, 1)[1], tf.ones([32, 32]))
    fetches = [tf.slice(z, [0, 16], box), tf.shape(joined)]
    good = {a: np.ones([8, 16]), b: np.ones([8, 16]), weights: np.ones([32, 48])}
    good |= {shape: [8, 32], sizes: [16, 32], box: [8, 16]}
    faults = [
        (a, np.ones([7, 16])),
        (b, np.ones([8, 2, 8])),
        (shape, [8, 31]),
        (shape, [16, 16]),
        (weights, np.ones([31, 48])),
        (sizes, [16, 33]),
        (sizes, [32, 16]),
        (box, [8, 17]),
    ]
    assert not {"ConcatV2", "SplitV", "Slice"} & separate_ops(fetches, good)
    assert_fail_alike(both_ways, fetches, [dict([fault]) for fault in faults], good)


def test_a_split_behind_an_assertion_or_in_a_branch_waits_for_it(both_ways):
    x, is_wide = tf.placeholder(tf.float32, [4, None]), tf.placeholder(tf.bool, [])
    y, z = (tf.matmul(tf.fill([4, 4], value), x) for value in (1.0, 2.0))
    with tf.control_dependencies([tf.Assert(is_wide, ["too narrow"])]):
        checked = tf.identity(y)
    asserted = tf.split(checked, [4, 4], 1)[0]
    branched = tf.cond(is_wide, lambda: tf.split(z, [4, 4], 1)[0], lambda: tf.zeros([]))
    feeds = {x: np.ones([4, 3]), is_wide: False}

    def run(session):
        with pytest.raises(tf.errors.InvalidArgumentError, match="too narrow"):
            session.run(asserted, feeds)
        return session.run(branched, feeds)

    assert both_ways(run) == [0, 0]


def test_sizes_that_follow_from_the_product_make_no_cycle(both_ways):
    x = tf.placeholder(tf.float32, [4, 4])
    y = tf.matmul(x, x)
    with tf.control_dependencies([y]):
        sizes = tf.constant([1, 3])
    parts = tf.split(y, sizes, 1)
    assert_same(*both_ways(lambda session: session.run(parts, {x: np.eye(4)})))


def test_an_update_still_waits_for_the_gradients_that_read_its_variable(both_ways):
    state = np.random.RandomState(0)
    first, second, weights = (
        tf.Variable(state.randint(-1, 2, shape).astype(np.float32), use_resource=False)
        for shape in ([512, 128], [512, 128], [256, 256])
    )
    y = tf.matmul(tf.concat([first, second], 1), weights)
    train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(tf.abs(y)))

    def step(session):
        session.run(train)
        return session.run([first, second, weights])

    assert_same(*both_ways(step))


@pytest.mark.parametrize("batch", [3, 128])
def test_a_recurrent_cell_gives_the_same(both_ways, batch):
    state = np.random.RandomState(0)
    x = tf.placeholder(tf.float32, [4, batch, 32])
    weights = tf.Variable(state.choice(np.float32([-1, 1] + [0] * 30), [96, 128]))
    bias = tf.Variable(tf.ones(128))

    def step(time, last):
        gates = tf.nn.bias_add(tf.matmul(tf.concat([x[time], last], 1), weights), bias)
        new, keeps = tf.split(gates, 2, 1)
        return time + 1, tf.sign(keeps) * last + tf.nn.relu(new)

    _, last = tf.while_loop(lambda time, _: time < 4, step, [0, tf.zeros([batch, 64])])
    fetches = [last, *tf.gradients(last, [weights, bias], gate_gradients=True)]
    feeds = {x: state.randint(-1, 2, x.shape)}
    assert not {"Split", "SplitV"} & separate_ops(fetches, feeds)
    assert_same(*both_ways(lambda session: session.run(fetches, feeds)))


def test_a_layer_may_be_run_only_for_its_shape(both_ways):
    x = tf.placeholder(tf.float32, [None, 16])
    y = tf.nn.bias_add(tf.matmul(tf.concat([x, -x], 1), tf.ones([32, 8])), tf.ones(8))
    fetches = [tf.group(tf.nn.relu(y)), tf.shape(y)]
    shapes = both_ways(lambda session: session.run(fetches, {x: np.ones([5, 16])})[1].tolist())
    assert shapes == [[5, 8]] * 2


@pytest.mark.parametrize("gate", ["switch", "assertion"])
def test_a_split_that_waits_for_another_product_fails_only_after_it(both_ways, gate):
    x, is_wide = tf.placeholder(tf.float32, [4, None]), tf.placeholder(tf.bool, [])
    if gate == "switch":
        skipped, gated = tf.raw_ops.Switch(data=x, pred=is_wide)
    else:
        with tf.control_dependencies([tf.Assert(is_wide, ["too narrow"])]):
            skipped, gated = None, tf.identity(x)
    y, _ = tf.tuple([tf.matmul(tf.ones([4, 4]), x), tf.matmul(tf.fill([4, 4], 2.0), gated)])
    part = tf.split(y, [4, 4], 1)[0]
    feeds = {x: np.ones([4, 3]), is_wide: False}
    if gate == "switch":
        either = tf.raw_ops.Merge(inputs=[part, skipped]).value_index
        assert both_ways(lambda session: session.run(either, feeds)) == [1, 1]
        return

    def fail(session):
        with pytest.raises(tf.errors.InvalidArgumentError, match="too narrow"):
            session.run(part, feeds)

    both_ways(fail)


def test_pieces_that_do_not_fit_fail_without_waiting_for_their_product(both_ways):
    a, b = (tf.placeholder(tf.float32, [None, 16]) for _ in range(2))
    y = tf.matmul(tf.concat([a, b], 1), tf.FIFOQueue(1, tf.float32, [[32, 8]]).dequeue())
    patience = tf.RunOptions(timeout_in_ms=30_000)

    def fail(session):
        with pytest.raises(tf.errors.InvalidArgumentError, match="concat"):
            session.run(y, {a: np.ones([4, 16]), b: np.ones([5, 16])}, patience)

    both_ways(fail)
