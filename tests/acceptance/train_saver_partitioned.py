"""A sharded Saver over partitioned variables; restore under other partition counts."""

import glob
import os
import tempfile

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=3)
TABLE = np.random.RandomState(7).randn(23, 6).astype(np.float32)


class Model:
    """Built in the default graph, in a container of its own: it starts empty."""

    def __init__(self, name, parts, axis=0, resource=False, rows=23):
        with tf.container(name), tf.device(tf.train.replica_device_setter(ps_tasks=3)):
            self.step = tf.train.get_or_create_global_step()
            table = tf.get_variable(
                "table",
                initializer=tf.constant(TABLE[:rows]),
                use_resource=resource,
                partitioner=tf.fixed_size_partitioner(parts, axis) if parts else None,
            )
            self.note = tf.Variable("unset", name="note", trainable=False)
            self.table = tf.convert_to_tensor(table, name="whole")
            self.update = tf.train.MomentumOptimizer(0.1, 0.5).minimize(
                tf.nn.l2_loss(self.table), self.step
            )
        self.saver = tf.train.Saver(sharded=True, max_to_keep=2)


def after(steps):
    w, velocity = TABLE.astype(np.float64), 0
    for _ in range(steps):
        velocity = 0.5 * velocity + w
        w = w - 0.1 * velocity
    return w, velocity


with tempfile.TemporaryDirectory() as directory:
    prefix = os.path.join(directory, "model")
    assert tf.train.latest_checkpoint(directory) is None
    with tf.Graph().as_default(), tf.Session(worker.target) as sess:
        model = Model("writer", 5)
        tf.add_to_collection("output", model.table)
        sess.run(tf.global_variables_initializer())
        sess.run(model.note.assign("trained"))
        for step in (1, 2, 3):
            sess.run(model.update)
            assert model.saver.save(sess, prefix, global_step=model.step) == "%s-%d" % (
                prefix,
                step,
            )

    latest = tf.train.latest_checkpoint(directory)
    assert list(tf.train.get_checkpoint_state(directory).all_model_checkpoint_paths) == [
        prefix + "-2",
        latest,
    ]
    assert not glob.glob(prefix + "-1*")
    assert sorted(path[len(latest) :] for path in glob.glob(latest + "*")) == [
        ".data-00000-of-00003",
        ".data-00001-of-00003",
        ".data-00002-of-00003",
        ".index",
        ".meta",
    ]
    reader = tf.train.NewCheckpointReader(latest)
    assert reader.get_variable_to_shape_map() == {
        "global_step": [],
        "note": [],
        "table": [23, 6],
        "table/Momentum": [23, 6],
    }
    np.testing.assert_allclose(
        [reader.get_tensor("table"), reader.get_tensor("table/Momentum")], after(3), atol=1e-5
    )

    layouts = [(2, 0, False), (7, 0, True), (4, 1, False), (0, 0, True)]
    for i, layout in enumerate(layouts):
        with tf.Graph().as_default(), tf.Session(worker.target) as sess:
            model = Model("reader%d" % i, *layout)
            assert sess.run(tf.report_uninitialized_variables()).size == len(tf.global_variables())
            model.saver.restore(sess, latest)
            assert sess.run([model.step, model.note]) == [3, b"trained"]
            np.testing.assert_array_equal(sess.run(model.table), reader.get_tensor("table"))
            sess.run(model.update)  # The slots came back too.
            np.testing.assert_allclose(sess.run(model.table), after(4)[0], atol=1e-5)

    with tf.Graph().as_default(), tf.Session() as sess:  # No cluster, and no model code.
        tf.train.import_meta_graph(latest + ".meta", clear_devices=True).restore(
            sess, prefix + "-2"
        )
        np.testing.assert_allclose(sess.run(tf.get_collection("output")[0]), after(2)[0], atol=1e-5)

    with tf.Graph().as_default(), tf.Session(worker.target) as sess:
        model = Model("shorter", 2, rows=20)
        with harness.raises(tf.errors.InvalidArgumentError):
            model.saver.restore(sess, latest)
        with harness.raises(ValueError):
            model.saver.restore(sess, prefix + "-1")
        with harness.raises(tf.errors.NotFoundError, "absent"):
            tf.train.Saver([tf.Variable(0.0, name="absent")]).restore(sess, latest)

harness.passed("saved in 5 parts, restored in 2, 7, 4 (by column) and 1")
