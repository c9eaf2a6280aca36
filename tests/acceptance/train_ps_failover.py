"""The ps is killed in mid-training and started again empty; the loop never notices.

MonitoredTrainingSession must go back to the last checkpoint, redo the lost steps
and end on the weights of an undisturbed run.
"""

import tempfile

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

SAVE_EVERY, KILL_AT, LAST_STEP = 10, 25, 40
rng = np.random.RandomState(8)
X, Y = rng.randn(LAST_STEP, 8, 5), rng.randn(LAST_STEP, 8, 1)


class CountSessions(tf.train.SessionRunHook):
    count = 0

    def after_create_session(self, session, coord):
        self.count += 1


def chief():
    cluster = harness.free_cluster(ps=1, worker=1)
    with tempfile.TemporaryDirectory() as directory, harness.Children() as children:
        ps = children.start_task(cluster, "ps", 0)
        server = tf.train.Server(cluster, job_name="worker", task_index=0)
        with tf.device(tf.train.replica_device_setter(cluster=cluster)):
            step = tf.train.get_or_create_global_step()
            w = tf.get_variable("w", [5, 1], tf.float64, tf.zeros_initializer())
            batch = step + 0  # The step picks the data, so a repeated step sees the same batch.
            loss = tf.reduce_mean(
                tf.squared_difference(tf.matmul(tf.gather(X, batch), w), tf.gather(Y, batch))
            )
            update = tf.train.MomentumOptimizer(0.02, 0.9).minimize(loss, global_step=step)

        sessions, done = CountSessions(), []
        with tf.train.MonitoredTrainingSession(
            server.target,
            checkpoint_dir=directory,
            save_checkpoint_steps=SAVE_EVERY,
            save_summaries_steps=None,
            save_summaries_secs=None,
            hooks=[sessions],
        ) as sess:
            while not done or done[-1] < LAST_STEP - 1:
                done.append(int(sess.run([batch, update])[0]))
                if len(done) == KILL_AT:
                    saved = int(tf.train.load_variable(directory, "global_step"))
                    ps.kill()
                    children.start_task(cluster, "ps", 0)
            got = sess.run(w)

        assert KILL_AT - SAVE_EVERY <= saved < KILL_AT, saved
        assert done == list(range(KILL_AT)) + list(range(saved, LAST_STEP)), done
        assert sessions.count >= 2
        want, velocity = np.zeros([5, 1]), 0
        for x, y in zip(X, Y):
            velocity = 0.9 * velocity + 2 * x.T @ (x @ want - y) / len(y)
            want -= 0.02 * velocity
        np.testing.assert_allclose(got, want, atol=1e-6)
        assert tf.train.load_variable(directory, "global_step") == LAST_STEP
        np.testing.assert_array_equal(tf.train.load_variable(directory, "w"), got)
    harness.passed("killed after step %d, resumed from %d, same weights" % (KILL_AT, saved))


if harness.IS_CHILD:
    cluster, job, index = harness.task_args()
    tf.train.Server(cluster, job_name=job, task_index=index).join()
else:
    chief()
