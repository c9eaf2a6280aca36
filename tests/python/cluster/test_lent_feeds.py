"""Whatever ends a call, its step never sees what the caller writes to a fed array afterwards."""

import signal
import sys
import threading

import numpy as np
import pytest

import shoal.v1 as tf
from support.waiting import eventually

ELEMENTS = 8 << 20


def give_up_by_timeout(session, step, feeds):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(step, feeds, tf.RunOptions(timeout_in_ms=200))


def give_up_by_interrupt(session, step, feeds):
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(step, feeds)


@pytest.mark.parametrize("give_up", [give_up_by_timeout, give_up_by_interrupt])
@pytest.mark.parametrize("master", ["ps", "worker"])
def test_a_stalled_ps_gets_what_was_fed_or_nothing(tasks, link, master, give_up):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    tasks.here(cluster, "worker")
    batch = np.zeros(ELEMENTS, np.float32)
    fed = tf.placeholder(tf.float32, batch.shape)
    with tf.device("/job:ps/task:0"):
        variable = tf.Variable(tf.zeros(batch.shape))
    assign = variable.assign(fed).op
    with tf.Session(f"grpc://{cluster[master][0]}") as session:
        session.run(assign, {fed: batch})
        batch[:] = 1
        ps.freeze()
        give_up(session, assign, {fed: batch})
        batch[:] = -7
        ps.thaw()
        for _ in range(5):
            assert np.unique(session.run(variable)).tolist() in ([0], [1])


@pytest.mark.parametrize("give_up", [give_up_by_timeout, give_up_by_interrupt])
def test_a_blocked_step_lets_go_of_the_array(give_up):
    batch = np.ones(ELEMENTS, np.float32)
    fed, queue = tf.placeholder(tf.float32), tf.FIFOQueue(1, tf.float32)
    with tf.Session() as session:
        give_up(session, fed * queue.dequeue(), {fed: batch})
        eventually(lambda: session.run(queue.size()) == 0 and sys.getrefcount(batch) == 2)


def test_a_step_that_fails_or_waits_for_an_absent_task_returns(tasks):
    cluster = tasks.free_cluster(ps=1, worker=1)
    batch, fed = np.ones([1024, 1024], np.float32), tf.placeholder(tf.float32)
    with tf.device("/job:ps/task:0"):
        absent = fed + 1
    with tf.Session(tasks.here(cluster, "worker").target) as session:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run([tf.matmul(fed, fed), tf.reshape(fed, [3])], {fed: batch})
        give_up_by_interrupt(session, absent, {fed: batch})
