"""Copy a tensor to each worker, change it there, copy the results back and add them up.

A copy is an assignment to a variable on the other task. Every process builds the
same graph; the master initialises all of it through a MonitoredSession.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

SOURCE = np.array([[1.0, -2.0], [0.25, 1e-12]])  # float64


def copy(tensor, device, name):
    with tf.device(device), tf.variable_scope("copies"):
        home = tf.get_variable(name, tensor.shape, tensor.dtype.base_dtype, tf.initializers.zeros)
        return home.assign(tensor), home


class Model:
    def __init__(self):
        with tf.device("/job:master/task:0"):
            source = tf.constant(SOURCE)
        self.homes, self.work, returned = [], [], []
        for i in range(2):
            device = "/job:worker/task:%d" % i
            copied, home = copy(source, device, "out_%d" % i)
            with tf.device(device):
                self.work.append(home.assign(copied * (i + 2) + 1))
            self.homes.append(home)
            returned.append(copy(home, "/job:master/task:0", "back_%d" % i)[0])
        with tf.device("/job:master/task:0"):
            self.total = tf.add_n(returned)
            # The queues need a device. Without one, TensorFlow 1.14 picks the first task in
            # name order, but 2.19 picks each session's own task and the processes never meet.
            done = tf.FIFOQueue(2, tf.bool, [], name="done", shared_name="done")
            go = tf.FIFOQueue(2, tf.bool, [], name="go", shared_name="go")
        self.signal, self.join = done.enqueue(False), done.dequeue_many(2)
        self.release, self.wait = go.enqueue_many([[True, True]]), go.dequeue()


def worker(cluster, job, index):
    server = tf.train.Server(cluster, job_name=job, task_index=index)
    model = Model()
    with tf.device("/job:worker/task:%d" % index):
        announce = tf.Print(tf.constant("done"), [model.homes[index][0, 0]], message="corner is ")
    with tf.Session(server.target) as sess:
        sess.run(model.wait)
    with tf.train.MonitoredSession(tf.train.WorkerSessionCreator(master=server.target)) as sess:
        np.testing.assert_array_equal(sess.run(model.work[index]), SOURCE * (index + 2) + 1)
        assert sess.run(announce) == b"done"
        sess.run(model.signal)
    harness.report("ok")
    server.join()


def master():
    cluster = harness.free_cluster(master=1, worker=2)
    with harness.Children() as children:
        tasks = [children.start_task(cluster, "worker", i) for i in range(2)]
        config = tf.ConfigProto()
        config.gpu_options.allow_growth = True
        server = tf.train.Server(cluster, job_name="master", task_index=0, config=config)
        model = Model()
        with tf.train.MonitoredSession(
            tf.train.ChiefSessionCreator(master=server.target, config=config)
        ) as sess:
            np.testing.assert_array_equal(sess.run(model.total), np.zeros([2, 2]))
            sess.run(model.release)
            sess.run(model.join)
            total = sess.run(model.total)
            assert total.dtype == np.float64
            np.testing.assert_array_equal(total, (SOURCE * 2 + 1) + (SOURCE * 3 + 1))
            for i, task in enumerate(tasks):  # tf.Print writes in the process that runs it.
                assert task.result() == "ok" and "corner is [%d]" % (i + 3) in task.output()
    harness.passed("copies to two workers summed on the master")


if harness.IS_CHILD:
    worker(*harness.task_args())
else:
    master()
