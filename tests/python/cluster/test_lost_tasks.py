"""Tasks and clients that die or freeze, and slow ones that must not be taken for dead."""

import os
import signal
import time

import pytest

import shoal.v1 as tf
from support.usage import descriptors, megabytes
from support.waiting import eventually, in_background, wait_until, within

PS = "/job:ps/task:0"
SILENT = f"{PS}.* silent for"

# Finds a master: the worker of the cluster, or a task of its own that the cluster does not list.
CLIENT = """
import threading, time
cluster, is_task = args
own = is_task and tf.train.Server({"ps": cluster["ps"], "own": ["localhost:0"]}, "own", 0)
target = own.target if own else "grpc://" + cluster["worker"][0]
"""


def blocked_on_ps(session):
    with tf.device(PS):
        queue = tf.FIFOQueue(1, tf.int32)
    assert session.run(queue.size()) == 0
    return in_background(session.run, queue.dequeue())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_task_that_ends_fails_the_steps_that_wait_on_it(pair, number):
    _, ps, session = pair
    blocked = blocked_on_ps(session)
    with within(1), pytest.raises(tf.errors.UnavailableError, match=PS):
        ps.popen.send_signal(number)
        blocked.result(60)
    with tf.device("/job:worker"):
        assert session.run(tf.constant(1)) == 1
    with within(1):
        session.close()


@pytest.mark.parametrize("victim", [("ps", 0), ("worker", 0), ("worker", 1)])
def test_a_client_hears_which_of_three_tasks_was_killed(tasks, link, victim):
    cluster = tasks.free_cluster(ps=1, worker=2)
    servers = {
        name: tasks.serve(cluster, *name) for name in [("ps", 0), ("worker", 0), ("worker", 1)]
    }
    with tf.device(PS):
        queue = tf.FIFOQueue(2, tf.int32, shapes=[[]])
    with tf.device("/job:worker/task:1"):
        total = tf.reduce_sum(queue.dequeue_many(2))
    session = tasks.session(f"grpc://{cluster['worker'][0]}")
    session.run(queue.enqueue(1))
    blocked = in_background(session.run, total)
    wait_until(session, queue.size(), 0)
    name = "lost /job:{}/task:{}".format(*victim)
    with within(1), pytest.raises(tf.errors.UnavailableError, match=name):
        servers[victim].kill()
        blocked.result(60)
    with within(1):
        session.close()


def test_a_frozen_task_is_given_up_within_15_seconds_on_either_link(tasks):
    steps, servers = [], []
    for transport in ("shm", "tcp"):
        cluster = tasks.free_cluster(ps=1, worker=1)
        servers.append(tasks.serve(cluster, "ps", SHOAL_TRANSPORT=transport))
        steps.append(blocked_on_ps(tasks.session(tasks.here(cluster, "worker").target)))
    for ps in servers:
        ps.freeze()
    with within(15):
        for step in steps:
            with pytest.raises(tf.errors.UnavailableError, match=f"{SILENT} nearly 15 s"):
                step.result(60)


def test_the_limit_on_silence_is_adjustable_and_a_thawed_task_serves_again(
    tasks, link, monkeypatch
):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "1")
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    old = tasks.session(tasks.here(cluster, "worker").target)
    with tf.device(PS):
        kept = tf.Variable(7)
    old.run(kept.initializer)
    blocked = blocked_on_ps(old)
    ps.freeze()
    with within(2), pytest.raises(tf.errors.UnavailableError, match=f"{SILENT} nearly 1 s"):
        blocked.result(60)

    # Attempts to connect pile up at the frozen task, and all but the last are given up.
    waiting = in_background(tasks.session(old.sess_str).run, kept)
    time.sleep(2.3)
    ps.thaw()
    assert waiting.result(60) == 7
    with pytest.raises(tf.errors.AbortedError, match=PS):
        old.run(kept)


@pytest.mark.parametrize("frozen", ["ps", "worker"])
def test_a_frozen_task_holds_up_neither_a_timeout_nor_close(tasks, link, frozen):
    cluster = tasks.free_cluster(ps=1, worker=1)
    servers = {job: tasks.serve(cluster, job) for job in cluster}
    session = tasks.session(f"grpc://{cluster['worker'][0]}")
    with tf.device(PS):
        answer = tf.constant(42)
    assert session.run(answer) == 42
    blocked = blocked_on_ps(session)
    servers[frozen].freeze()
    with within(2), pytest.raises(tf.errors.DeadlineExceededError, match=f"/job:{frozen}/task:0"):
        session.run(answer, options=tf.RunOptions(timeout_in_ms=100))
    with within(2), pytest.raises(tf.errors.CancelledError, match="closed"):
        session.close()
        blocked.result(60)


def test_close_ends_a_wait_for_a_master_that_does_not_answer(tasks, link):
    worker = tasks.serve(tasks.free_cluster(worker=1), "worker")
    worker.freeze()
    session = tasks.session(f"grpc://{worker.address}")
    connecting = in_background(session.run, tf.constant(1))
    with within(2), pytest.raises(tf.errors.CancelledError, match="closed"):
        session.close()
        connecting.result(60)


def test_a_long_kernel_on_a_busy_machine_is_not_taken_for_death(tasks, link, monkeypatch):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "1")
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    rivals = [tasks.command("sh", "-c", "while :; do :; done") for _ in range(3)]
    core = {max(os.sched_getaffinity(0))}
    for process in [ps, *rivals]:
        for thread in os.listdir(f"/proc/{process.popen.pid}/task"):
            os.sched_setaffinity(int(thread), core)
    session = tasks.session(tasks.here(cluster, "worker").target)
    with tf.device(PS):
        side = tf.placeholder(tf.int32, [])
        ones = tf.ones([side, side], tf.int32)
        corner = tf.matmul(ones, ones)[0, 0]
    for size in (int(600 * 1.3**i) for i in range(12)):
        start = time.monotonic()
        assert session.run(corner, {side: size}) == size
        if time.monotonic() - start > 1.5:
            return
    pytest.fail("no kernel outlasted the limit on silence")


def test_a_held_gil_is_not_taken_for_death(tasks, link, monkeypatch):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "1")
    cluster = tasks.free_cluster(ps=1, worker=1)
    session = tasks.session(tasks.here(cluster, "worker").target)
    with tf.device(PS):
        gate = tf.FIFOQueue(1, tf.int32, shared_name="gate")
        size = gate.size()
    ps = tasks.program(
        """
import ctypes
server = tf.train.Server(args[0], "ps", 0)
with tf.device("/job:ps"):
    tf.Session(server.target).run(tf.FIFOQueue(1, tf.int32, shared_name="gate").dequeue())
print("holding")
ctypes.PyDLL(None).pause()
""",
        cluster,
    )
    session.run(gate.enqueue(0))
    ps.line_with("holding")
    blocked = in_background(session.run, gate.dequeue())
    time.sleep(2)
    assert session.run(size) == 0
    session.run(gate.enqueue(7))
    assert blocked.result(60) == 7


def test_dead_clients_leave_their_shared_variables_and_nothing_else(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    servers = [tasks.serve(cluster, job).popen.pid for job in cluster]
    session = tasks.session(f"grpc://{cluster['worker'][0]}")
    with tf.device(PS):
        counter = tf.Variable(0, name="counter")
    session.run(counter.initializer)

    def memory():
        return sum(megabytes(pid) + megabytes(pid, "RssShmem") for pid in servers)

    idle_memory, idle_descriptors = memory(), [descriptors(pid) for pid in servers]
    source = """
with tf.device("/job:ps"):
    counter = tf.Variable(0, name="counter")
    private, empty = tf.FIFOQueue(1, tf.float32), tf.FIFOQueue(1, tf.float32)
    fed = tf.placeholder(tf.float32)
session = tf.Session(target)
block = session.run(tf.ones([2**23]))
session.run(private.enqueue(fed), {fed: block})
with tf.device("/job:ps"):
    session.run([counter.assign_add(tf.size(fed) // 2**23), fed + empty.dequeue()], {fed: block})
"""
    clients = [tasks.program(CLIENT + source, cluster, is_task) for is_task in (False, True)]
    wait_until(session, counter, 2)
    assert memory() > idle_memory + 4 * 32
    for client in clients:
        client.kill()
    eventually(lambda: [descriptors(pid) for pid in servers] == idle_descriptors, 5)
    eventually(lambda: memory() < idle_memory + 16, 12)
    assert session.run(counter) == 2


@pytest.mark.parametrize("is_task", [False, True])
def test_a_dead_clients_dequeues_take_nothing(tasks, link, is_task):
    cluster = tasks.free_cluster(ps=1, worker=1)
    for job in cluster:
        tasks.serve(cluster, job)
    session = tasks.session(f"grpc://{cluster['ps'][0]}")
    with tf.device(PS):
        work = tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="work")
        gate = tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="gate")
    # The batch is first in line and neither the oldest step nor the newest. The others must not be
    # given what it puts back.
    source = """
with tf.device("/job:ps"):
    work = tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="work")
    gate = tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="gate")
    with tf.control_dependencies([gate.dequeue_many(2)]):
        single = work.dequeue()
    batch = work.dequeue_many(5)
session = tf.Session(target)
session.run(work.size())
for step in (single, batch, single):
    threading.Thread(target=session.run, args=(step,)).start()
    time.sleep(0.1)
"""
    session.run(work.enqueue_many([[1, 2, 3]]))
    client = tasks.program(CLIENT + source, cluster, is_task)
    wait_until(session, work.size(), 0)
    session.run(gate.enqueue_many([[0] * 4]))
    wait_until(session, gate.size(), 0)
    client.kill()
    wait_until(session, work.size(), 3)
    session.run(work.enqueue(4))
    assert session.run(work.dequeue_many(4)).tolist() == [1, 2, 3, 4]
