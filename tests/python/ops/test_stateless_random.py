"""The stateless random ops give stock's values."""

import numpy as np
import pytest

import shoal.v1 as tf

SHAPE = np.int32([3, 7])
SEEDS = [np.int64([0, 0]), np.int32([-1, 2]), np.int64([2**40, -5])]
# The counter's lower half is about to carry.
STATE = {"key": np.uint64([0]), "counter": np.uint64([2**64 - 2, 0]), "alg": np.int32(1)}


def check_both(stock, seeded, keyed, **arguments):
    for seed in SEEDS:
        stock.check_op(seeded, shape=SHAPE, seed=seed, **arguments)
    stock.check_op(keyed, shape=SHAPE, **STATE, **arguments)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats(stock, dtype):
    close = {"dtype": dtype, "atol": 8 * np.finfo(dtype).eps}
    check_both(stock, "StatelessRandomUniform", "StatelessRandomUniformV2", dtype=dtype)
    check_both(stock, "StatelessRandomNormal", "StatelessRandomNormalV2", **close)
    check_both(stock, "StatelessTruncatedNormal", "StatelessTruncatedNormalV2", **close)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(stock, dtype):
    bounds = {"minval": dtype(-7), "maxval": dtype(1000)}
    check_both(stock, "StatelessRandomUniformInt", "StatelessRandomUniformIntV2", **bounds)
    names = "StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2"
    check_both(stock, *names, dtype=dtype.__name__)


def test_the_state_of_a_seed(stock):
    for seed in SEEDS:
        stock.check_op("StatelessRandomGetKeyCounter", seed=seed)
        stock.check_op("StatelessRandomGetKeyCounterAlg", seed=seed)
    stock.check_op("StatelessRandomGetAlg")


def test_bad_states_fail_as_in_stock(stock):
    stock.check_op_fails("StatelessRandomUniform", shape=SHAPE, seed=np.int32([1]))
    for change in ({"alg": np.int32(2)}, {"counter": np.uint64([1])}, {"key": np.uint64([])}):
        stock.check_op_fails("StatelessRandomUniformV2", shape=SHAPE, **STATE | change)


def initialize_on(tf, target):
    # These are the initializers of a program that does not disable version 2's behaviour.
    from tensorflow.compat.v2.keras import initializers

    kinds = ["GlorotUniform", "HeNormal", "RandomNormal", "Orthogonal"]
    starts = [getattr(initializers, kind)(seed=5)([400, 256]) for kind in kinds]
    variables = [tf.Variable(start) for start in starts]
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        return session.run(variables)


def test_initializers_of_2_15_run_on_a_shoal_server(stock_2_15):
    server = tf.train.Server.create_local_server()
    try:
        ours = stock_2_15.run(initialize_on, server.target)
    finally:
        server.stop()
    np.testing.assert_allclose(ours, stock_2_15.run(initialize_on, ""), atol=1e-5)
