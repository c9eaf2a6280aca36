"""FULL_TRACE says which task ran each node, and when; partition graphs agree."""

import time

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=2)
value = np.arange(9, dtype=np.float32).reshape(3, 3) / 8
with tf.device(tf.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker/task:1")):
    x = tf.placeholder(tf.float32, [3, 3])
    weights = tf.Variable(value, name="weights")
    bias = tf.Variable(value.T, name="bias")
    product = tf.matmul(x, weights, name="product")
    with tf.colocate_with(bias):  # Wins over the setter.
        shifted = tf.subtract(product, bias, name="shifted")
    with tf.device("/task:0"):  # Merged with the setter's job.
        squashed = tf.tanh(shifted, name="squashed")
    tf.exp(product, name="unused")
expected = {
    "weights": "/job:ps/task:0",
    "bias": "/job:ps/task:1",
    "product": "/job:worker/task:1",
    "shifted": "/job:ps/task:1",
    "squashed": "/job:worker/task:0",
}

with tf.Session(workers[0].target) as sess:
    sess.run(tf.global_variables_initializer())
    quiet = tf.RunMetadata()
    sess.run(squashed, {x: value}, run_metadata=quiet)
    assert not quiet.step_stats.dev_stats

    trace = tf.RunMetadata()
    began = time.time() * 1e6
    got = sess.run(
        squashed,
        {x: value},
        run_metadata=trace,
        options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True),
    )
    ended = time.time() * 1e6
np.testing.assert_allclose(got, np.tanh(value @ value - value.T), atol=1e-6)

assert trace.HasField("step_stats")
ran = harness.nodes_by_task(trace)
for name, task in expected.items():
    assert [t for t in ran if name in ran[t]] == [task], (name, ran)
assert not any("unused" in names for names in ran.values())

stats = {
    n.node_name: n
    for d in trace.step_stats.dev_stats
    for n in d.node_stats
    if n.node_name in expected
}
starts = [stats[name].all_start_micros for name in ("product", "shifted", "squashed")]
assert began - 1000 <= starts[0] <= starts[1] <= starts[2] <= ended + 1000
assert [d.size for d in stats["product"].output[0].tensor_description.shape.dim] == [3, 3]

placed = {
    n.name: tf.DeviceSpec.from_string(n.device) for g in trace.partition_graphs for n in g.node
}
assert len(trace.partition_graphs) == 4
assert {n: "/job:%s/task:%d" % (placed[n].job, placed[n].task) for n in expected} == expected
assert tf.RunMetadata.FromString(trace.SerializeToString()) == trace

harness.passed("five nodes traced on the four tasks they were placed on")
