"""Four processes configured by TF_CONFIG; the master puts an op on every task.

The master opens its session at once: it has to wait for tasks still starting.
This process is the ps; it also reads the master's device placement log.
"""

import json
import os
import re

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

TASKS = [("master", 0), ("ps", 0), ("worker", 0), ("worker", 1)]


def start_server():
    config = json.loads(os.environ["TF_CONFIG"])
    definition = tf.train.ServerDef(
        cluster=tf.train.ClusterSpec(config["cluster"]).as_cluster_def(),
        protocol="grpc",
        job_name=config["task"]["type"],
        task_index=config["task"]["index"],
    )
    server = tf.train.Server(definition)
    assert tf.train.ClusterSpec(server.server_def.cluster).as_dict() == config["cluster"]
    return server


def master(server):
    assert isinstance(tf.__version__, str) and isinstance(tf.__git_version__, str)
    offset, products = tf.placeholder(tf.int32, []), []
    with tf.device(
        tf.train.replica_device_setter(
            worker_device="/job:worker/task:0", cluster=server.server_def.cluster
        )
    ):
        for k, task in enumerate(TASKS):
            with tf.device("/job:%s/task:%d" % task):  # Wins over the setter.
                grid = tf.constant(list(range(k, k + 12)), shape=[3, 4])
                products.append(tf.multiply(grid, grid + offset, name="on_%s_%d" % task))

    with tf.Session(server.target, config=tf.ConfigProto(log_device_placement=True)) as sess:
        assert sess.run(tf.global_variables_initializer()) is None  # No variables at all.
        devices = {d.name for d in sess.list_devices()}
        for k, task in enumerate(TASKS):
            assert "/job:%s/replica:0/task:%d/device:CPU:0" % task in devices, devices
            got, grid = sess.run(products[k], {offset: 2}), np.arange(k, k + 12).reshape(3, 4)
            assert got.dtype == np.int32
            np.testing.assert_array_equal(got, grid * (grid + 2))


def launch():
    cluster = harness.free_cluster(master=1, worker=2, ps=1)
    configs = {
        t: json.dumps({"cluster": cluster, "task": {"type": t[0], "index": t[1]}}) for t in TASKS
    }
    with harness.Children() as children:
        first, *workers = [children.start(TF_CONFIG=configs[t]) for t in TASKS if t[0] != "ps"]
        os.environ["TF_CONFIG"] = configs["ps", 0]
        start_server()  # Serves until the process ends, with or without a reference to it.
        first.wait()
        for task in TASKS:
            assert re.search(
                r"on_%s_%d: \(Mul\).*/job:%s/replica:0/task:%d/" % (task * 2), first.output()
            ), task
        assert all(w.running() for w in workers), "join() must not return"
    harness.passed("an op ran on each of %d tasks" % len(TASKS))


if harness.IS_CHILD:
    server = start_server()
    if server.server_def.job_name == "master":
        master(server)
    else:
        server.join()
else:
    launch()
