"""Large variables are read in place by other tasks, and that must never show."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal.v1 as tf

PS, WORKER = "/job:ps/task:0", "/job:worker/task:0"
# Enough to move into shared memory, and to be written to a socket in place.
SIZE = 1_100_003


@pytest.fixture(params=[False, True], ids=["ref", "resource"])
def use_resource(request):
    return request.param


@pytest.mark.parametrize("dtype", [tf.float32, tf.int64])
@pytest.mark.parametrize("home, reader", [(PS, WORKER), (WORKER, PS)])
def test_reads_are_never_torn_by_updates(pair, use_resource, dtype, home, reader):
    *_, session = pair
    with tf.device(home):
        variable = tf.Variable(tf.zeros([SIZE], dtype), use_resource=use_resource)
        add = variable.assign_add(tf.ones([SIZE], dtype)).op
    with tf.device(reader):
        # Each use of a resource variable is a read of its own.
        value = tf.stop_gradient(variable)
        extremes = [tf.reduce_min(value), tf.reduce_max(value)]
    session.run(variable.initializer)

    def work():
        for done in range(40):
            least, most = session.run(extremes)
            assert done <= least == most
            session.run(add)

    with ThreadPoolExecutor(3) as pool:
        for worker in [pool.submit(work) for _ in range(3)]:
            worker.result()
    assert session.run(extremes) == [120, 120]


def test_what_was_read_outlasts_every_kind_of_update(pair, use_resource):
    *_, session = pair
    with tf.device(PS):
        variable = tf.Variable(tf.zeros([SIZE]), use_resource=use_resource)
        updates = [
            variable.assign_add(tf.ones([SIZE])).op,
            variable.assign(-variable).op,
            tf.scatter_add(variable, [SIZE - 1], [5.0]).op,
            variable.assign(tf.fill([SIZE], 7.0)).op,
        ]
    with tf.device(WORKER):
        held = tf.stop_gradient(variable)
        factor = tf.placeholder(tf.float32, [])
        arrived, product = held[0], held * factor
    session.run(variable.initializer)

    for update in updates:
        fetched = [session.run(held) for _ in range(4)][-1]
        before = fetched.copy()
        step = session.partial_run_setup([arrived, product], [factor])
        session.partial_run(step, arrived)
        session.run(update)
        assert (session.run(held) != before).any()
        np.testing.assert_array_equal(session.partial_run(step, product, {factor: 1}), before)
        np.testing.assert_array_equal(fetched, before)
