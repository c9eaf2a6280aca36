import collections

import numpy as np
import pytest

import shoal.v1 as tf


def node_list(tf, build):
    x = tf.placeholder(tf.float32, [], "x")
    if build == "cond":
        tf.cond(x > 0, lambda: tf.cond(x > 1, lambda: x * 2, lambda: -x), lambda: x)
    else:
        tf.while_loop(
            lambda i, _: i < 3, lambda i, a: [i + 1, tf.tanh(a) * x], [0, x], maximum_iterations=5
        )
    nodes = tf.get_default_graph().get_operations()
    return {
        op.name: [op.type.removesuffix("V2"), *(t.name for t in [*op.inputs, *op.control_inputs])]
        for op in nodes
    }


def structures(tf):
    x = tf.placeholder(tf.float32, [])
    v = tf.Variable(5.0)

    def side(sign):
        return {
            "pair": (sign * x, [sign, "text"]),
            "rows": tf.IndexedSlices(tf.stack([x * sign]), tf.constant([sign + 1])),
            "sparse": tf.SparseTensor([[sign + 1]], [x], [3]),
            "variable": v,
        }

    results = [
        tf.cond(x > 0, lambda: side(1), lambda: side(-1)),
        tf.cond(x > 0, lambda: [x], lambda: -x),
        tf.cond(x > 0, lambda: [x], lambda: [-x], strict=True),
        tf.cond(x > 0, tf.no_op, tf.no_op),
        tf.cond(pred=x > 0, fn1=lambda: tf.zeros([2, 3]), fn2=lambda: tf.ones([2, 1])),
    ]
    with tf.Session() as session:
        session.run(v.initializer)
        return [session.run(results, {x: value}) for value in (2, -3)], str(
            results[-1].shape.as_list()
        )


def test_results_keep_their_structure(stock):
    stock.check(structures)


@pytest.mark.parametrize("use_resource", [False, True])
def test_only_the_chosen_branch_has_effects(use_resource):
    v = tf.Variable(0, use_resource=use_resource)
    take = tf.placeholder(tf.bool, [])
    outside = v.assign_add(100)

    def after_outside():
        with tf.control_dependencies([outside]):
            return v.assign_add(1)

    result = tf.cond(take, after_outside, lambda: tf.constant(-1))
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run(result, {take: True}) == 101
        # What was built outside runs either way.
        session.run([result, outside], {take: False})
        assert session.run(v) == 201


def test_a_cond_waits_for_the_control_dependencies_around_it():
    v = tf.Variable(0, use_resource=True)
    with tf.control_dependencies([v.assign(7)]):
        result = tf.cond(tf.constant(True), v.read_value, lambda: 0)
    with tf.Session() as session:
        assert session.run(result) == 7


def test_a_variable_made_in_a_branch_belongs_to_the_graph():
    made = []

    def branch():
        made.append(tf.get_variable("w", [], initializer=tf.ones_initializer()))
        with pytest.raises(ValueError, match="inside a loop or a branch"):
            tf.Variable(tf.constant(1.0))
        return made[0] + 1

    result = tf.cond(tf.constant(False), branch, lambda: 0.0)
    with tf.Session() as session:
        session.run(made[0].initializer)
        assert session.run([result, made[0]]) == [0, 1]


def test_a_branch_cannot_be_fetched_and_a_dead_tensor_is_an_error():
    take, inside = tf.placeholder(tf.bool, []), []

    def branch():
        inside.append(tf.constant(1.0) + 1)
        return inside[0]

    tf.cond(take, branch, lambda: 0.0)
    leaked = tf.identity(inside[0])
    with tf.Session() as session:
        with pytest.raises(ValueError, match="not fetchable"):
            session.run(inside[0], {take: True})
        assert session.run(leaked, {take: True}) == 2
        with pytest.raises(tf.errors.OpError, match="Identity"):
            session.run(leaked, {take: False})


def misused_cond(tf, mistake):
    x = tf.constant(1.0)
    mistakes = {
        "python bool": lambda: tf.cond(True, lambda: x, lambda: x),
        "not callable": lambda: tf.cond(x > 0, x, lambda: x),
        "missing": lambda: tf.cond(x > 0, lambda: x),
        "nothing": lambda: tf.cond(x > 0, lambda: None, lambda: None),
        "types": lambda: tf.cond(x > 0, lambda: x, lambda: 1),
        "counts": lambda: tf.cond(x > 0, lambda: (x, x), lambda: (x, x, x)),
        "containers": lambda: tf.cond(x > 0, lambda: [x, x], lambda: (x, x)),
        "vector": lambda: tf.cond(tf.constant([True, False]), lambda: x, lambda: x),
        "float predicate": lambda: tf.cond(x, lambda: x, lambda: x),
        "case of lists": lambda: tf.case([[x > 0, lambda: x]], lambda: x),
    }
    mistakes[mistake]()


@pytest.mark.parametrize(
    "mistake",
    [
        *("python bool", "not callable", "missing", "nothing", "types", "counts", "containers"),
        *("vector", "float predicate", "case of lists"),
    ],
)
def test_mistakes_raise_what_stock_raises(stock, mistake):
    stock.check_fails(misused_cond, mistake)


def test_branches_must_give_the_same_tensor_array():
    one, other = tf.TensorArray(tf.int32, 1), tf.TensorArray(tf.int32, 1)
    take = tf.placeholder(tf.bool, [])
    with pytest.raises(ValueError, match="same array"):
        tf.cond(take, lambda: one, lambda: other)
    written = tf.cond(take, lambda: one.write(0, 1), lambda: one.write(0, 2)).stack()
    with tf.Session() as session:
        assert [session.run(written, {take: t}).tolist() for t in (True, False)] == [[1], [2]]


def test_case_takes_the_first_true_predicate():
    x = tf.placeholder(tf.int32, [])
    pairs = [(tf.less(x, 5, name="b"), lambda: 5), (tf.less(x, 9, name="a"), lambda: 9)]
    results = [
        tf.case(pairs, lambda: -1),
        tf.case(collections.OrderedDict(pairs), lambda: -1),
        tf.case(dict(pairs), lambda: -1),
    ]
    with tf.Session() as session:
        found = [session.run(results, {x: value}) for value in (0, 7, 20)]
    np.testing.assert_array_equal(found, [[5, 5, 9], [9, 9, 9], [-1, -1, -1]])


@pytest.mark.parametrize(
    ("default", "exclusive", "bad", "message"),
    [
        (lambda: -1, True, 0, "at most one"),
        (None, True, 20, "exactly one"),
        (None, False, 20, "none"),
    ],
)
def test_case_checks_its_predicates(default, exclusive, bad, message):
    x = tf.placeholder(tf.int32, [])
    result = tf.case([(x < 5, lambda: 5), (x < 9, lambda: 9)], default, exclusive)
    with tf.Session() as session:
        assert session.run(result, {x: 7}) == 9
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            session.run(result, {x: bad})


@pytest.mark.parametrize("build", ["cond", "while_loop"])
def test_nodes_have_stock_names_and_edges(stock, build):
    stock.check(node_list, build)


@pytest.mark.parametrize(
    ("types", "joined"),
    [
        ((tf.int32, tf.int64), tf.int64),
        ((tf.int64, tf.int32), tf.int64),
        ((tf.int32,) * 2, tf.int32),
    ],
)
def test_slices_are_joined_in_the_wider_index_type(types, joined):
    def rows(index, dtype):
        parts = tf.constant([index], dtype), tf.constant([9, 2], dtype)
        return lambda: tf.IndexedSlices(tf.ones([1, 2]), *parts)

    taken = tf.placeholder(tf.bool, [])
    chosen = tf.cond(taken, rows(4, types[0]), rows(5, types[1]))
    assert chosen.indices.dtype == chosen.dense_shape.dtype == joined
    with tf.Session() as session:
        assert [session.run(chosen, {taken: x}).indices[0] for x in (True, False)] == [4, 5]


@pytest.mark.parametrize("taken", [False, True])
def test_a_step_that_waits_for_an_update_in_a_branch_runs_whichever_is_taken(taken):
    count, w, updates = tf.Variable(0), tf.Variable(1.0), []
    tf.cond(tf.constant(taken), lambda: updates.append(count.assign_add(1)) or 1, lambda: 0)
    with tf.control_dependencies(updates):
        train = tf.train.GradientDescentOptimizer(0.25).minimize(w * w, var_list=[w])
        seen = count.read_value() + 0
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run([train, seen])[1] == taken
        assert session.run(w) == 0.5


def test_waiting_for_a_branch_does_not_run_a_node_more_often_than_its_loop():
    evens, rounds = (tf.Variable(0, use_resource=True) for _ in range(2))

    def body(i):
        updates = []
        tf.cond(tf.equal(i % 2, 0), lambda: updates.append(evens.assign_add(1)) or 1, lambda: 0)
        with tf.control_dependencies(updates):
            counted = rounds.assign_add(1)
        with tf.control_dependencies([counted]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 5, body, [0])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(loop)
        assert session.run([evens, rounds]) == [3, 5]
