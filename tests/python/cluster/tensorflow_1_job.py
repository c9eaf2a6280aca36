"""A program for TensorFlow 1.14 on Python 3.7, which test_tensorflow_1.py runs against Shoal.

usage: tensorflow_1_job.py CLUSTER_JSON client|worker TASK FOLDER

As a client it uses the cluster's worker, which is Shoal's. As a worker it is that task itself.
"""

import glob
import json
import os
import signal
import sys

import numpy as np
import tensorflow as tf

cluster, role, task, folder = json.loads(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4]
own = f"/job:worker/task:{task}"
STEPS = 30
assert tf.__version__.startswith("1.14."), tf.__version__


def loops_span_tasks(target):
    with tf.device("/job:ps/task:0"):
        factor = tf.Variable(1.5, name="factor")
        passes = tf.Variable(0, name="passes", use_resource=True)

    def inner(j, y):
        with tf.device("/job:ps/task:1"), tf.control_dependencies([passes.assign_add(1)]):
            y = y * factor
        return j + 1, y

    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, y])[1]

    with tf.device(own):
        power = tf.while_loop(lambda i, _: i < 4, outer, [0, 1.0])[1]
        (slope,) = tf.gradients(power, factor)
        index = tf.placeholder(tf.int32, [])
    with tf.device("/job:ps/task:0"):
        chosen = tf.switch_case(index, [lambda: factor + 1, lambda: factor * 4])
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        np.testing.assert_allclose(session.run([power, slope]), [1.5**6, 6 * 1.5**5], 1e-6)
        assert session.run(passes) == 6
        assert [session.run(chosen, {index: i}) for i in (0, 1)] == [2.5, 6]


def checkpoint_has_a_shard_for_each_ps(target):
    values = np.arange(24, dtype=np.float32).reshape(8, 3)
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=own)):
        table = tf.get_variable("table", values.shape, partitioner=tf.fixed_size_partitioner(2))
        fill = [part.assign(half) for part, half in zip(table, np.split(values, 2))]  # noqa: B905
        saver = tf.train.Saver(sharded=True)
        rows = tf.nn.embedding_lookup(table, [7, 0], partition_strategy="div")
    with tf.Session(target) as session:
        session.run(fill)
        path = saver.save(session, os.path.join(folder, "table"))
        session.run([part.assign(tf.zeros_like(part)) for part in table])
        assert not session.run(rows).any()
        saver.restore(session, path)
        np.testing.assert_array_equal(session.run(rows), values[[7, 0]])
    assert len(glob.glob(path + ".data-*-of-00002")) == 2
    np.testing.assert_array_equal(tf.train.load_variable(path, "table"), values)


def training_is_synchronous(target):
    """Every replica has the same gradient, so each step is one of plain gradient descent."""
    replicas = len(cluster["worker"])
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=own)):
        step = tf.train.get_or_create_global_step()
        weight = tf.get_variable("weight", initializer=0.0)
        optimizer = tf.train.SyncReplicasOptimizer(
            tf.train.GradientDescentOptimizer(0.05), replicas
        )
        train = optimizer.minimize(tf.square(weight - 3.0), step)
        # With no spare tokens, a step ends only when its round has been applied.
        hook = optimizer.make_session_run_hook(task == 0, num_tokens=0)
    session = tf.train.MonitoredTrainingSession(target, task == 0, hooks=[hook])
    for done in range(1, STEPS + 1):
        session.run(train)
        if task == 0:
            assert session.run(step) == done
            np.testing.assert_allclose(session.run(weight), 3 * (1 - 0.9**done), 1e-5)
    return session


if role == "client":
    target = "grpc://" + cluster["worker"][task]
else:
    server = tf.train.Server(cluster, job_name="worker", task_index=task)
    target = server.target
for check in [loops_span_tasks, checkpoint_has_a_shard_for_each_ps] if task == 0 else []:
    with tf.Graph().as_default():
        check(target)
    print("passed", check.__name__)
kept_open = training_is_synchronous(target)
print("passed training_is_synchronous")
# The other worker may still need this task. The test ends the process.
signal.pause()
