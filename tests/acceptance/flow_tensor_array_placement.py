"""A TensorArray lives where it is first written, wherever it was declared or used later."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=3, num_ps=0)


def task(i):
    return tf.device("/job:worker/task:%d/cpu:0" % i)


def declare(**options):
    with task(0):
        return tf.TensorArray(tf.float32, size=3, **options)


def by_write(x):
    array = declare()
    for i, where in enumerate((1, 2, 0)):
        with task(where):
            array = array.write(i, x[i])
    return array


def by_unstack(x):
    array = declare()
    with task(2):
        array = array.unstack(x[:2])
    with task(1):
        return array.write(2, x[2])


def by_split(x):
    array = declare()
    with task(1):
        return array.split(tf.reshape(x, [6]), [2, 2, 2])


def in_loop(x, **options):
    def body(i, array):
        with task(2):
            return i + 1, array.write(i, x[i])

    return tf.while_loop(lambda i, _: i < 3, body, [0, declare(**options)])[1]


value = np.arange(6, dtype=np.float32).reshape(3, 2)
cases = [
    (by_write, 1),
    (by_unstack, 2),
    (by_split, 1),
    (in_loop, 2),
    (lambda x: in_loop(x, colocate_with_first_write_call=False), 0),
]
for build, home in cases:
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [3, 2])
        array = build(x)
        fetches = [array.stack(), array.grad("probe").flow]
        creators = {op.name for op in graph.get_operations() if op.type == "TensorArrayV3"}
        users = {op.name for op in graph.get_operations() if op.type.startswith("TensorArray")}
        assert len(creators) == 1
        trace = tf.RunMetadata()
        with tf.Session(workers[0].target) as sess:
            got, _ = sess.run(
                fetches,
                {x: value},
                run_metadata=trace,
                options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE),
            )
        np.testing.assert_array_equal(got, value)
        ran = harness.nodes_by_task(trace)
        assert creators <= ran["/job:worker/task:%d" % home], (build, ran)
        assert [t for t in ran if ran[t] & users] == ["/job:worker/task:%d" % home], (build, ran)

harness.passed("write, unstack, split and in-loop write each decide the task")
