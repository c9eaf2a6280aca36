"""A plan's large tensors share one block, and a step may still do anything with them."""

import concurrent.futures
import os
import resource

import numpy as np
import pytest

import shoal.v1 as tf


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer holds freed memory back")
def test_a_steady_step_takes_no_fresh_memory():
    x = tf.Variable(tf.ones([160_000, 64]))
    weights = tf.Variable(tf.ones([64, 64]) / 64)
    hidden = tf.tanh(tf.matmul(tf.nn.relu(tf.matmul(x, weights)), weights))
    train = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_mean(tf.square(hidden)))

    def page_faults(session):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        session.run(train)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        faults = [page_faults(session) for _ in range(12)]
    # One of its tensors of 40 MB would take 20 faults, even on huge pages.
    assert min(faults[2:]) < 20, faults


def sines(x, depth=4):
    """Large values of several sizes, each of which is needed for a while."""
    for _ in range(depth):
        wide = tf.cumsum(tf.concat([tf.sin(x), x], 1), 1)
        x = x + tf.reverse(wide, [1])[:, ::2] / 64
    return x


def test_steps_of_changing_sizes_on_several_threads_keep_their_results():
    x = tf.placeholder(tf.float32, [None, 64])
    y = sines(x)
    state = np.random.RandomState(0)
    batches = [state.randn(rows, 64) for rows in (2048, 2100, 4096, 1500)]
    expected = []
    for batch in batches:
        with tf.Session() as session:
            expected.append(session.run(y, {x: batch}))
    order = state.randint(len(batches), size=60)
    with tf.Session() as session, concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda i: session.run(y, {x: batches[i]}), order))
    for i, result in zip(order, results, strict=True):
        np.testing.assert_array_equal(result, expected[i])


@pytest.mark.parametrize("keeper", ["fetch", "variable", "queue"])
def test_a_value_that_only_a_late_step_keeps_is_not_overwritten(keeper):
    seed, keeps = tf.placeholder(tf.float32, []), tf.placeholder(tf.bool, [])
    middle = sines(tf.fill([2048, 64], seed))
    total = tf.reduce_sum(sines(middle))
    variable = tf.Variable(tf.zeros([2048, 64]), use_resource=True)
    queue = tf.FIFOQueue(1, tf.float32)

    def keep():
        if keeper == "fetch":
            return middle
        kept = variable.assign(middle) if keeper == "variable" else queue.enqueue(middle)
        with tf.control_dependencies([kept]):
            return tf.identity(seed)

    chosen = tf.cond(keeps, keep, lambda: seed)
    with tf.Session() as session:
        session.run(variable.initializer)
        results = [session.run([chosen, total], {seed: i, keeps: i == 6}) for i in range(12)]
        if keeper == "fetch":
            found = results[6][0]
        else:
            found = session.run(variable if keeper == "variable" else queue.dequeue())
        np.testing.assert_array_equal(found, session.run(middle, {seed: 6}))
