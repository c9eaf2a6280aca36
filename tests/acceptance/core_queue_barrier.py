"""Three processes, each with its own graph, meet at FIFOQueues found by shared_name."""

import time

import harness
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

ROUNDS = 3


def shared_queue(name, capacity, dtype):
    with tf.device("/job:master/task:0"):
        return tf.FIFOQueue(capacity, dtype, shapes=[], name=name, shared_name=name)


def arrivals_variable():
    with tf.device("/job:master/task:0"):
        return tf.get_variable("arrivals", initializer=0)


def worker(cluster, job, index):
    server = tf.train.Server(cluster, job_name=job, task_index=index)
    wait = shared_queue("go_%d" % index, 1, tf.int32).dequeue()
    with tf.control_dependencies([tf.assign_add(arrivals_variable(), 1, use_locking=True)]):
        arrive = shared_queue("barrier", 2, tf.bool).enqueue(index == 1)
    seen = []
    with tf.Session(server.target) as sess:
        try:
            while True:
                seen.append(int(sess.run(wait)))
                time.sleep(0.4 if seen[-1] % 2 == index else 0)  # They take turns being late.
                sess.run(arrive)
        except tf.errors.OutOfRangeError:  # Closing a queue wakes its blocked readers.
            harness.report(seen)
    server.join()


def master():
    cluster = harness.free_cluster(master=1, worker=2)
    with harness.Children() as children:
        tasks = [children.start_task(cluster, "worker", i) for i in range(2)]
        server = tf.train.Server(cluster, job_name="master", task_index=0)
        barrier, arrivals = shared_queue("barrier", 2, tf.bool), arrivals_variable()
        gates = [shared_queue("go_%d" % i, 1, tf.int32) for i in range(2)]
        number = tf.placeholder(tf.int32, [])
        release, join = [g.enqueue(number) for g in gates], barrier.dequeue_many(2)
        with tf.Session(server.target) as sess:
            sess.run(arrivals.initializer)
            for r in range(ROUNDS):
                began = time.monotonic()
                sess.run(release, {number: r})
                assert sorted(sess.run(join).tolist()) == [False, True]
                assert time.monotonic() - began >= 0.39, "the barrier opened early"
                assert sess.run([arrivals, barrier.size()]) == [2 * (r + 1), 0]
            sess.run([g.close() for g in gates])
            assert [t.result() for t in tasks] == [list(range(ROUNDS))] * 2

            # A full queue holds its writer back, and order is kept.
            narrow = shared_queue("narrow", 2, tf.int32)
            put, take = narrow.enqueue_many([list(range(7))]), narrow.dequeue()
            _, taken = harness.in_threads(
                lambda: sess.run(put), lambda: [sess.run(take) for _ in range(7)]
            )
            assert taken == list(range(7))
    harness.passed("%d barrier rounds over three processes" % ROUNDS)


if harness.IS_CHILD:
    worker(*harness.task_args())
else:
    master()
