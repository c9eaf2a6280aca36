"""tf.while_loop with its body spread over tasks: data-dependent, nested, stateful, failing."""

import harness
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=3, num_ps=1)


def task(i):
    return tf.device("/job:worker/task:%d" % i)


with tf.device("/job:ps/task:0"):
    ledger = tf.Variable(0, use_resource=True)
with task(0):
    n = tf.placeholder(tf.int32, [])


def collatz_body(value, steps):
    def halve():
        with task(1):
            return value // 2

    def triple():
        with task(2):
            return 3 * value + 1

    return tf.cond(tf.equal(value % 2, 0), halve, triple), steps + 1


def triangle(parallel):
    def outer(i, total):
        def inner(j, subtotal):
            with task(2):
                term = (i + 1) * (j + 2)
            return j + 1, subtotal + term

        with task(1):
            _, total = tf.while_loop(
                lambda j, _: j < i, inner, [0, total], parallel_iterations=parallel
            )
        return i + 1, total

    return tf.while_loop(lambda i, _: i < n, outer, [0, 0], parallel_iterations=parallel)[1]


def grow(i, row):
    with task(2):
        return i + 1, tf.concat([row, [i * i]], 0)


def deposit(i):
    with tf.control_dependencies([ledger.assign_add(i)]), task(1):
        return i + 1


def fragile(i):
    with task(2), tf.control_dependencies([tf.Assert(i < 5, ["went too far"])]):
        return i + 1


with task(0):
    collatz = tf.while_loop(lambda value, _: value > 1, collatz_body, (n, 0))[1]
    capped = tf.while_loop(lambda value, _: value > 1, collatz_body, (n, 0), maximum_iterations=3)[
        0
    ]
    triangles = [triangle(1), triangle(10)]
    squares = tf.while_loop(
        lambda i, _: i < n,
        grow,
        [0, tf.zeros([0], tf.int32)],
        shape_invariants=[tf.TensorShape([]), tf.TensorShape([None])],
    )[1]
    deposits = tf.while_loop(lambda i: i < n, deposit, [0])
    failing = tf.while_loop(lambda i: i < n, fragile, [0])
    skipped = tf.cond(
        n > 4, lambda: triangle(4), lambda: tf.constant(-1)
    )  # A whole loop may be dead.


def triangle_sum(k):
    return sum((i + 1) * (j + 2) for i in range(k) for j in range(i))


with tf.Session(workers[0].target) as sess:
    sess.run(ledger.initializer)
    assert [sess.run(collatz, {n: k}) for k in (1, 6, 27)] == [0, 8, 111]
    assert sess.run(capped, {n: 27}) == 124
    for k in (0, 1, 7):
        assert sess.run(triangles, {n: k}) == [triangle_sum(k)] * 2
        assert sess.run(squares, {n: k}).tolist() == [i * i for i in range(k)]
        assert sess.run(skipped, {n: k}) == (triangle_sum(k) if k > 4 else -1)
    assert sess.run(deposits, {n: 300}) == 300 and sess.run(ledger) == sum(range(300))
    with harness.raises(tf.errors.InvalidArgumentError, "went too far"):
        sess.run(failing, {n: 1000})
    assert sess.run(failing, {n: 5}) == 5
    # Steps running the same loop at once do not see each other's iterations.
    got = harness.in_threads(*[lambda k=k: sess.run(triangles[1], {n: k}) for k in (5, 6, 7, 8)])
    assert got == [triangle_sum(k) for k in (5, 6, 7, 8)]

harness.passed("Collatz, nested, growing, stateful and failing loops over four tasks")
