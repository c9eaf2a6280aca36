"""A ps variable is read and rounded on a worker; the client is a third process.

Written in the old style: tf.app.flags, tf.app.run, tf.initialize_all_variables.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

tf.app.flags.DEFINE_string("job_name", None, "ps or worker; unset in the client")
tf.app.flags.DEFINE_string("ps_host", "", "host:port")
tf.app.flags.DEFINE_string("worker_host", "", "host:port")
tf.app.flags.DEFINE_integer("floats", 1500000, "more than a default 4 MiB gRPC message")
tf.app.flags.DEFINE_bool("serve", False, "be a server")
FLAGS = tf.app.flags.FLAGS


def main(_):
    if FLAGS.serve:
        cluster = tf.train.ClusterSpec({"ps": [FLAGS.ps_host], "worker": [FLAGS.worker_host]})
        server = tf.train.Server(cluster, job_name=FLAGS.job_name, task_index=0)
        harness.report(server.target)
        server.join()

    assert FLAGS.job_name is None
    ps, worker = harness.free_addresses(2)
    with tf.device("/job:ps/task:0"):
        stored = tf.Variable(tf.ones([1, FLAGS.floats]))
        incoming = tf.placeholder(tf.float32, [1, FLAGS.floats])
        store = tf.assign(stored, incoming)
    with tf.device("/job:worker/task:0"):
        rounded = tf.round(stored)
    init = tf.initialize_all_variables()

    with harness.Children() as children:
        tasks = [
            children.start(
                "--serve", "--job_name=" + job, "--ps_host", ps, "--worker_host=" + worker
            )
            for job in ("ps", "worker")
        ]
        for task, address in zip(tasks, (ps, worker)):
            target = task.result()
            assert target.startswith("grpc://") and target.endswith(address[address.index(":") :])
        # Any task can be the master, the ps too.
        with tf.Session("grpc://" + ps) as via_ps, tf.Session("grpc://" + worker) as via_worker:
            via_ps.run(init)
            np.testing.assert_array_equal(via_worker.run(rounded), np.ones([1, FLAGS.floats]))
            rng = np.random.RandomState(0)
            for step in range(6):  # Each read sees the latest write.
                value = (rng.randn(1, FLAGS.floats) * 50).astype(np.float32)
                value[0, :6] = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5]
                writer, reader = (via_ps, via_worker) if step % 2 else (via_worker, via_ps)
                writer.run(store.op, {incoming: value})
                got = reader.run(rounded)
                assert got.dtype == np.float32 and got[0, :6].tolist() == [0, 2, 2, 0, -2, -2]
                np.testing.assert_array_equal(got, np.rint(value))
    harness.passed("%d floats crossed three processes, halves round to even" % FLAGS.floats)


if __name__ == "__main__":
    tf.app.run()
