import collections
import threading

import numpy as np
import pytest

import shoal.v1 as tf


def results_of(tf, loop):
    def count(body, *variables, **options):
        return tf.while_loop(
            lambda i, *_: i < 3,
            lambda i, *rest: [i + 1, *body(i, *rest)],
            [0, *variables],
            **options,
        )

    def grow_rows(i, rows):
        return [
            tf.IndexedSlices(
                tf.concat([rows.values, [[1.0]]], 0), tf.concat([rows.indices, [i]], 0)
            )
        ]

    rows = tf.IndexedSlices(tf.constant([[5.0]]), tf.constant([7]))
    sparse = tf.SparseTensor([[1]], [2.0], [4])
    outside = tf.constant(9)
    x = np.arange(1.0, 7.0).reshape(3, 2)
    loops = {
        "single": lambda: tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0]),
        "same structure": lambda: tf.while_loop(
            lambda i: i < 3, lambda i: [i + 1], [0], return_same_structure=True
        ),
        "single, limited": lambda: tf.while_loop(
            lambda i: True, lambda i: i + 2, [0], maximum_iterations=4
        ),
        "int64 limit": lambda: count(
            lambda i, a: [a], 1, maximum_iterations=tf.constant(2, tf.int64)
        ),
        "nested": lambda: count(
            lambda i, d: [{"a": (d["a"][1], d["a"][0]), "b": d["b"] + "x"}], {"a": (1, 2), "b": ""}
        ),
        "invariant result": lambda: count(lambda i, a, b: [outside, 4], 0, 0),
        "no iterations": lambda: tf.while_loop(
            lambda i, _: i < 0, lambda i, _: (i + 1, outside), [0, 5]
        ),
        "slices": lambda: count(
            grow_rows, rows, shape_invariants=[tf.TensorShape([]), tf.TensorShape([None, 1])]
        ),
        "sparse": lambda: count(
            lambda i, s: [tf.SparseTensor(s.indices, s.values * 2, s.dense_shape)], sparse
        ),
        "array": lambda: count(lambda i, a: [a.write(i, i * i)], tf.TensorArray(tf.int32, 3))[
            1
        ].stack(),
        "loop in condition": lambda: tf.while_loop(
            lambda i: count(lambda j, s: [s + i], 0)[1] < 10, lambda i: i + 1, [0]
        ),
        "map": lambda: tf.map_fn(
            lambda r: (r[0] * r[1], {"n": tf.size(r[0])}), (x, -x), (tf.float64, {"n": tf.int32})
        ),
        "map of nothing": lambda: tf.map_fn(lambda r: r * 2, np.zeros([0, 2])),
        "scan": lambda: tf.scan(lambda s, r: (s[1], s[0] + s[1] * r), x, (x[0], x[1])),
        "scan back": lambda: tf.scan(lambda s, r: s * 10 + r, x, reverse=True),
        "foldl": lambda: tf.foldl(lambda s, r: s * 10 + r[0] - r[1], (x, x * x), x[2]),
        "foldr": lambda: tf.foldr(lambda s, r: s * 10 + r, x),
    }
    results = loops[loop]()
    shapes = [str(t.shape.as_list()) for t in tf.nest.flatten(results) if isinstance(t, tf.Tensor)]
    with tf.Session() as session:
        return session.run(results), shapes, isinstance(results, list), isinstance(results, tuple)


@pytest.mark.parametrize(
    "loop",
    [
        *(
            "single",
            "same structure",
            "single, limited",
            "int64 limit",
            "nested",
            "invariant result",
        ),
        *(
            "no iterations",
            "slices",
            "sparse",
            "array",
            "loop in condition",
            "map",
            "map of nothing",
        ),
        *("scan", "scan back", "foldl", "foldr"),
    ],
)
def test_results_are_stock_s(stock, loop):
    stock.check(results_of, loop)


def misused_loop(tf, mistake):
    def loop(body, variables=(0, [1.0]), **options):
        return tf.while_loop(
            lambda i, _: i < 3, body, [tf.constant(v) for v in variables], **options
        )

    def leak():
        inside = []
        loop(lambda i, x: (i + 1, inside.append(x * 2) or x))
        return inside[0] + 1

    def keep(i, x):
        return i + 1, x

    mistakes = {
        "grows": lambda: loop(lambda i, x: (i + 1, tf.concat([x, x], 0))),
        "bad invariant": lambda: loop(
            keep, shape_invariants=[tf.TensorShape([]), tf.TensorShape([2])]
        ),
        "too few": lambda: loop(lambda i, x: [i + 1]),
        "no variables": lambda: tf.while_loop(lambda: True, list, []),
        "not callable": lambda: loop(None),
        "no parallelism": lambda: loop(keep, parallel_iterations=0),
        "vector limit": lambda: loop(keep, maximum_iterations=[1, 2]),
        "leak": leak,
        "map of a scalar": lambda: tf.map_fn(tf.square, tf.constant(1.0)),
        "uneven rows": lambda: tf.map_fn(lambda r: r, (tf.zeros([2]), tf.zeros([3]))),
    }
    mistakes[mistake]()


@pytest.mark.parametrize(
    "mistake",
    [
        *("grows", "bad invariant", "too few", "no variables", "not callable", "no parallelism"),
        *("vector limit", "leak", "map of a scalar", "uneven rows"),
    ],
)
def test_mistakes_raise_what_stock_raises(stock, mistake):
    stock.check_fails(misused_loop, mistake)


def test_the_graph_still_runs_after_a_body_has_failed():
    def body(i):
        raise KeyError("from the body")

    with pytest.raises(KeyError, match="from the body"):
        tf.while_loop(lambda i: i < 3, body, [0])
    with pytest.raises(TypeError, match="enters the loop as int32"):
        tf.while_loop(lambda i: i < 3, lambda i: tf.constant(1.0), [0])
    after = tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
    assert after.op.name == "while_2/Exit"
    with tf.Session() as session:
        assert session.run(after) == 3


def test_named_tuples_are_loop_variables():
    State = collections.namedtuple("State", "i total")
    last = tf.while_loop(lambda i, _: i < 4, lambda i, total: State(i + 1, total + i), State(0, 0))
    with tf.Session() as session:
        assert session.run(last).total == 6


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_effect_that_needs_no_loop_variable_happens_once_an_iteration(use_resource):
    v = tf.Variable(0, use_resource=use_resource)
    one = tf.constant(1)

    def inner(j):
        with tf.control_dependencies([v.assign_add(one)]):
            return j + 1

    def outer(i):
        with tf.control_dependencies([tf.while_loop(lambda j: j < 3, inner, [one])]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 4, outer, [0])
    with tf.Session() as session:
        session.run(v.initializer)
        session.run(loop)
        assert session.run(v) == 8


def test_a_body_may_wait_for_a_node_outside_its_loops():
    v = tf.Variable(0, use_resource=True)
    setup = v.assign(5)

    def inner(total):
        with tf.control_dependencies([setup]):
            return total + v.read_value()

    loop = tf.while_loop(
        lambda t: t < 30, lambda t: tf.while_loop(lambda u: u < t + 8, inner, [t]), [0]
    )
    with tf.Session() as session:
        assert session.run(loop) == 30


def test_a_value_from_the_condition_does_not_start_another_iteration():
    seen = []

    def proceed(i):
        seen.append(i + 1)
        return i < 3

    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=20_000)) as session:
        assert session.run(tf.while_loop(proceed, lambda i: seen[0], [0])) == 3


def test_the_inside_of_a_loop_can_be_neither_fetched_nor_fed():
    inside = []
    loop = tf.while_loop(lambda i: i < 3, lambda i: inside.append(i + 1) or inside[0], [0])
    with tf.Session() as session:
        with pytest.raises(ValueError, match="not fetchable"):
            session.run(inside[0])
        with pytest.raises(ValueError, match="may not be fed"):
            session.run(loop, {inside[0]: 1})


def test_a_loop_that_never_ends_yields_to_a_timeout():
    workers, _ = tf.test.create_local_cluster(2, 0)

    def body(i):
        with tf.device("/job:worker/task:1"):
            return i + 1

    endless = tf.while_loop(lambda i: True, body, [np.int64(0)])
    with tf.Session(workers[0].target) as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(endless, options=tf.RunOptions(timeout_in_ms=50))
        assert session.run(tf.while_loop(lambda i: i < 3, body, [0])) == 3


def test_iterations_overlap():
    """The first iteration waits for what the third one does."""
    queue = tf.FIFOQueue(1, tf.int32, [[]])

    def body(i, total):
        def give():
            with tf.control_dependencies([queue.enqueue(7)]):
                return tf.constant(0)

        return i + 1, total + tf.case(
            [(tf.equal(i, 0), queue.dequeue), (tf.equal(i, 2), give)], lambda: 0
        )

    overlapping, serial = (
        tf.while_loop(lambda i, _: i < 3, body, [0, 0], parallel_iterations=p)[1] for p in (3, 2)
    )
    with tf.Session() as session:
        assert session.run(overlapping, options=tf.RunOptions(timeout_in_ms=20_000)) == 7
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(serial, options=tf.RunOptions(timeout_in_ms=50))


def test_a_device_function_sees_every_node_of_a_loop_and_its_gradient():
    seen = set()
    with tf.device(lambda op: seen.add(op.name) or op.device):
        x = tf.constant(2.0)
        tf.gradients(tf.while_loop(lambda y: y < 9, lambda y: y * x, [x]), x)
    types = {tf.get_default_graph().get_operation_by_name(name).type for name in seen}
    assert {"Enter", "Merge", "LoopCond", "NextIteration", "Exit"} <= types
    assert any(name.startswith("gradients/while/mul_grad/") for name in seen)


@pytest.mark.parametrize("by_callable", [False, True])
def test_a_step_may_start_while_another_thread_builds_a_loop(by_callable):
    graph, results = tf.get_default_graph(), []

    def run_a_new_node():
        with graph.as_default():
            node = tf.constant(5)
        results.append(session.make_callable(node)() if by_callable else session.run(node))

    def body(i):
        other.start()
        other.join(0.05)
        return i + 1

    other = threading.Thread(target=run_a_new_node, daemon=True)
    with tf.Session() as session:
        loop = tf.while_loop(lambda i: i < 3, body, [0])
        other.join(20)
        assert (results, session.run(loop)) == ([5], 3)
