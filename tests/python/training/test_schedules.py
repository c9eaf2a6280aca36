"""Decaying rates, moving averages and clipping."""

import pytest


def decays(tf):
    step = tf.placeholder(tf.int64, [])
    train = tf.train
    rates = [
        train.polynomial_decay(0.5, step, 10),
        train.polynomial_decay(0.5, step, 10, 0.1, 2.0, cycle=True),
        train.cosine_decay(0.5, step, 20, 0.1),
        train.cosine_decay_restarts(0.5, step, 6, m_mul=0.5, alpha=0.1),
        train.cosine_decay_restarts(0.5, step, 6, t_mul=1.0),
        train.piecewise_constant(step, [3, 10], [1.0, 0.5, tf.constant(0.1)]),
        train.exponential_decay(tf.constant(0.5, tf.float64), step, 10, 0.5),
    ]
    for decay in (train.exponential_decay, train.natural_exp_decay, train.inverse_time_decay):
        rates += [decay(0.5, step, 10, 0.7, staircase) for staircase in (False, True)]
    with tf.Session() as session:
        return [session.run(rates, {step: n}) for n in (0, 1, 3, 4, 9, 10, 11, 20, 35, 100)]


def test_decays_match_stock(stock):
    stock.check(decays, rtol=1e-5, atol=1e-7)


def averages(tf, resource):
    step = tf.Variable(0, name="step", trainable=False)
    weight = tf.Variable([1.0, 2.0], name="weight", use_resource=resource)
    signal = tf.placeholder(tf.float32, [], name="signal")
    kinds = [
        tf.train.ExponentialMovingAverage(0.9),
        tf.train.ExponentialMovingAverage(0.9, step, name="Early"),
        tf.train.ExponentialMovingAverage(0.9, zero_debias=True, name="Debiased"),
    ]
    names = [kinds[0].average_name(weight)]
    updates = [kind.apply([weight, signal]) for kind in kinds]
    names += sorted(kinds[0].variables_to_restore())
    assert kinds[0].average(step) is None and tf.moving_average_variables() == [weight] * 3
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for n in range(5):
            session.run([weight.assign_add([1.0, -3.0]), step.assign_add(1)])
            session.run(updates, {signal: n * n})
        return names, session.run({v.op.name: v for v in tf.global_variables()})


@pytest.mark.parametrize("resource", [False, True])
def test_moving_averages_match_stock(stock, resource):
    stock.check(averages, resource, rtol=1e-5)


def clips(tf):
    x = tf.constant([[3.0, -4.0], [0.0, 0.0], [0.1, 0.2]])
    rows = tf.IndexedSlices(x, tf.constant([4, 0, 2]), tf.constant([5, 2]))
    results = [
        tf.clip_by_value(x, -1, 0.15),
        tf.clip_by_value([1, 5, 9], [2, 2, 2], 6),
        tf.clip_by_norm(x, 2),
        tf.clip_by_norm(x, 2.0, [1]),
        tf.clip_by_norm(rows, 1.0).values,
        tf.gradients(tf.clip_by_norm(x, 2.0, [1]), x),
        tf.global_norm([x, None, rows]),
    ]
    for limit, norm in ((1.0, None), (100.0, None), (1.0, tf.constant(4.0)), (1.0, x[0, 0] / 0)):
        (dense, none, sparse), found = tf.clip_by_global_norm([x, None, rows], limit, norm)
        assert none is None
        results += [dense, sparse.values, sparse.indices, tf.convert_to_tensor(found)]
    results += tf.clip_by_global_norm([tf.zeros([2])], 1.0)
    with tf.Session() as session:
        return session.run(results)


def test_clipping_matches_stock(stock):
    stock.check(clips, rtol=1e-5, atol=1e-7)
