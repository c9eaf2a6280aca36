"""Tasks on hosts of their own, and cuts between them."""

import json
import re

import numpy as np

from support.waiting import within

TRAINER = """
import os, time
import numpy as np
cluster, task, folder = args
server = tf.train.Server(cluster, "worker", task)
own = f"/job:worker/task:{task}"
with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=own)):
    step = tf.train.get_or_create_global_step()
    weights = tf.get_variable("weights", [3], initializer=tf.zeros_initializer())
    x, y = tf.placeholder(tf.float32, [16, 3]), tf.placeholder(tf.float32, [16])
    loss = tf.reduce_mean(tf.square(tf.reduce_sum(x * weights, 1) - y))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
random = np.random.RandomState(task)

def learn(session, truth):
    inputs = random.randn(16, 3)
    session.run(train, {x: inputs, y: inputs @ truth})

def connect():
    return tf.train.MonitoredTrainingSession(server.target, is_chief=task == 0, max_wait_secs=60)

def report(label, session):
    value, steps = session.run([weights, step])
    print(label, json.dumps({"weights": value.tolist(), "steps": int(steps),
                             "links": sorted(each.link for each in plain.list_devices())}))

# A monitored session recovers by itself. A plain one shows the error.
plain = tf.Session(server.target, config=tf.ConfigProto(device_filters=["/job:ps"]))
uninitialized = tf.report_uninitialized_variables()
while task != 0 and plain.run(uninitialized).size:
    time.sleep(0.05)  # Sooner than a monitored session would look again.
with connect() as monitored:
    for _ in range(100):
        learn(monitored, [1, 2, 3])
    report("before", monitored)
    try:
        for _ in range(6000):
            learn(plain, [1, 2, 3])
            time.sleep(0.01)
    except tf.errors.UnavailableError as error:
        print("cut", error.message)
    plain = tf.Session(server.target, config=tf.ConfigProto(device_filters=["/job:ps"]))
    report("kept", monitored)
    for _ in range(6000):
        if os.path.exists(folder + "/go on"):
            break
        time.sleep(0.01)
    for _ in range(100):
        learn(monitored, [-3, 0, 5])
    report("after", monitored)
"""


def reports(workers, label):
    lines = [worker.line_with(label + " {") for worker in workers]
    return [json.loads(line.removeprefix(label)) for line in lines]


def test_training_on_three_hosts_survives_a_cut(tasks, network, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "2")
    hosts = [network.add_host() for _ in range(3)]
    addresses = [f"{host.ip}:2222" for host in hosts]
    cluster = {"ps": addresses[:1], "worker": addresses[1:]}
    tasks.serve(cluster, "ps", host=hosts[0])
    workers = [
        tasks.program(TRAINER, cluster, task, str(tmp_path), host=host)
        for task, host in enumerate(hosts[1:])
    ]
    for report in reports(workers, "before"):
        np.testing.assert_allclose(report["weights"], [1, 2, 3], atol=1e-3)
        assert report["links"] == ["direct", "tcp"]

    network.cut(hosts[0])
    with within(3):
        for worker in workers:
            assert f"/job:ps/task:0 ({addresses[0]}): the peer was silent" in worker.line_with(
                "cut "
            )
    network.heal(hosts[0])
    for report in reports(workers, "kept"):
        np.testing.assert_allclose(report["weights"], [1, 2, 3], atol=1e-3)
        assert report["steps"] >= 200
    (tmp_path / "go on").touch()
    for report in reports(workers, "after"):
        np.testing.assert_allclose(report["weights"], [-3, 0, 5], atol=1e-3)
    assert [worker.status() for worker in workers] == [0, 0]


def test_a_session_outlives_a_cut_between_two_of_its_other_tasks(tasks, network, monkeypatch):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "1")
    hosts = [network.add_host() for _ in range(3)]
    addresses = [f"{host.ip}:2222" for host in hosts]
    cluster = {"ps": addresses[:2], "worker": addresses[2:]}
    for task in range(2):
        tasks.serve(cluster, "ps", task, host=hosts[task])
    source = """
import time
with tf.device("/job:ps/task:0"):
    seven = tf.Variable(7)
with tf.device("/job:ps/task:1"):
    double = 2 * seven
session = tf.Session(tf.train.Server(args[0], "worker", 0).target)
session.run(seven.initializer)
for _ in range(1000):
    try:
        print("got", session.run(double))
    except tf.errors.UnavailableError as error:
        print("failed:", error.message)
    time.sleep(0.05)
"""
    worker = tasks.program(source, cluster, host=hosts[2])
    worker.line_with("got 14")
    network.separate(*hosts[:2])
    with within(2):
        assert re.search("lost /job:ps/task:.*silent", worker.line_with("failed:"))
    assert "cannot reach /job:ps/task:" in worker.line_with("failed:")
    network.heal(hosts[0])
    worker.line_with("got 14")
