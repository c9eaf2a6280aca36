"""SyncReplicasOptimizer on two worker processes equals SGD on the joined batch.

Dense and sparse gradients, checked after every step. The optimizer alone lets a
fast worker supply both gradients of a step, so the workers also meet between steps.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

STEPS, BATCH, ROWS, RATE = 15, 6, 10, 0.1
rng = np.random.RandomState(3)
START = [rng.randn(3).astype(np.float32), rng.randn(ROWS, 3).astype(np.float32)]
X, Y = rng.randn(STEPS, 2, BATCH, 3), rng.randn(STEPS, 2, BATCH)
# Both workers touch the same rows, sorted and distinct. Stock TensorFlow averages a row over
# the gradients that hold it, and gives other numbers when ids are unsorted or repeated.
IDS = np.array([[np.sort(rng.permutation(ROWS)[:BATCH])] * 2 for _ in range(STEPS)])


def large_batch_sgd():
    w, table = (p.astype(np.float64) for p in START)
    for x, ids, y in zip(X.reshape(STEPS, -1, 3), IDS.reshape(STEPS, -1), Y.reshape(STEPS, -1)):
        rows = 2 * ((x * (w + table[ids])).sum(1) - y)[:, None] * x / len(y)
        w -= RATE * rows.sum(0)
        np.subtract.at(table, ids, RATE * rows)
        yield w, table


def train(cluster, index):
    server = tf.train.Server(cluster, job_name="worker", task_index=index)
    with tf.device(
        tf.train.replica_device_setter(cluster=cluster, worker_device="/job:worker/task:%d" % index)
    ):
        step = tf.train.get_or_create_global_step()
        w, table = tf.Variable(START[0], name="w"), tf.Variable(START[1], name="table")
        x, y = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None])
        ids = tf.placeholder(tf.int64, [None])
        loss = tf.reduce_mean(
            tf.square(tf.reduce_sum(x * (w + tf.nn.embedding_lookup(table, ids)), 1) - y)
        )
        optimizer = tf.train.SyncReplicasOptimizer(
            tf.train.GradientDescentOptimizer(RATE), replicas_to_aggregate=2, total_num_replicas=2
        )
        update = optimizer.minimize(loss, global_step=step)
    with tf.device("/job:ps/task:0"):
        queues = [tf.FIFOQueue(2, tf.int32, [], shared_name="meet%d" % i) for i in range(2)]
    with tf.control_dependencies([queues[1 - index].enqueue(1)]):
        meet = queues[index].dequeue()
    config = tf.ConfigProto(device_filters=["/job:ps", "/job:worker/task:%d" % index])
    if index:  # A worker that finds the model uninitialised would sleep for 30 s.
        with tf.Session(server.target, config=config) as probe:
            harness.wait_until(
                lambda: probe.run(optimizer.ready_for_local_init_op).size == 0, "the chief"
            )

    hook = optimizer.make_session_run_hook(is_chief=index == 0, num_tokens=0)
    with tf.train.MonitoredTrainingSession(
        server.target, is_chief=index == 0, hooks=[hook], config=config, stop_grace_period_secs=1
    ) as sess:
        for t, (want_w, want_table) in enumerate(large_batch_sgd()):
            sess.run(meet)
            sess.run(update, {x: X[t, index], ids: IDS[t, index], y: Y[t, index]})
            got_step, got_w, got_table = sess.run([step, w, table])
            assert got_step == t + 1, (got_step, t)
            np.testing.assert_allclose(got_w, want_w, atol=1e-5)
            np.testing.assert_allclose(got_table, want_table, atol=1e-5)
        sess.run(meet)
    return int(got_step)


if not harness.IS_CHILD:
    cluster = harness.free_cluster(ps=1, worker=2)
    with harness.Children() as children:
        children.start_task(cluster, "ps", 0)
        other = children.start_task(cluster, "worker", 1)
        assert train(cluster, 0) == other.result() == STEPS
        other.wait()
    harness.passed("%d synchronous steps equal large-batch SGD on both workers" % STEPS)
else:
    cluster, job, index = harness.task_args()
    if job == "ps":
        tf.train.Server(cluster, job_name=job, task_index=index).join()
    harness.report(train(cluster, index))
