"""Fusing elementwise nodes changes no bit of a result, no error and no order of events."""

import ml_dtypes
import numpy as np
import pytest

import shoal.v1 as tf
from support.samples import sample

UNARY = [tf.negative, tf.abs, tf.square, tf.tanh, tf.sigmoid, tf.nn.relu, tf.round, tf.sin]
BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.div_no_nan, tf.squared_difference]


def _random_graph(random, dtype, shapes):
    """Some outputs, and the feeds that they need."""
    feeds = {tf.placeholder(dtype): sample(shape, dtype, seed=i) for i, shape in enumerate(shapes)}
    values = [*feeds, tf.constant(0.3, dtype)]

    def pick():
        return values[-1 - min(random.geometric(0.4) - 1, len(values) - 1)]

    makers = [
        lambda: random.choice(UNARY)(pick()),
        lambda: random.choice(BINARY)(pick(), pick()),
        lambda: random.choice(BINARY)(pick(), values[random.randint(len(feeds))]),
        lambda: pick() * 1.1 + 0.7,
        lambda: tf.where_v2(pick() > pick(), pick(), pick()),
        lambda: tf.cast(tf.cast(pick(), random.choice([tf.int32, tf.float64, tf.bool])), dtype),
        lambda: pick() - tf.fill(np.int32(shapes[0]), tf.constant(0.2, dtype) * 3),
    ]
    for _ in range(random.randint(2, 30)):
        values.append(random.choice(makers)())
    return [values[-1], values[random.randint(len(values))]], feeds


def _bits(arrays):
    return [(x.dtype, x.shape, np.where(x != x, x.dtype.type(np.nan), x).tobytes()) for x in arrays]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        [[], []],
        [[1], [1]],
        [[2], []],
        [[0, 3], []],
        [[3, 1111]] * 3,
        [[70_001], []],
        [[5, 7], [7], [5, 1]],
        [[1500, 13], [13], [1500, 1]],
        [[3, 1, 2500], [4, 1], [1, 1]],
        [[2, 1], [1, 9000], [9000]],
    ],
    ids=str,
)
def test_random_chains_give_the_same_bits(both_ways, dtype, shapes):
    random = np.random.RandomState(len(str(shapes)) + np.dtype(dtype).itemsize)
    graphs = [_random_graph(random, dtype, shapes) for _ in range(6)]
    plain, fused = both_ways(lambda session: [_bits(session.run(*graph)) for graph in graphs])
    assert plain == fused


def test_short_chains_over_arrays_too_large_for_the_cache():
    x, row = np.arange(4099 * 1031, dtype=np.float32).reshape(4099, 1031), sample([1031])
    chains = [lambda x: (x + x) * 3, lambda x: -((x * 2 + row) * x - 1) + 5]
    fed = tf.placeholder(tf.float32)
    with tf.Session() as session:
        for chain in chains:
            assert np.array_equal(session.run(chain(fed), {fed: x}), chain(x))


def test_a_long_chain_with_many_live_values(both_ways):
    x = tf.placeholder(tf.float32)
    terms = [tf.sin(x * (i + 1.0)) for i in range(40)]
    total = x
    for term in terms + terms[::-1] + [x] * 200:
        total = total * 0.5 + term
    plain, fused = both_ways(lambda session: _bits([session.run(total, {x: sample([30_000])})]))
    assert plain == fused


@pytest.mark.parametrize("shape", [[], [70_001], [9000, 3]], ids=str)
def test_integer_operands_that_can_fail(both_ways, shape):
    x, y = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    variable = tf.Variable(np.zeros(shape, np.int32))
    quotient, power = tf.floordiv(x + 1, y, name="quotient"), tf.pow(x * 2, y - 1, name="power")
    fetches = [-quotient, power + x % y, variable.assign_add(tf.mod(x, y * 3, name="rest"))]
    feeds = {x: sample(shape, np.int32), y: sample(shape[-1:], np.int32, 1, 5, seed=1)}
    plain, fused = both_ways(lambda session: [x.tolist() for x in session.run(fetches, feeds)])
    assert plain == fused

    feeds[y].flat[-1] = 0
    for fetch, name in zip(
        [-quotient, power + 1, fetches[2]], ["quotient", "power", "rest"], strict=True
    ):

        def fail(session, fetch=fetch):
            return _failure(fetch, feeds)(session), session.run(variable).any()

        assert both_ways(fail) == [((tf.errors.InvalidArgumentError, name), False)] * 2


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("shape", [[], [2], [0], [300, 301]], ids=str)
def test_updates(both_ways, shape, use_resource):
    variable = tf.Variable(sample(shape), use_resource=use_resource)
    row = tf.constant(sample(shape[-1:], seed=1))
    steps = [
        variable.assign_add(tf.fill(np.int32(shape), 0.1)),
        variable.assign_sub(tf.tanh(variable) * 0.3 + variable * 0.1),
        variable.assign_add(tf.square(variable) * row),
    ]

    def run(session):
        # A value that was fetched earlier must not change with the variable.
        return _bits([session.run(fetch) for step in steps for fetch in (variable, step)])

    plain, fused = both_ways(run)
    assert plain == fused


def test_a_fused_fill_is_never_allocated(both_ways):
    # There is no room for either tensor, so the error shows which was asked for first.
    huge = tf.fill([2**25, 2**25], 1.0, name="huge")
    plain, fused = both_ways(_failure(tf.greater(huge, 0, name="positive")))
    assert plain == (tf.errors.ResourceExhaustedError, "huge")
    assert fused == (tf.errors.ResourceExhaustedError, "positive")


def _failure(fetch, feeds=None):
    def run(session):
        with pytest.raises(tf.errors.OpError) as raised:
            session.run(fetch, feeds)
        return type(raised.value), raised.value.op.name

    return run


def test_an_error_names_the_original_node(both_ways):
    x, y, dims = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.placeholder(tf.int32)
    variable, unset = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0], collections=[])
    feeds = {x: [1, 2], y: [1, 2, 3], dims: [-1]}
    for fetch in [
        tf.exp(tf.add(x * 2, y, name="sum")) + 1,
        -tf.raw_ops.ReluGrad(gradients=x + 1, features=1.0, name="unbroadcast"),
        -tf.raw_ops.Select(condition=x > 0, x=1.0, y=x, name="select"),
        tf.fill(dims, 1.0, name="negative") + x,
        tf.fill([2], x, name="vector") + x,
        tf.assign_add(variable, y * 2, name="long"),
        tf.assign_add(
            variable, tf.reduce_sum(y) * 2 + tf.placeholder_with_default(0.0, None), name="scalar"
        ),
        tf.assign_add(unset, x * 2, name="unset"),
        tf.cast(tf.floordiv(tf.cast(x, tf.int32), 0, name="zero"), tf.float32) + 1,
    ]:
        plain, fused = both_ways(_failure(fetch, feeds))
        assert plain == fused


def test_reads_stay_between_the_updates_around_them(both_ways):
    variable = tf.Variable([1.0] * 5)
    read = tf.identity(variable)
    early = read * 10
    with tf.control_dependencies([early]):
        first = variable.assign_add(tf.ones([5]) * 2)
    with tf.control_dependencies([first]):
        middle = read * 100
    total = early + middle + 0.5
    with tf.control_dependencies([total]):
        second = variable.assign_add(tf.ones([5]) * 4)
    for found in both_ways(lambda session: session.run([total, second])):
        np.testing.assert_array_equal(found, [[310.5] * 5, [7] * 5])


def test_branches_and_loops(both_ways):
    variable, taken = tf.Variable(1.0), tf.placeholder(tf.bool, [])
    chosen = tf.cond(
        taken, lambda: variable.assign_add(tf.constant(2.0) * 3 + 1) * 2, lambda: -variable * 5
    )
    _, total = tf.while_loop(
        lambda i, _: i * 2 < 20, lambda i, t: (i + 1, t * 0.5 + tf.cast(i, tf.float32)), [0, 0.0]
    )

    def run(session):
        return [session.run([chosen, total], {taken: value}) for value in (False, True, False)]

    plain, fused = both_ways(run)
    assert plain == fused
    assert [values[0] for values in fused] == [-5, 16, -40]


def test_a_fused_node_runs_on_another_task():
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=1)
    x = tf.placeholder(tf.float32)
    with tf.device("/job:ps"):
        there = x * 2 + 1
    with tf.device("/job:worker"):
        here = tf.square(there) - 4
    with tf.Session(worker.target) as session:
        assert session.run(here, {x: [1, 2]}).tolist() == [5, 21]
