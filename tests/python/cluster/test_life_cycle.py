"""Tasks in separate processes start in any order, stop, come back and are replaced."""

import json
import select
import socket

import numpy as np
import pytest

import shoal.v1 as tf
from support.waiting import in_background, within

PS = "/job:ps/task:0"


def counter_on(device):
    with tf.device(device):
        counter = tf.Variable(0, name="counter")
        return counter, counter.assign_add(1)


def test_tensors_cross_the_expected_link(pair, link):
    _, _, session = pair
    links = {device.name.split("/")[1]: device.link for device in session.list_devices()}
    assert links == {"job:ps": link, "job:worker": "direct"}
    value = np.arange(3_000_000, dtype=np.float32)
    with tf.device(PS):
        fed = tf.placeholder(tf.float32)
        variable = tf.Variable(fed, validate_shape=False)
        double = variable.assign_add(fed)
    session.run(variable.initializer, {fed: value})
    before = session.run(variable)
    np.testing.assert_array_equal(session.run(double, {fed: value}), 2 * value)
    np.testing.assert_array_equal(before, value)


def test_an_absent_task_is_waited_for(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    session = tasks.session(tasks.here(cluster, "worker").target)
    counter, count = counter_on(PS)
    initialized = in_background(session.run, counter.initializer)
    tasks.serve(cluster, "ps")
    initialized.result(60)
    assert session.run(count) == 1


def test_a_wait_logs_whom_it_is_for_and_why(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    worker = tasks.serve(cluster, "worker")
    with tf.device(PS):
        fetched = in_background(tasks.session(f"grpc://{worker.address}").run, tf.constant(42))
    line = worker.line_with("is waiting for")
    assert f"{PS} ({cluster['ps'][0]})" in line
    assert "Connection refused" in line
    tasks.serve(cluster, "ps")
    assert fetched.result(60) == 42


def test_a_client_may_start_before_its_target_and_that_before_the_ps(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    with tf.device(PS):
        answer = tf.constant(42)
    fetched = in_background(tasks.session(f"grpc://{cluster['worker'][0]}").run, answer)
    tasks.serve(cluster, "worker")
    assert not fetched.done()
    tasks.serve(cluster, "ps")
    assert fetched.result(60) == 42


def test_a_timeout_names_the_absent_task_and_steps_without_it_run(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=2)
    tasks.serve(cluster, "ps")
    session = tasks.session(tasks.here(cluster, "worker").target)
    with tf.device("/job:worker/task:1"):
        absent = tf.constant(1)
    counter, count = counter_on(PS)
    why = r"/job:worker/(replica:0/)?task:1.*Connection refused"
    with within(2), pytest.raises(tf.errors.DeadlineExceededError, match=why):
        session.run(absent, options=tf.RunOptions(timeout_in_ms=500))
    session.run(counter.initializer)
    assert session.run(count) == 1


def test_a_ps_serves_sparse_workers_that_it_does_not_list(tasks, link):
    ps = tasks.serve({"ps": {"5": "localhost:0"}}, "ps", 5)
    counter, count = counter_on("/job:ps/task:5")
    sessions = []
    for task in (3, 70):
        cluster = {"ps": {5: ps.address}, "worker": {task: "localhost:0"}}
        sessions.append(tasks.session(tasks.here(cluster, "worker", task).target))
    sessions[0].run(counter.initializer)
    assert [session.run(count) for session in sessions * 2] == [1, 2, 3, 4]


def test_a_restarted_task_aborts_old_sessions_and_serves_new_ones(tasks, pair):
    cluster, ps, old = pair
    counter, count = counter_on(PS)
    old.run(counter.initializer)
    assert old.run(count) == 1
    ps.kill()
    with pytest.raises(tf.errors.UnavailableError, match=r"/job:ps/(replica:0/)?task:0"):
        old.run(count)
    tasks.serve(cluster, "ps")

    new = tasks.session(old.sess_str)
    with pytest.raises(tf.errors.FailedPreconditionError, match="counter"):
        new.run(count)
    new.run(counter.initializer)
    with pytest.raises(tf.errors.AbortedError, match=r"/job:ps/(replica:0/)?task:0"):
        old.run(count)
    assert new.run(count) == 1


def test_a_replaced_worker_is_served_and_the_ps_keeps_its_state(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    counter, count = counter_on(PS)
    elsewhere = {**cluster, **tasks.free_cluster(worker=1)}
    for number, spec in enumerate([cluster, cluster, elsewhere], start=1):
        worker = tasks.serve(spec, "worker")
        session = tasks.session(f"grpc://{worker.address}")
        if number == 1:
            session.run(counter.initializer)
        assert session.run(count) == number
        worker.kill()


def test_a_ps_reaches_a_task_that_has_moved_since_it_started(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=2)
    tasks.serve(cluster, "ps")
    moved = {**cluster, "worker": cluster["worker"][:1] + tasks.free_cluster(worker=1)["worker"]}
    tasks.serve(moved, "worker", 1)
    counter, count = counter_on(PS)
    with tf.device("/job:worker/task:1"):
        double = 2 * count
    session = tasks.session(tasks.here(moved, "worker").target)
    session.run(counter.initializer)
    assert session.run(double) == 2


def test_proxy_variables_are_ignored(tasks, link, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy", "grpc_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        cluster = tasks.free_cluster(ps=1, worker=1)
        tasks.serve(cluster, "ps")
        worker = tasks.serve(cluster, "worker")
        with tf.device(PS):
            assert tasks.session(f"grpc://{worker.address}").run(tf.constant(42)) == 42
        assert select.select([proxy], [], [], 0)[0] == []


def test_stop_fails_other_processes_steps_ends_join_and_frees_the_port(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    worker = tasks.serve(cluster, "worker")
    ps = tasks.here(cluster, "ps")
    session = tasks.session(f"grpc://{worker.address}")
    with tf.device(PS):
        queue = tf.FIFOQueue(1, tf.int32)
    assert session.run(queue.size()) == 0
    blocked = in_background(session.run, queue.dequeue())
    joined = in_background(ps.join)
    ps.stop()
    joined.result(60)
    with pytest.raises(tf.errors.UnavailableError, match=r"/job:ps/(replica:0/)?task:0"):
        blocked.result(60)
    tasks.serve(cluster, "ps")
    assert tasks.session(session.sess_str).run(queue.size()) == 0


def test_children_forked_before_and_after_first_use_are_tasks_of_their_own(tasks, link):
    program = tasks.program(
        """
import multiprocessing, os
cluster = args[0]

def add_one(task):
    server = tf.train.Server(cluster, "worker", task)
    with tf.Session(server.target) as session:
        session.run(count)

def in_child(task):
    child = multiprocessing.get_context("fork").Process(target=add_one, args=(task,), daemon=True)
    child.start()
    return child

def serve_ps():
    tf.train.Server(cluster, "ps", 0).join()

with tf.device("/job:ps"):
    counter = tf.Variable(0)
    count = counter.assign_add(1)
multiprocessing.get_context("fork").Process(target=serve_ps, daemon=True).start()
session = tf.Session(tf.train.Server(cluster, "worker", 0).target)
session.run(counter.initializer)
for child in [in_child(1), in_child(2)]:
    child.join(30)
print("count", session.run(count))
""",
        tasks.free_cluster(ps=1, worker=3),
    )
    assert program.status() == 0, program.output
    assert "count 3" in program.output


def test_three_processes_meet_at_a_named_queue_without_a_device(tasks, link):
    cluster = tasks.free_cluster(worker=3)
    source = """
cluster, task = args
server = tf.train.Server(cluster, "worker", task)
queue = tf.FIFOQueue(3, tf.int32, shapes=[[]], shared_name="meeting")
session = tf.Session(server.target)
session.run(queue.enqueue(task))
if task == 2:
    print("met", sorted(session.run(queue.dequeue_many(3)).tolist()))
server.join()
"""
    last, *_ = [tasks.program(source, cluster, task) for task in (2, 1, 0)]
    assert json.loads(last.line_with("met [").removeprefix("met")) == [0, 1, 2]
