"""Functions of variables also take a variable's slices, and its tensor found by name."""

import pytest

import shoal.v1 as tf

pytestmark = pytest.mark.parametrize("use_resource", [False, True])


def test_assign_takes_a_slice(use_resource):
    row = tf.Variable([0, 0, 0, 0], use_resource=use_resource)
    with tf.Session() as sess:
        sess.run(row.initializer)
        assert sess.run(tf.assign(row[1:3], [8, 9])).tolist() == [0, 8, 9, 0]
    with pytest.raises(TypeError):
        tf.assign(tf.constant([0, 0])[:1], [1])


def test_the_tensor_stands_for_the_variable(use_resource):
    tf.Variable(4, name="counter", use_resource=use_resource)
    found = tf.get_default_graph().get_tensor_by_name("counter:0")
    with tf.Session() as sess:
        assert not sess.run(tf.is_variable_initialized(found))
        assert sess.run(tf.report_uninitialized_variables([found])).tolist() == [b"counter"]
        assert sess.run(tf.assign(found, 5)) == 5
        assert sess.run(tf.is_variable_initialized(found))


def test_a_saver_takes_the_tensor_of_an_imported_variable(use_resource, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.Variable([4, 5], name="v", use_resource=use_resource)
    found, initializer = tf.import_graph_def(graph.as_graph_def(), None, ["v:0", "v/Assign"], "")
    saver = tf.train.Saver([found])
    with tf.Session() as sess:
        sess.run(initializer)
        prefix = saver.save(sess, tmp_path / "model")
    with tf.Session() as sess:
        saver.restore(sess, prefix)
        assert sess.run(tf.assign_add(found, [1, 1])).tolist() == [5, 6]
