"""Seeing a running cluster with `shoal status`, the log of a stalled step, and stopping tasks."""

import json
import signal
import socket
import subprocess

import numpy as np
import pytest

import shoal.v1 as tf
from support.waiting import eventually, start

PS, WORKER = "/job:ps/task:0", "/job:worker/task:0"

JOINING_PS = """
server = tf.train.Server(args[0], job_name="ps", task_index=0)
import threading
threading.Timer(0.2, print, ["serving", server.target]).start()
server.join()
print("joined")
"""


def shoal(*words, status=0):
    done = subprocess.run(["shoal", *map(str, words)], capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def report(address, *flags, status=0):
    rows = json.loads(shoal("status", address, "--json", *flags, status=status))
    return {row["task"]: row for row in rows}


def assert_is_free(address):
    host, port = address.split(":")
    socket.create_server((host, int(port))).close()


def test_status_shows_what_each_task_holds(pair, link):
    cluster, ps, session = pair
    fed = tf.placeholder(tf.float32, [1000, 250])
    with tf.device(PS):
        variables = [tf.Variable(fed), tf.Variable([1, 2], use_resource=True)]
        tf.Variable(0.0, name="never_set")
        shared = tf.FIFOQueue(5, tf.int32, shared_name="[red]jobs")
        private = tf.FIFOQueue(-1, tf.int32)
    session.run(tf.variables_initializer(variables), {fed: np.ones([1000, 250])})
    session.run([shared.enqueue_many([[1, 2, 3]]), private.close()])

    rows = report(f"grpc://{ps.address}")
    assert list(rows) == [PS, WORKER]
    assert [row["address"] for row in rows.values()] == cluster["ps"] + cluster["worker"]
    for row in rows.values():
        assert (row["health"], row["link"], row["sessions"]) == ("ok", link, 1)
        assert (row["running_steps"], row["blocked_steps"]) == (0, [])
    assert (rows[PS]["variables"], rows[PS]["variable_bytes"]) == (2, 1_000_008)
    assert rows[WORKER]["variable_bytes"] == 0
    assert [(q["size"], q["capacity"], q["closed"]) for q in rows[PS]["queues"]] == [
        (3, 5, False),
        (0, None, True),
    ]
    assert 1_000_000 < rows[PS]["bytes_received"] < 1_100_000
    assert 1_000_000 < rows[WORKER]["bytes_sent"] < 1_100_000
    assert rows[PS]["bytes_sent"] < 100_000
    assert 1_000_000 < rows[PS]["memory_bytes"] < rows[PS]["memory_limit"]

    table = shoal("status", ps.address)
    assert "976.6 KiB" in table
    assert f"{PS}: queue '[red]jobs' holds 3 of 5\n" in table
    session.close()
    eventually(lambda: report(ps.address)[PS]["sessions"] == 0)


def test_status_shows_other_kinds_of_resource(pair):
    _, ps, session = pair
    with tf.device(PS):
        sums = [tf.ConditionalAccumulator(tf.float32, shared_name=f"sum{n}") for n in range(7)]
    session.run([each.apply_grad(np.ones(n + 1, np.float32)) for n, each in enumerate(sums)])
    listed = report(ps.address)[PS]["resources"]
    assert len(listed) == 7
    assert {"kind": "accumulator", "name": "sum6", "bytes": 28, "gradients": 1, "step": 0} in listed
    table = shoal("status", ps.address)
    assert f"{PS}: accumulator 'sum6' holds 28 B, gradients: 1, step: 0\n" in table
    assert f"{PS}: --json lists 2 more resources\n" in table


def test_status_shows_tables(pair):
    _, ps, session = pair
    with tf.device(PS):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.0] * 8, name="ids")
    session.run(table.insert(np.arange(1000), np.ones([1000, 8], np.float32)))
    (listed,) = report(ps.address)[PS]["resources"]
    assert (listed["kind"], listed["name"], listed["size"]) == ("table", "ids", 1000)
    assert 40_000 < listed["bytes"] < 100_000


def test_status_shows_that_retries_of_a_first_step_send_its_plan_once(tasks, pair):
    _, ps, session = pair
    index = tf.placeholder(tf.int32, [])
    with tf.device(PS):
        session.run(tf.no_op())
        picked = tf.gather(np.arange(2**18, dtype=np.int32), index)
    ps.freeze()
    for _ in range(20):
        with pytest.raises(tf.errors.DeadlineExceededError, match=f"waiting for {PS}"):
            session.run(picked, {index: 0}, tf.RunOptions(timeout_in_ms=5))
    joined = [start(session, picked, {index: value}) for value in range(3)]
    ps.thaw()
    assert [step.result(60) for step in joined] == [0, 1, 2]
    assert 2**20 < report(ps.address)[PS]["bytes_received"] < 2 * 2**20


def test_status_shows_what_each_blocked_step_waits_for(pair):
    _, ps, session = pair
    with tf.device(PS):
        queue = tf.FIFOQueue(5, tf.int32, shapes=[()])
        taken = queue.dequeue(name="take")
        enqueue = queue.enqueue_many([[1, 2]])
    steps = [start(session, taken + 1), start(session, taken.op)]
    eventually(lambda: len(report(ps.address)[PS]["blocked_steps"]) == 2)

    rows = report(ps.address)
    for step in rows[PS]["blocked_steps"]:
        assert step["waits_for"] == ["node 'take' (QueueDequeueV2)"]
    assert sorted(step["waits_for"] for step in rows[WORKER]["blocked_steps"]) == [
        [f"'take' from {PS}"],
        [f"its part on {PS}"],
    ]
    later = report(ps.address)
    assert 0 < rows[PS]["blocked_steps"][0]["seconds"] < later[PS]["blocked_steps"][0]["seconds"]
    assert f" s for 'take' from {PS}\n" in shoal("status", ps.address)

    session.run(enqueue)
    assert steps[0].result() in (2, 3)
    steps[1].result()
    assert report(ps.address)[PS]["blocked_steps"] == []


def test_a_step_that_runs_is_not_blocked(pair):
    _, ps, session = pair
    with tf.device(PS):
        endless = tf.while_loop(lambda x: x >= 0, lambda x: x * 1, [tf.constant(0)])
    step = start(session, endless)
    eventually(lambda: report(ps.address)[PS]["running_steps"] == 1)
    session.close()
    assert isinstance(step.exception(), tf.errors.CancelledError)


def test_status_names_the_tasks_that_are_absent_or_frozen(tasks, link):
    cluster = tasks.free_cluster(ps=2, worker=1)
    ps = tasks.serve(cluster, "ps")
    tasks.serve(cluster, "ps", 1).freeze()
    rows = report(ps.address, "--timeout", 3, status=1)
    assert [row["health"] for row in rows.values()] == ["ok", "unreachable", "unreachable"]
    assert rows["/job:ps/task:1"]["error"] == "it does not answer"
    assert "refused" in rows[WORKER]["error"]
    assert cluster["worker"][0] in shoal("status", cluster["worker"][0], status=1)
    assert "nonsense" in shoal("stop", "nonsense", status=1)


def test_a_stalled_step_logs_what_it_waits_for(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps", SHOAL_STALL_SECONDS="0.2")
    worker = tasks.serve(cluster, "worker", SHOAL_STALL_SECONDS="0.2")
    with tf.device(PS):
        taken = tf.FIFOQueue(5, tf.int32).dequeue(name="take")
    start(tasks.session(f"grpc://{worker.address}"), taken)
    assert worker.line_with(f"a step on {WORKER} has waited").endswith(f"'take' from {PS}")
    lines = [ps.line_with(f"a step on {PS} has waited") for _ in range(2)]
    assert all(line.endswith("s for node 'take' (QueueDequeueV2)") for line in lines)
    assert float(lines[1].partition("waited ")[2].split()[0]) >= 0.8


def test_a_session_without_a_server_logs_its_stall_too(tasks):
    source = "tf.Session().run(tf.FIFOQueue(1, tf.int32).dequeue(name='take'))"
    tasks.program(source, SHOAL_STALL_SECONDS="0.1").line_with("s for node 'take'")


def test_stop_ends_one_task_and_fails_its_steps(pair):
    cluster, ps, session = pair
    with tf.device(PS):
        queue = tf.FIFOQueue(5, tf.int32)
    step = start(session, queue.dequeue())
    eventually(lambda: report(ps.address)[PS]["blocked_steps"])
    assert shoal("stop", ps.address) == f"stopped {PS} at {ps.address}\n"
    assert_is_free(ps.address)
    assert ps.status() == 0
    assert isinstance(step.exception(), tf.errors.UnavailableError)
    assert report(cluster["worker"][0], status=1)[WORKER]["health"] == "ok"


def test_stop_all_ends_every_task_that_answers(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=2)
    ps, worker = tasks.program(JOINING_PS, cluster), tasks.serve(cluster, "worker")
    ps.served_address()
    said = shoal("stop", worker.address, "--all", status=1)
    assert said.count("stopped /job:") == 2
    assert "/job:worker/task:1 was not stopped" in said
    assert (ps.status(), worker.status()) == (0, 0)
    assert "joined" in ps.output


def test_stop_all_spares_another_task_on_a_listed_address(tasks):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps, stranger = tasks.serve(cluster, "ps"), tasks.serve({"other": cluster["worker"]}, "other")
    assert "/job:other/task:0 answers there" in shoal("stop", ps.address, "--all", status=1)
    assert report(stranger.address)["/job:other/task:0"]["health"] == "ok"


def test_sigterm_makes_join_return(tasks):
    ps = tasks.program(JOINING_PS, tasks.free_cluster(ps=1))
    ps.served_address()
    ps.popen.terminate()
    assert ps.status() == 0
    assert "joined" in ps.output


def test_a_programs_own_sigterm_handler_stays(tasks):
    handler = f"import signal; signal.signal({int(signal.SIGTERM)}, lambda *_: sys.exit(7))"
    ps = tasks.program(handler + JOINING_PS, tasks.free_cluster(ps=1))
    ps.served_address()
    ps.popen.terminate()
    assert ps.status() == 7


@pytest.mark.parametrize("command", ["status", "stop"])
def test_both_need_the_token(tasks, link, monkeypatch, command):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps", SHOAL_TOKEN="right")
    assert "token" in shoal(command, ps.address, status=1)
    monkeypatch.setenv("SHOAL_TOKEN", "wrong")
    assert "token" in shoal(command, ps.address, status=1)
    monkeypatch.setenv("SHOAL_TOKEN", "right")
    assert PS in shoal(command, ps.address)
