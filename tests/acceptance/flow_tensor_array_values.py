"""TensorArray values, gradients and errors, with the array on another task than its users."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=0)
far = "/job:worker/task:1"  # Whatever has no device runs on task 0.
value = np.arange(1, 13, dtype=np.float32).reshape(4, 3) / 4

with tf.Session(workers[0].target) as sess:
    x = tf.placeholder(tf.float32, [None, 3])

    def check(output, want, want_gradient):
        (gradient,) = tf.gradients(tf.reduce_sum(output), x)
        got, got_gradient = sess.run([output, tf.convert_to_tensor(gradient)], {x: value})
        np.testing.assert_allclose(got, want, rtol=1e-6)
        np.testing.assert_allclose(got_gradient, want_gradient, rtol=1e-6)

    def there():  # An array is colocated with the first value put into it.
        with tf.device(far):
            return tf.identity(x)

    def rows(**options):
        with tf.device(far):
            return tf.TensorArray(tf.float32, size=4, **options).unstack(there())

    zero, one = np.zeros(3), np.ones(3)
    array = rows(clear_after_read=False)  # Gradients of two reads of one slot add up.
    check(
        array.read(1) * array.read(1) + array.read(3),
        value[1] ** 2 + value[3],
        [zero, 2 * value[1], zero, one],
    )
    check(
        rows().gather([3, 0]) * [[2.0], [5.0]],
        value[[3, 0]] * [[2], [5]],
        [5 * one, zero, zero, 2 * one],
    )

    with tf.device(far):
        pieces = tf.TensorArray(tf.float32, size=3, infer_shape=False, clear_after_read=False)
        pieces = pieces.split(there(), [1, 0, 3])
        shuffled = tf.TensorArray(tf.float32, size=4).scatter([2, 0, 3, 1], there())
        grown = tf.TensorArray(tf.float32, size=0, dynamic_size=True).write(0, x[2]).write(1, -x[0])
    assert [p.shape for p in sess.run([pieces.read(i) for i in range(3)], {x: value})] == [
        (1, 3),
        (0, 3),
        (3, 3),
    ]
    check(tf.square(pieces.concat()), value**2, 2 * value)
    weights = np.arange(4, dtype=np.float32)[:, None]
    check(shuffled.stack() * weights, value[[1, 3, 0, 2]] * weights, weights[[2, 0, 3, 1]] * one)
    check(grown.stack(), [value[2], -value[0]], [-one, zero, one, zero])
    assert sess.run(grown.size(), {x: value}) == 2

    # The gradient array is found by its source name, and adds repeated writes.
    forward = rows()
    added = forward.grad("mine").write(0, x[1]).write(0, x[2])
    with tf.control_dependencies([added.flow]):
        again = forward.grad("mine").read(0)
    np.testing.assert_array_equal(sess.run(again, {x: value}), value[1] + value[2])

    with tf.device(far):
        mapped, running = tf.map_fn(lambda row: row * row, there()), tf.scan(tf.add, there())
        folded = tf.foldl(tf.multiply, there())
    check(mapped, value**2, 2 * value)
    check(running, value.cumsum(0), (4 - weights) * one)
    check(folded, value.prod(0), value.prod(0) / value)

    cleared = rows()
    with tf.control_dependencies([cleared.read(0)]):
        read_twice = cleared.read(0)
    for misuse in (
        read_twice,
        rows().read(4),
        rows().write(1, x[0]).flow,
        rows().write(4, x[0]).flow,
    ):
        with harness.raises(tf.errors.InvalidArgumentError):
            sess.run(misuse, {x: value})

harness.passed("unstack, split, scatter, grad, map_fn, scan and foldl with gradients")
