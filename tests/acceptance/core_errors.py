"""Each mistake raises the usual class, names the culprit, and leaves the session usable."""

import time

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=1)
target, errors = workers[0].target, tf.errors

with tf.Graph().as_default():
    foreign = tf.constant(1)
with tf.device("/job:ps/task:0"):
    never_set = tf.Variable(1.0, name="never_set")
    queue = tf.FIFOQueue(4, tf.float32, [], name="line")
with tf.device("/job:worker/task:1"):
    a = tf.placeholder(tf.float32, [None, None], name="needs_feeding")
    square = tf.matmul(a, a, name="square")
    finite = tf.check_numerics(a, "went wild")
    guard = tf.Assert(tf.reduce_sum(a) > 0, ["sum too small"])
    take = queue.dequeue()
with tf.device("/job:worker/task:0"):
    downstream = tf.reduce_sum(square)  # Waits on another task, which may fail.

with harness.raises(ValueError):  # While building.
    tf.matmul(tf.zeros([2, 3]), tf.zeros([2, 3]))
with harness.raises((TypeError, ValueError)):
    tf.add(tf.constant(1), tf.constant(1.0))
tf.get_variable("once", [])
with harness.raises(ValueError, "once"):
    tf.get_variable("once", [])

sess = tf.Session(target)
cases = [
    (TypeError, "", None, {}),
    (ValueError, "missing", "missing:0", {}),
    (ValueError, "", foreign, {}),
    (ValueError, "needs_feeding", square, {a: [1.0]}),
    (TypeError, "", square, {a: square}),
    (errors.InvalidArgumentError, "needs_feeding", downstream, {}),
    (errors.InvalidArgumentError, "square", downstream, {a: np.ones([2, 3])}),
    (errors.InvalidArgumentError, "went wild", finite, {a: [[np.nan]]}),
    (errors.InvalidArgumentError, "sum too small", guard, {a: [[-1.0]]}),
    (errors.FailedPreconditionError, "never_set", downstream + never_set, {a: [[1.0]]}),
]
for error_class, text, fetch, feed in cases:
    with harness.raises(error_class, text):
        sess.run(fetch, feed)
    assert sess.run(downstream, {a: np.ones([2, 2])}) == 8

try:
    sess.run(square, {a: np.ones([2, 3])})
except errors.OpError as e:
    assert (
        e.error_code == errors.INVALID_ARGUMENT == 3 and e.op is square.op and "square" in e.message
    )

began = time.monotonic()
with harness.raises(errors.DeadlineExceededError):
    sess.run(take, options=tf.RunOptions(timeout_in_ms=300))
assert 0.25 < time.monotonic() - began < 5
with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=1000)) as impatient:
    with harness.raises(errors.DeadlineExceededError):
        impatient.run(take)
time.sleep(0.5)
sess.run(queue.enqueue(5.0))  # The abandoned dequeues must not swallow this.
sess.run(queue.close())
assert sess.run(take) == 5
with harness.raises(errors.OutOfRangeError):
    sess.run(take)
with harness.raises(errors.CancelledError):
    sess.run(queue.enqueue(6.0))

with tf.device("/job:ps/task:0"):
    forever = tf.FIFOQueue(1, tf.float32, [], name="empty").dequeue()


def blocked():
    with harness.raises(errors.CancelledError):
        sess.run(forever)


harness.in_threads(blocked, lambda: (time.sleep(1), sess.close()))
with harness.raises(RuntimeError):
    sess.run(downstream, {a: [[1.0]]})

for device in ("/job:nowhere/task:0", "/job:worker/task:9", "/job:worker/task:1/device:GPU:7"):
    with tf.Graph().as_default():
        fed = tf.placeholder(tf.float32, [])
        with tf.device(device):
            lost = tf.negative(fed, name="lost")
        with harness.raises(errors.InvalidArgumentError, "lost"), tf.Session(target) as strict:
            strict.run(lost, {fed: 1})
        with tf.Session(target, config=tf.ConfigProto(allow_soft_placement=True)) as lenient:
            if "GPU" in device:
                assert lenient.run(lost, {fed: 1}) == -1
        tf.get_default_graph().finalize()
        with harness.raises(RuntimeError):
            tf.constant(0)

harness.passed("bad feeds, remote failures, timeouts, cancellation and bad devices")
