"""Work on a part of a graph, counted in lines of Python, does not grow with the rest of it."""

import re
import sys
import types

import pytest

import shoal.v1 as tf


def lines_run(function, *arguments):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(earlier)
    return count


def add_layer():
    with tf.variable_scope(None, "layer") as scope:
        w = tf.get_variable("w", [], initializer=tf.zeros_initializer())
    with tf.variable_scope(scope, reuse=True):
        assert tf.get_variable("w") is w
    return scope


def work_on_one_layer(prefix):
    scope = add_layer()
    [w] = scope.trainable_variables()
    tf.train.init_from_checkpoint(prefix, {"layer/": scope.name + "/"})
    tf.train.init_from_checkpoint(prefix, {"layer/w": w.op.name})
    tf.train.Saver([w.op.outputs[0]])


def test_a_layer_costs_the_same_after_many_others(tmp_path):
    costs = []
    for count in (3, 3, 300):  # The first pays for imports.
        with tf.Graph().as_default(), tf.Session() as sess:
            for _ in range(count):
                add_layer()
            sess.run(tf.global_variables_initializer())
            prefix = tf.train.Saver().save(sess, tmp_path / str(count), write_meta_graph=False)
            work_on_one_layer(prefix)
            re.purge()
            costs.append(lines_run(work_on_one_layer, prefix))
    assert costs[2] < costs[1] + 300


@pytest.mark.parametrize("scope", ["", "a", "a/", "ab?", "a*b", "a{0}b", "a|b", "a.b", "a+", "c"])
def test_a_search_by_scope_sees_every_change_to_a_collection(scope):
    def check():
        members = tf.get_collection("things")
        expected = [m for m in members if hasattr(m, "name") and re.match(scope, m.name)]
        assert tf.get_collection("things", scope) == expected

    renamed = types.SimpleNamespace(name="b")
    for member in [*(tf.no_op(name) for name in ("b", "a/b", "ab", "a", "aa")), 7, renamed]:
        tf.add_to_collection("things", member)
        check()
    renamed.name = "a/c"
    check()
    things = tf.get_collection_ref("things")
    for change in (things.reverse, things.pop, lambda: things.insert(1, tf.no_op("a/a"))):
        change()
        check()
