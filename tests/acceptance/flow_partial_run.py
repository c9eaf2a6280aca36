"""partial_run feeds one step in stages; what is computed once is kept for later stages."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)

for target, ps, far in (
    ("", None, None),
    (workers[0].target, "/job:ps/task:0", "/job:worker/task:1"),
):
    with tf.Graph().as_default(), tf.Session(target) as sess:
        a, b, c = (tf.placeholder(tf.float32, [2]) for _ in range(3))
        with tf.device(ps):
            runs = tf.Variable(0)
            tick = tf.assign_add(runs, 1)
        with tf.device(far), tf.control_dependencies([tick]):
            early = a + b
        late, extra = early * c, tf.negative(a)
        sess.run(runs.initializer)

        handle = sess.partial_run_setup([early, late], [a, b, c])
        first = sess.partial_run(handle, early, {a: [1, 2], b: [10, 20]})
        np.testing.assert_array_equal(first, [11, 22])
        np.testing.assert_array_equal(sess.partial_run(handle, late, {c: first + 1}), [132, 506])
        assert sess.run(runs) == 1, "the first stage ran again"
        with harness.raises(tf.errors.InvalidArgumentError):  # A finished handle is gone.
            sess.partial_run(handle, late, {c: [0, 0]})

        handles = [sess.partial_run_setup([early, late], [a, b, c]) for _ in range(3)]
        for k, h in enumerate(handles):
            assert sess.partial_run(h, {"e": early}, {a: [k, k], b: [1, 2]})["e"].tolist() == [
                k + 1,
                k + 2,
            ]
        assert sess.run(extra, {a: [1, 2]}).tolist() == [-1, -2]  # Ordinary steps go on meanwhile.
        for k, h in reversed(list(enumerate(handles))):
            assert sess.partial_run(h, [late], {c: [2, 3]})[0].tolist() == [
                2 * (k + 1),
                3 * (k + 2),
            ]

        for fetch, feed in (
            (extra, {a: [1, 1]}),  # Not declared.
            (late, {a: [1, 1], b: [1, 1]}),
        ):  # Needs c: an error, not a hang.
            handle = sess.partial_run_setup([early, late], [a, b, c])
            with harness.raises(tf.errors.InvalidArgumentError):
                sess.partial_run(handle, fetch, feed)
    # Closing the session with unfinished handles must not hang.

harness.passed("staged, interleaved and misused handles, direct and remote")
