"""The keys of parts, slots and averages in checkpoints, and restoring from other keys.

fixtures/0.1.0 is what `write_fixture` gave for both models in that release. Never write it again.
"""

import pathlib

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.variables.moving_average import assign_moving_average

EARLIER = pathlib.Path(__file__).parent / "fixtures" / "0.1.0"


def table(name="table", count=2, size=4):
    cut = tf.fixed_size_partitioner(count)
    return tf.get_variable(name, [size], initializer=tf.ones_initializer(), partitioner=cut)


def joined(sess, parts):
    return np.concatenate(sess.run(list(parts))).tolist()


def trained_in_scope(tf, scope, count, prefix, restore):
    """Saves or restores a model, and gives the checkpoint's keys and the model's values."""
    cut = tf.fixed_size_partitioner(count)
    with tf.variable_scope(scope, partitioner=cut):
        w = tf.get_variable("w", [13], initializer=tf.ones_initializer())
        optimizer = tf.train.AdamOptimizer(0.5)
        train = optimizer.minimize(tf.reduce_sum(tf.multiply(w, np.arange(13, dtype="f"))))
        averages = tf.train.ExponentialMovingAverage(0.5)
        average = averages.apply(list(w))
    state = [list(w), [averages.average(part) for part in w]]
    state += [[optimizer.get_slot(part, name) for part in w] for name in "mv"]
    saver, initializer = tf.train.Saver(), tf.global_variables_initializer()
    tf.get_default_graph().finalize()
    with tf.Session() as sess:
        if restore:
            saver.restore(sess, prefix)
        else:
            for step in (initializer, train, average):
                sess.run(step)
            saver.save(sess, prefix, write_meta_graph=False)
        return tf.train.list_variables(prefix), [np.concatenate(x) for x in sess.run(state)]


def in_new_graph(*arguments):
    with tf.Graph().as_default():
        return trained_in_scope(tf, *arguments)


@pytest.mark.parametrize("scope", ["s", "dnn", "a_scope_with_a_long_name"])
def test_slots_made_in_a_scope_pass_to_and_from_stock(stock, scope, tmp_path):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    our_keys, our_values = in_new_graph(scope, 2, ours, False)
    their_keys, their_values = stock.run(trained_in_scope, scope, 2, theirs, False)
    assert [list(key) for key in our_keys] == their_keys
    np.testing.assert_array_equal(in_new_graph(scope, 2, theirs, True)[1], their_values)
    np.testing.assert_array_equal(stock.run(trained_in_scope, scope, 2, ours, True)[1], our_values)


@pytest.mark.parametrize(
    ("scope", "before", "after"),
    [("dnn", 2, 3), ("dnn", 3, 1), ("s", 11, 12), ("s", 12, 2), ("a_scope_with_a_name", 12, 11)],
)
def test_slots_made_in_a_scope_restore_into_other_parts(scope, before, after, tmp_path):
    prefix = str(tmp_path / "model")
    _, saved = in_new_graph(scope, before, prefix, False)
    np.testing.assert_array_equal(in_new_graph(scope, after, prefix, True)[1], saved)


def test_a_new_optimizer_does_not_take_the_slots_of_another(tmp_path):
    loss = tf.reduce_sum(table())
    tf.train.AdagradOptimizer(0.1).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        prefix = tf.train.Saver().save(sess, tmp_path / "model")
        with tf.variable_scope("second"):
            tf.train.AdagradOptimizer(0.1).minimize(loss)
        with pytest.raises(tf.errors.NotFoundError, match="Adagrad"):
            tf.train.Saver().restore(sess, prefix)


def test_a_part_that_is_named_alone_is_an_ordinary_tensor(tmp_path):
    parts = table()
    by_name = tf.train.Saver({part.op.name: part for part in parts})
    plain = tf.train.Saver({part.op.name: tf.Variable([7.0, 7.0]) for part in parts})
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        prefix = by_name.save(sess, tmp_path / "a")
        assert tf.train.load_variable(prefix, "table/part_0").tolist() == [1, 1]
        by_name.restore(sess, plain.save(sess, tmp_path / "b"))
        assert joined(sess, parts) == [7] * 4


def test_parts_of_two_variables_are_not_one_tensor():
    with pytest.raises(ValueError, match="same tensor"):
        tf.train.Saver({"mixed": [next(iter(table("a"))), list(table("b"))[1]]})


@pytest.mark.parametrize("scope", ["", "dnn"])
@pytest.mark.parametrize("count", [2, 3])
def test_variables_to_restore_loads_parts_from_their_averages(scope, count, tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess, tf.variable_scope(scope):
        w, other = table("w"), table("other")
        average = tf.train.ExponentialMovingAverage(0.5).apply(w)
        sess.run(tf.global_variables_initializer())
        sess.run([w.assign([1.0, 3.0, 5.0, 7.0]), other.assign(tf.zeros(4))])
        sess.run(average)
        prefix = tf.train.Saver().save(sess, tmp_path / "model")
    with tf.Session() as sess, tf.variable_scope(scope):
        w, other = table("w", count), table("other", count)
        var_list = tf.train.ExponentialMovingAverage(0.5).variables_to_restore([w])
        tf.train.Saver(var_list).restore(sess, prefix)
        assert (joined(sess, w), joined(sess, other)) == ([1, 2, 3, 4], [0] * 4)


class RowOptimizer(tf.train.GradientDescentOptimizer):
    """Has slots of other shapes than their variable."""

    def _create_slots(self, var_list):
        for variable in var_list:
            self._get_or_make_slot(variable, tf.zeros([]), "count", "Count")
            self._get_or_make_slot(variable, tf.zeros([variable.shape[0], 2]), "pairs", "Pairs")


def fixture_model():
    """The var_list of each checkpoint, by its name."""
    with tf.variable_scope("dnn"):
        w = table("w")
        tf.train.AdamOptimizer().minimize(tf.nn.l2_loss(w))
        RowOptimizer(0.1).minimize(tf.nn.l2_loss(w))
        tf.train.ExponentialMovingAverage(0.5).apply(list(w))
        mean = tf.Variable(0.0, name="mean", trainable=False)
        for value in (4.0, 8.0):
            assign_moving_average(mean, value, 0.5)
    return {
        "all": tf.global_variables(),
        "by_part": {part.op.name: part for part in w},
        "averages": tf.train.ExponentialMovingAverage(0.5, name="Mean").variables_to_restore(),
    }


def fixture_value(variable):
    """Tells each variable from all others but the second sums, which 0.1.0 did not have."""
    name = variable.op.name.replace("biased_1", "biased").replace("step_1", "step")
    name = name[max(name.rfind("dnn/"), 0) :]
    start = sum(position * ord(letter) for position, letter in enumerate(name))
    return start + np.arange(variable.shape.num_elements()).reshape(variable.shape.as_list())


def retyped_model():
    """Variables that were float64 in 0.1.0, and one that keeps its type."""
    cut = tf.fixed_size_partitioner(2)
    w = tf.get_variable("w", [3], initializer=np.zeros(3), partitioner=cut)
    tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(w), tf.train.create_global_step())
    with tf.variable_scope("wide", dtype=tf.float64):
        tf.get_variable("b", initializer=0.0)
    return {"retyped": tf.global_variables()}


def write_fixture(directory, model):
    var_lists = model()
    with tf.Session() as sess:
        for variable in tf.global_variables():
            variable.load(fixture_value(variable))
        for name, var_list in var_lists.items():
            saver = tf.train.Saver(var_list)
            saver.save(sess, f"{directory}/{name}", write_meta_graph=False, write_state=False)


@pytest.mark.parametrize("name", ["all", "by_part"])
@pytest.mark.parametrize("options", [{}, {"sharded": True, "restore_sequentially": True}])
def test_a_checkpoint_of_0_1_0_restores(name, options):
    var_list = fixture_model()[name]
    with tf.Session() as sess:
        tf.train.Saver(var_list, **options).restore(sess, EARLIER / name)
        for variable in tf.nest.flatten(var_list):
            np.testing.assert_array_equal(variable.eval(), fixture_value(variable), variable.name)


@pytest.mark.parametrize("options", [{}, {"restore_sequentially": True}])
def test_variables_that_had_another_type_in_0_1_0_restore(options):
    retyped_model()
    assert tf.train.load_variable(EARLIER / "retyped", "w/Adagrad").dtype == np.float64
    with tf.Session() as sess:
        tf.train.Saver(**options).restore(sess, EARLIER / "retyped")
        for variable in tf.global_variables():
            assert variable.dtype.base_dtype in (tf.float32, tf.int64)
            np.testing.assert_array_equal(variable.eval(), fixture_value(variable), variable.name)


def test_averages_that_0_1_0_saved_part_by_part_restore():
    var_list = fixture_model()["averages"]
    key = "dnn/w/Mean"
    with tf.Session() as sess:
        tf.train.Saver({key: var_list[key]}).restore(sess, EARLIER / "averages")
        for part in var_list[key]:
            np.testing.assert_array_equal(part.eval(), fixture_value(part))


def test_a_checkpoint_of_0_1_0_gives_a_warm_start():
    fixture_model()
    tf.train.init_from_checkpoint(EARLIER / "all", {"/": "/"})
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for variable in tf.global_variables("dnn/(w|dnn)/"):
            np.testing.assert_array_equal(variable.eval(), fixture_value(variable), variable.name)


def test_slots_made_in_a_scope_move_with_their_ids(tmp_path):
    def model(count):
        with tf.variable_scope("dnn"):
            w = table("w", count, size=7)
            optimizer = tf.train.AdagradOptimizer(0.5)
            rows = tf.nn.embedding_lookup(w, np.arange(7))
            train = optimizer.minimize(tf.reduce_sum(rows * np.arange(7, dtype="f")))
        sums = tf.nn.embedding_lookup(optimizer.get_slot(w, "accumulator"), np.arange(7))
        return train, [rows, sums]

    with tf.Graph().as_default(), tf.Session() as sess:
        train, by_id = model(2)
        sess.run(tf.global_variables_initializer())
        sess.run(train)
        saved, prefix = sess.run(by_id), tf.train.Saver().save(sess, tmp_path / "model")
    _, by_id = model(3)
    with tf.Session() as sess:
        tf.train.Saver().restore(sess, prefix)
        np.testing.assert_array_equal(sess.run(by_id), saved)
