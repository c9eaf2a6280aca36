"""Variables that come from a meta graph: their devices, their values and their Saver."""

import pytest

import shoal.v1 as tf


def exported_model(use_resource):
    with tf.Graph().as_default():
        with tf.variable_scope("", use_resource=use_resource):
            w = tf.Variable(1.0, name="w")
            table = tf.get_variable("table", [4], partitioner=tf.fixed_size_partitioner(2))
        tf.train.MomentumOptimizer(0.25, 0.9).minimize(w * w + tf.reduce_sum(table), name="train")
        return tf.train.export_meta_graph()


@pytest.mark.parametrize("use_resource", [False, True])
def test_slots_stay_beside_their_variables_under_a_device_setter(use_resource):
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
    with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
        tf.train.import_meta_graph(exported_model(use_resource), clear_devices=True)
    assert [v.device for v in tf.global_variables()] == [f"/job:ps/task:{i}" for i in "010010"]
    with tf.Session(worker.target) as sess:
        sess.run(tf.global_variables_initializer())
        sess.run("train")
        assert sess.run(tf.global_variables()[0]) == 0.5


@pytest.mark.parametrize("use_resource", [False, True])
def test_two_imports_have_values_of_their_own(use_resource):
    for scope in ("teacher", "student"):
        tf.train.import_meta_graph(exported_model(use_resource), import_scope=scope)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run("student/train")
        assert sess.run(tf.trainable_variables(".*/w")) == [1, 0.5]


def test_a_saver_is_made_if_the_scope_holds_variables(tmp_path):
    with tf.Graph().as_default():
        tf.constant(1)
        exported = tf.train.export_meta_graph()
    tf.Variable(2.0, name="tower/w")
    tf.Variable(3.0, name="other")
    assert tf.train.import_meta_graph(exported, import_scope="empty") is None
    saver = tf.train.import_meta_graph(exported, import_scope="tower")
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        prefix = saver.save(sess, tmp_path / "model")
    assert tf.train.list_variables(prefix) == [("other", []), ("tower/w", [])]


def test_a_partitioned_variable_in_a_collection_is_exported_as_its_parts():
    with tf.Graph().as_default():
        table = tf.get_variable("table", [4], partitioner=tf.fixed_size_partitioner(2))
        tf.add_to_collection(tf.GraphKeys.MODEL_VARIABLES, table)
        exported = tf.train.export_meta_graph()
    tf.train.import_meta_graph(exported)
    assert tf.model_variables() == tf.global_variables() != []
