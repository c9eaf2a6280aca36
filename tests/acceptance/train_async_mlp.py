"""Between-graph asynchronous training: 2 ps and 2 workers, four processes.

The order of updates is free, so the checks are: no step is lost, both workers
take part, and the shared weights, evaluated in numpy, solve the problem.
"""

import tempfile

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

LAST_STEP = 240


def samples(rng, count):
    x = rng.uniform(-1, 1, [count, 4]).astype(np.float32)
    return x, (x[:, 0] > 0) + 2 * (x[:, 1] * x[:, 2] > 0)  # Not linearly separable.


def dense(x, width, name):
    with tf.variable_scope(name):
        w = tf.get_variable(
            "w",
            [x.shape[1], width],
            initializer=tf.truncated_normal_initializer(stddev=0.4, seed=1),
        )
        b = tf.get_variable("b", [width], initializer=tf.zeros_initializer())
        return tf.nn.xw_plus_b(x, w, b)


class Meet(tf.train.SessionRunHook):
    """Holds each worker until the other has arrived, after its tenth step and at the end."""

    steps = 0

    def __init__(self, index):
        with tf.device("/job:ps/task:0"):
            queues = [tf.FIFOQueue(2, tf.int32, [], shared_name="meet%d" % i) for i in range(2)]
        with tf.control_dependencies([queues[1 - index].enqueue(1)]):
            self.meet = queues[index].dequeue()

    def after_run(self, context, values):
        self.steps += 1
        if self.steps == 10:
            context.session.run(self.meet)

    def end(self, session):
        session.run(self.meet)


def train(cluster, index, directory):
    server = tf.train.Server(cluster, job_name="worker", task_index=index)
    with tf.device(
        tf.train.replica_device_setter(cluster=cluster, worker_device="/job:worker/task:%d" % index)
    ):
        step = tf.train.get_or_create_global_step()
        x, y = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.int64, [None])
        logits = dense(tf.nn.relu(dense(x, 48, "hidden")), 4, "out")
        loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
        rate = tf.train.exponential_decay(0.04, step, 100, 0.5, staircase=True)
        update = tf.train.AdamOptimizer(rate).minimize(loss, global_step=step)
    assert {v.device for v in tf.trainable_variables()} == {"/job:ps/task:0", "/job:ps/task:1"}
    config = tf.ConfigProto(device_filters=["/job:ps", "/job:worker/task:%d" % index])
    if index:  # A worker that finds the model uninitialised would sleep for 30 s.
        missing = tf.report_uninitialized_variables()
        with tf.Session(server.target, config=config) as probe:
            harness.wait_until(lambda: probe.run(missing).size == 0, "the chief")

    final = tf.train.FinalOpsHook([step, tf.trainable_variables()])
    hooks = [
        tf.train.StopAtStepHook(last_step=LAST_STEP),
        tf.train.NanTensorHook(loss),
        Meet(index),
        final,
    ]
    rng, mine = np.random.RandomState(index), 0
    with tf.train.MonitoredTrainingSession(
        server.target, is_chief=index == 0, hooks=hooks, config=config, checkpoint_dir=directory
    ) as sess:
        while not sess.should_stop():
            sess.run(update, dict(zip((x, y), samples(rng, 128))))
            mine += 1
    return (mine,) + tuple(final.final_ops_values)


def chief():
    cluster = harness.free_cluster(ps=2, worker=2)
    with tempfile.TemporaryDirectory() as directory, harness.Children() as children:
        for i in range(2):
            children.start_task(cluster, "ps", i)
        other = children.start_task(cluster, "worker", 1)
        mine, steps, weights = train(cluster, 0, directory)
        theirs, their_view = other.result()
        other.wait()
        assert (
            tf.train.load_variable(tf.train.latest_checkpoint(directory), "global_step")
            >= LAST_STEP
        )
    # The step counter is incremented without a lock, so a rare collision is legal.
    assert LAST_STEP <= steps <= LAST_STEP + 2 and 0 <= mine + theirs - steps <= 3, (
        mine,
        theirs,
        steps,
    )
    assert min(mine, theirs) >= 10, (mine, theirs)
    w1, b1, w2, b2 = weights
    np.testing.assert_array_equal(their_view, w2)
    x, y = samples(np.random.RandomState(9), 4000)
    accuracy = ((np.maximum(x @ w1 + b1, 0) @ w2 + b2).argmax(1) == y).mean()
    assert accuracy > 0.9, accuracy
    harness.passed("%d + %d steps, accuracy %.3f" % (mine, theirs, accuracy))


if not harness.IS_CHILD:
    chief()
else:
    cluster, job, index = harness.task_args()
    if job == "ps":
        tf.train.Server(cluster, job_name=job, task_index=index).join()
    count, _, seen = train(cluster, index, None)
    harness.report([count, seen[2].tolist()])
