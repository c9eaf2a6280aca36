"""A variable cut into 200 shards, dealt round-robin over 20 ps tasks, read back whole."""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

PS, SHARDS, PER_SHARD = 20, 200, 64
(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=PS)
rng = np.random.RandomState(1)
long_value = rng.randn(SHARDS * PER_SHARD).astype(np.float32)
wide_value = rng.randn(3, 10).astype(np.float32)

with tf.device(tf.train.replica_device_setter(ps_tasks=PS)):
    long = tf.get_variable(
        "long",
        [SHARDS * PER_SHARD],
        tf.float32,
        partitioner=tf.variable_axis_size_partitioner(max_shard_bytes=4 * PER_SHARD),
    )
    with tf.variable_scope("layer", partitioner=tf.fixed_size_partitioner(4, axis=1)):
        wide = tf.get_variable("wide", initializer=tf.constant(wide_value))
    with tf.variable_scope("layer", reuse=True, partitioner=tf.fixed_size_partitioner(4, axis=1)):
        assert list(tf.get_variable("wide", [3, 10]))[0] is list(wide)[0]
    whole = tf.convert_to_tensor(long)
    total = tf.reduce_sum(whole)

shards = list(long)
assert [s.op.name for s in shards] == ["long/part_%d" % i for i in range(SHARDS)]
assert [s.device for s in shards] == ["/job:ps/task:%d" % (i % PS) for i in range(SHARDS)]
assert [s.shape.as_list() for s in wide] == [[3, 3], [3, 3], [3, 2], [3, 2]]
assert [s.device for s in wide] == ["/job:ps/task:%d" % i for i in range(4)]
assert whole.shape.as_list() == [SHARDS * PER_SHARD] and total.device == "/job:worker"
assert len(tf.global_variables()) == len(tf.trainable_variables()) == SHARDS + 4

with tf.Session(worker.target) as sess:
    tf.global_variables_initializer().run(session=sess)
    # The default initializer is Glorot uniform, scaled by the whole shape, fresh for each shard.
    start = sess.run(whole)
    limit = np.sqrt(3.0 / (SHARDS * PER_SHARD))
    assert (
        np.abs(start).max() <= limit * 1.0001 and abs(start.std() * np.sqrt(3) / limit - 1) < 0.05
    )
    assert len({row.tobytes() for row in start.reshape(SHARDS, PER_SHARD)}) == SHARDS
    np.testing.assert_array_equal(np.concatenate(sess.run(shards)), start)

    sess.run([s.assign(row).op for s, row in zip(shards, long_value.reshape(SHARDS, PER_SHARD))])
    for _ in range(5):
        np.testing.assert_array_equal(sess.run(whole), long_value)
    np.testing.assert_allclose(sess.run(total), long_value.sum(dtype=np.float64), atol=1e-2)
    np.testing.assert_array_equal(sess.run(tf.convert_to_tensor(wide)), wide_value)

harness.passed("%d shards on %d ps tasks read back in order" % (SHARDS, PS))
