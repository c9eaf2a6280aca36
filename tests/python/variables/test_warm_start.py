"""init_from_checkpoint: what a name or a scope covers."""

import pytest

import shoal.v1 as tf

SAVED = [7, 8, 9, 10]
ZEROS = [0, 0, 0, 0]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.Variable(5000, name="global_step")
        tf.Variable([5.0, 6.0], name="half")
        for name in ("w", "old/w", "old/inner/w"):
            tf.Variable(SAVED, dtype=tf.float32, name=name)
        tf.Variable([2.0] * 4, name="other")
        sess.run(tf.global_variables_initializer())
        return tf.train.Saver().save(sess, tmp_path_factory.mktemp("run") / "model")


def zeros(name, parts=0):
    cut = tf.fixed_size_partitioner(parts) if parts else None
    return tf.get_variable(name, [4], initializer=tf.zeros_initializer(), partitioner=cut)


def first_values(*variables):
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return [value.tolist() for value in sess.run(variables)]


def test_a_scope_covers_only_what_get_variable_made(prefix):
    step, w = tf.Variable(0, name="global_step", trainable=False), zeros("w")
    tf.metrics.mean(w)
    tf.train.init_from_checkpoint(prefix, {"/": "/"})
    assert first_values(step, w) == [0, SAVED]


def test_a_scope_covers_inner_scopes_and_parts(prefix):
    variables = zeros("new/w", parts=3), zeros("new/inner/w"), zeros("newer/w")
    tf.train.init_from_checkpoint(prefix, {"old/": "new/"})
    assert first_values(*variables) == [SAVED, SAVED, ZEROS]


def test_a_scope_goes_by_the_name_that_get_variable_was_given(prefix):
    tf.constant(0, name="w")
    w = zeros("w")
    tf.train.init_from_checkpoint(prefix, {"/": "/"})
    assert (w.op.name, first_values(w)) == ("w_1", [SAVED])


def test_a_scope_with_nothing_in_it_is_reported(prefix, caplog):
    tf.Variable(ZEROS, name="new/w")
    tf.get_logger().addHandler(caplog.handler)
    try:
        tf.train.init_from_checkpoint(prefix, {"old/": "new/"})
    finally:
        tf.get_logger().removeHandler(caplog.handler)
    assert "sets nothing in the scope 'new/'" in caplog.text


def test_only_the_slots_of_parts_may_be_missing(prefix):
    w = zeros("w", parts=2)
    tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(w))
    tf.train.init_from_checkpoint(prefix, {"/": "/"})
    assert first_values(w) == [SAVED]
    tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(zeros("other")))
    with pytest.raises(ValueError, match="no tensor 'other/Adagrad'"):
        tf.train.init_from_checkpoint(prefix, {"/": "/"})


def test_one_tensor_starts_variables_given_in_any_way(prefix):
    a, b, c, d = (zeros(name, parts=2) for name in "abcd")
    plain = tf.Variable(ZEROS, dtype=tf.float32, name="plain")
    pairs = [("w", a), ("w", "b"), ("w", list(c)), ("half", list(d)[1]), ("w", "plain")]
    tf.train.init_from_checkpoint(prefix, pairs)
    assert first_values(a, b, c, d, plain) == [SAVED, SAVED, SAVED, [0, 0, 5, 6], SAVED]


def test_imported_parts_are_found_by_the_name_of_the_whole(prefix):
    with tf.Graph().as_default():
        zeros("table", parts=2)
        exported = tf.train.export_meta_graph()
    tf.train.import_meta_graph(exported)
    tf.train.init_from_checkpoint(prefix, {"w": "table"})
    assert first_values(*tf.global_variables()) == [SAVED[:2], SAVED[2:]]


def test_averages_start_where_their_variable_does(prefix):
    a, b = zeros("a", parts=2), zeros("b")
    averages = tf.train.ExponentialMovingAverage(0.5)
    averages.apply()
    tf.train.init_from_checkpoint(prefix, {"other": averages.average(b)})
    tf.train.init_from_checkpoint(prefix, [("w", a), ("w", b)])
    assert first_values(averages.average(a), averages.average(b)) == [SAVED, [2] * 4]
