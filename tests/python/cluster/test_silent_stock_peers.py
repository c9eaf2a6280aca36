"""Stock tasks and clients that freeze, are cut off, die or merely idle."""

import json
import signal
import time

import pytest

import shoal.v1 as tf
from support.waiting import eventually

# Several of the pauses below outlast this many times over.
PEER_TIMEOUT = 2

PRELUDE = """
import json, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
args = json.loads(sys.argv[1])
def pause(label):
    print("paused", label)
    signal.sigwait([signal.SIGUSR1])
"""
STOCK_PS = "server = tf.train.Server(args[0], 'ps', 0); pause('serving')"


@pytest.fixture
def stock_program(tasks, oracle_python, monkeypatch):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", str(PEER_TIMEOUT))

    def start(source, *arguments, **where):
        command = (oracle_python, "-c", PRELUDE + source, json.dumps(arguments))
        return tasks.command(*command, PYTHONPATH="", **where)

    return start


def resume(process):
    process.popen.send_signal(signal.SIGUSR1)


def report(tasks, address, **where):
    status = tasks.command("shoal", "status", "--json", "--timeout", 60, address, **where)
    status.status()
    return next(row for row in json.loads(status.output) if row["address"] == address)


WAIT_ON_PS = """
target, queue_name = args
with tf.device("/job:ps"):
    queue = tf.FIFOQueue(1, tf.int32, shapes=[], shared_name=queue_name)
    take = queue.dequeue()
session = tf.Session(target, config=tf.ConfigProto(device_filters=["/job:ps"]))
session.run(queue.size())
print("waiting")
try:
    print("outcome", session.run(take + 0))
except tf.errors.OpError as error:
    print("outcome", type(error).__name__, " ".join(error.message.split()))
"""


def test_a_slow_stock_task_is_waited_for_and_a_frozen_one_is_reported(tasks, stock_program):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = stock_program(STOCK_PS, cluster)
    tasks.serve(cluster, "worker")
    ps.line_with("paused")
    # Through a Shoal master, and with the stock task as the master.
    targets = [f"grpc://{cluster[job][0]}" for job in ("worker", "ps")]
    clients = [tasks.program(WAIT_ON_PS, target, "empty") for target in targets]
    for client in clients:
        client.line_with("waiting")
    # Stock would hang up by now if it were pinged.
    time.sleep(2.5 * PEER_TIMEOUT)
    assert not any("outcome" in client.output for client in clients)
    ps.freeze()
    for client in clients:
        outcome = client.line_with("outcome")
        assert "UnavailableError" in outcome
        assert "/job:ps/task:0" in outcome
        assert "silent" in outcome
    ps.thaw()
    with tf.device("/job:ps"):
        assert tasks.session(targets[0]).run(tf.constant(20) + 1) == 21


def test_a_stock_task_that_is_cut_off_is_reported(tasks, network, stock_program):
    near, far = network.add_host(), network.add_host()
    cluster = {"ps": [f"{far.ip}:2222"], "worker": [f"{near.ip}:2222"]}
    stock_program(STOCK_PS, cluster, host=far).line_with("paused")
    worker = tasks.serve(cluster, "worker", host=near)
    client = tasks.program(WAIT_ON_PS, f"grpc://{worker.address}", "empty", host=near)
    client.line_with("waiting")
    network.cut(far)
    outcome = client.line_with("outcome")
    assert "UnavailableError" in outcome
    assert "/job:ps/task:0" in outcome


IDLE_CLIENT = """
cluster, is_master = args
if is_master:
    server = tf.train.Server(cluster, "worker", 0)
session = tf.Session("grpc://" + cluster["worker" if is_master else "ps"][0],
                     config=tf.ConfigProto(device_filters=["/job:ps"]))
with tf.device("/job:ps"):
    queue = tf.FIFOQueue(2, tf.int32, shapes=[])
session.run(queue.enqueue(7))
pause("idle")
pause(f"with {session.run(queue.dequeue())}")
"""


@pytest.mark.parametrize("role", ["client", "master"])
def test_an_idle_caller_keeps_its_session_and_a_dead_one_does_not(tasks, stock_program, role):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve({"ps": cluster["ps"]}, "ps")
    caller = stock_program(IDLE_CLIENT, cluster, role == "master")
    caller.line_with("paused idle")
    # It need not even be running, as under a debugger.
    caller.freeze()
    time.sleep(2.5 * PEER_TIMEOUT)
    caller.thaw()
    resume(caller)
    assert caller.line_with("paused") == "paused with 7"
    assert report(tasks, ps.address)["sessions"] == 1
    caller.kill()
    eventually(lambda: report(tasks, ps.address)["sessions"] == 0, 60)


def test_a_client_that_is_cut_off_loses_its_session(tasks, network, stock_program):
    home, away = network.add_host(), network.add_host()
    cluster = {"ps": [f"{home.ip}:2222"]}
    ps = tasks.serve(cluster, "ps", host=home, SHOAL_ALLOW_HOSTS=away.ip)
    stock_program(IDLE_CLIENT, cluster, False, host=away).line_with("paused idle")
    assert report(tasks, ps.address, host=home)["sessions"] == 1
    network.cut(away)
    eventually(lambda: report(tasks, ps.address, host=home)["sessions"] == 0, 60)


def test_a_client_that_freezes_in_a_step_takes_nothing_from_a_queue(tasks, stock_program):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps")
    client = stock_program(WAIT_ON_PS, f"grpc://{ps.address}", "work")
    client.line_with("waiting")
    time.sleep(2.5 * PEER_TIMEOUT)
    assert len(report(tasks, ps.address)["blocked_steps"]) == 1
    client.freeze()
    assert "silent" in ps.line_with("closed the gRPC connection")
    eventually(lambda: report(tasks, ps.address)["sessions"] == 0, 60)
    queue = tf.FIFOQueue(1, tf.int32, shapes=[], shared_name="work")
    session = tasks.session(f"grpc://{ps.address}")
    session.run(queue.enqueue(5))
    assert session.run(queue.size()) == 1
