"""Variables live in the task that holds them, by name, not in a session or graph."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=2)
assert all(w.target.startswith("grpc://") for w in workers)


def declare(name, value, ps, resource, container=""):
    with tf.container(container), tf.device("/job:ps/task:%d" % ps):
        return tf.Variable(value, name=name, use_resource=resource)


for resource in (False, True):
    prefix = "resource_" if resource else "ref_"
    with tf.Graph().as_default():
        first, second = (tf.Session(w.target) for w in workers)
        # The graph grows after the sessions exist, and again after they have run.
        a = declare(prefix + "a", [1.5, 2.5], 0, resource)
        assert not second.run(tf.is_variable_initialized(a))
        with harness.raises(tf.errors.FailedPreconditionError, prefix + "a"):
            second.run(a)
        first.run(a.initializer)
        np.testing.assert_array_equal(a.eval(session=second), [1.5, 2.5])
        b = declare(prefix + "b", np.int64(7), 1, resource)
        assert first.run(tf.report_uninitialized_variables()).tolist() == [(prefix + "b").encode()]
        second.run(b.initializer)
        assert first.run(b.assign_add(5)) == 12
        assert second.run(b.assign_sub(2)) == 10
        first.close()
        second.close()

    # Every session is closed. A new graph finds the state by name and task.
    with tf.Graph().as_default(), tf.Session(workers[1].target) as sess:
        assert sess.run(declare(prefix + "b", np.int64(0), 1, resource)) == 10
        same_name_other_task = declare(prefix + "a", [0.0, 0.0], 1, resource)
        assert not sess.run(tf.is_variable_initialized(same_name_other_task))

    # A container is a separate name space, and can be dropped alone.
    with tf.Graph().as_default(), tf.Session(workers[0].target) as sess:
        boxed = declare(prefix + "b", np.int64(-1), 1, resource, "trial")
        sess.run(boxed.initializer)
        assert sess.run(boxed) == -1
    tf.Session.reset(workers[0].target, ["trial"])
    with tf.Graph().as_default(), tf.Session(workers[0].target) as sess:
        boxed = declare(prefix + "b", np.int64(-1), 1, resource, "trial")
        assert not sess.run(tf.is_variable_initialized(boxed))
    with tf.Graph().as_default(), tf.Session(workers[0].target) as sess:
        assert sess.run(declare(prefix + "b", np.int64(0), 1, resource)) == 10

# Sessions with no target share nothing.
with tf.Graph().as_default():
    v = tf.Variable(3.0)
    with tf.Session() as one, tf.Session() as two:
        one.run(v.initializer)
        assert one.run(v) == 3.0
        assert not two.run(tf.is_variable_initialized(v))

harness.passed("ref and resource variables shared by name, containers reset alone")
