"""What tf.gradients does with whole graphs: its options, branches, loops and errors."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.finite_differences import check_gradient, spread


def repeat(count, body, *state, **options):
    """`body(i, *state)`, `count` times."""

    def step(i, *values):
        return [i + 1, *tf.nest.flatten(body(i, *values))]

    return tf.while_loop(lambda i, *_: i < count, step, [0, *state], **options)[1:]


def is_even(i):
    return tf.equal(i % 2, 0)


def pair(x):
    return tf.reshape(x[0], [2])


def branches(x, w):
    inner = tf.cond(
        x[0, 0] > 9, lambda: x, lambda: tf.cond(x[0, 0] < 9, lambda: tf.sin(x) * w, lambda: -w)
    )
    return tf.cond(w[0, 0] < 9, lambda: (inner * x, w), lambda: (x, x))


def plain_loop(x, w):
    return repeat(3, lambda i, a: tf.tanh(a * pair(w) + 0.5), pair(x))


def loop_that_never_runs(x, w):
    return repeat(0, lambda i, a: a * pair(w), pair(x))


def coupled_variables(x, w):
    """Only one result is used. An outside value overwrites one variable, and one is idle."""
    return repeat(4, lambda i, a, b, c, d: (tf.sin(b), a * c, pair(w), d * a), *[pair(x)] * 4)[0]


def growing_variable(x, w):
    def body(i, a):
        return tf.concat([tf.sin(a), pair(w) * a[0]], 0)

    shapes = [tf.TensorShape([]), tf.TensorShape([None])]
    return repeat(3, body, pair(x), shape_invariants=shapes)


def value_from_the_condition(x, w):
    seen = []

    def proceed(i, a):
        seen.append(tf.sin(a))
        return i < 3

    return tf.while_loop(proceed, lambda i, a: (i + 1, seen[0] * a * pair(w)), [0, pair(x)])[1]


def branch_in_loop(x, w):
    def body(i, a):
        return tf.cond(
            is_even(i),
            lambda: tf.sin(a * pair(w)),
            lambda: tf.cond(i > 2, lambda: a, lambda: a * a),
        )

    return repeat(5, body, pair(x))


def loops_in_branches(x, w):
    def side(sign):
        return tf.cond(sign * x[0, 0] > 0, lambda: plain_loop(x, w), lambda: pair(w))

    return side(1) * side(-1)


def three_loops_deep(x, w):
    def middle(j, b):
        def run():
            return repeat(j, lambda k, c: tf.sin(c * pair(w) + b), b)

        return tf.cond(tf.not_equal(j, 1), run, lambda: b * b)

    return repeat(5, lambda i, a: tf.tanh(repeat(i, middle, a)[0]), pair(x))


def arrays_in_loops(x, w):
    rows = tf.reshape(x, [3, 2])
    return tf.map_fn(lambda r: tf.scan(lambda s, v: tf.sin(s * v), tf.reshape(w, [3, 2]), r), rows)


def array_that_feeds_itself(x, w):
    first = tf.TensorArray(tf.float64, 4, clear_after_read=False).write(0, pair(x))
    return repeat(3, lambda i, a: a.write(i + 1, tf.sin(a.read(i) * pair(w))), first)[0].stack()


def lookups(x, w):
    def body(i, a):
        row = tf.cond(
            is_even(i), lambda: tf.gather(w, [i % 3, 0]), lambda: tf.gather(x, np.int64([1]))
        )
        return repeat(i, lambda j, b: tf.sin(b * pair(row) + pair(tf.gather(w, [j]))), a)

    return repeat(4, body, np.ones(2))


GRAPHS = [
    *(branches, plain_loop, loop_that_never_runs, coupled_variables, growing_variable),
    *(value_from_the_condition, branch_in_loop, loops_in_branches, three_loops_deep),
    *(arrays_in_loops, array_that_feeds_itself, lookups),
]
X, W = spread(3, 2, low=-1, high=1), spread(3, 2, low=-1, high=1, seed=1)


@pytest.mark.parametrize("variables", [None, "ref", "resource"])
@pytest.mark.parametrize("graph", GRAPHS)
def test_control_flow_matches_finite_differences(graph, variables):
    check_gradient(graph, X, W, variables=variables)
    check_gradient(graph, X, W, variables=variables, static_shape=lambda shape: None)


def test_a_gradient_through_branches_can_be_differentiated():
    def slope(x, w):
        return tf.gradients(branches(x, w), [x, w])

    check_gradient(slope, X, W)


@pytest.mark.parametrize("inside", ["branch", "loop"])
@pytest.mark.parametrize("use_resource", [False, True])
def test_a_gradient_asked_for_inside_control_flow_stays_there(inside, use_resource):
    w = tf.Variable(3.0, use_resource=use_resource)
    square = tf.cond(w > 0, lambda: w * w, lambda: -w)

    def slope(scale):
        return tf.gradients(repeat(2, lambda j, y: y * w, scale * square), w)[0]

    if inside == "branch":
        result, expected = tf.cond(w > 0, lambda: slope(2.0), lambda: 0.0), 2 * 108
    else:
        result, expected = repeat(3, lambda i, t: t + slope(tf.to_float(i)), 0.0)[0], 3 * 108
    with tf.Session() as session:
        session.run(w.initializer)
        assert session.run(result) == expected


def test_a_loop_that_has_run_can_be_differentiated_twice_over():
    x = tf.constant(2.0)
    (y,) = repeat(3, lambda i, a: a * x, x)
    with tf.Session() as session:
        assert session.run(y) == 16
        first = tf.gradients(y, x)
        assert session.run(first) == [32]
        assert session.run([first, tf.gradients(y * y, x)]) == [[32], [1024]]


def test_saving_values_for_a_gradient_does_not_stop_iterations_from_overlapping():
    """The first iteration's saved value waits for what the third iteration does."""
    queue, x = tf.FIFOQueue(1, tf.float32, [[]]), tf.constant(2.0)

    def body(i, total):
        def give():
            with tf.control_dependencies([queue.enqueue(7.0)]):
                return tf.constant(1.0)

        return total + x * tf.case(
            [(tf.equal(i, 0), queue.dequeue), (tf.equal(i, 2), give)], lambda: 0.5
        )

    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=20_000)) as session:
        assert session.run(tf.gradients(repeat(3, body, 0.0), x)) == [8.5]


def with_options(tf, option):
    a = tf.constant([1.0, 2.0])
    b = a * a
    y = b * a + tf.stop_gradient(b)
    apart = tf.Variable([[1.0]], use_resource=True)
    loop = tf.while_loop(lambda v: v[0] < 3, lambda v: v + a, [a], back_prop=False)
    options = {
        "plain": lambda: tf.gradients([y, b], [a, b, y, apart]),
        "grad_ys": lambda: tf.gradients([y, b], a, grad_ys=[[2.0, 3.0], None]),
        "stop_gradients": lambda: tf.gradients(y, [a, b], stop_gradients=[b]),
        "zeros": lambda: tf.gradients(y, [apart], unconnected_gradients="zero"),
        "gated": lambda: tf.gradients(y, a, gate_gradients=True, aggregation_method=2),
        "through integers": lambda: tf.gradients(tf.to_float(tf.to_int32(a)), a),
        "no back_prop": lambda: tf.gradients(loop, a),
        "sparse": lambda: tf.gradients([tf.gather(a, [1]), tf.gather(a, [1, 0])], a),
    }
    gradients = options[option]()
    with tf.Session() as session:
        values = [None if g is None else session.run(tf.convert_to_tensor(g)) for g in gradients]
    return values, [isinstance(g, tf.IndexedSlices) for g in gradients]


@pytest.mark.parametrize(
    "option",
    [
        "plain",
        "grad_ys",
        "stop_gradients",
        "zeros",
        "gated",
        "through integers",
        "no back_prop",
        "sparse",
    ],
)
def test_options_mean_what_they_do_in_stock(stock, option):
    stock.check(with_options, option)


def test_a_lookup_in_a_loop_gives_only_the_rows_that_it_used():
    table = tf.Variable(np.ones([1000, 2]), use_resource=True)
    (gradient,) = tf.gradients(
        repeat(3, lambda i, a: 2 * a + tf.gather(table, [i * 7]), np.zeros([1, 2])), table
    )
    with tf.Session() as session:
        session.run(table.initializer)
        rows = session.run(gradient)
    assert rows.indices.tolist() == [0, 7, 14]
    assert rows.values.tolist() == [[4, 4], [2, 2], [1, 1]]
    assert rows.dense_shape.tolist() == [1000, 2]


@pytest.mark.parametrize("colocate", [False, True])
def test_gradients_are_colocated_only_on_request(colocate):
    x = tf.constant(2.0)
    with tf.device("/job:far"):
        y = tf.tanh(x)
    with tf.device("/job:near"):
        (gradient,) = tf.gradients(y, x, colocate_gradients_with_ops=colocate)
    assert gradient.device == ("/job:far" if colocate else "/job:near")


def test_an_op_without_a_gradient_is_named():
    x = tf.constant([1.0])
    distinct, _ = tf.unique(x, name="culprit")
    with pytest.raises(LookupError, match=r"'culprit' \(op type: Unique\)"):
        tf.gradients(distinct, x)
    assert tf.gradients(tf.stop_gradient(distinct), x) == [None]
    with pytest.raises(LookupError, match="on purpose"):
        tf.gradients(tf.raw_ops.PreventGradient(input=x, message="on purpose"), x)


def test_what_a_loop_cannot_give_is_an_error_and_never_a_wrong_number():
    x, inside = tf.constant(2.0), []
    (y,) = repeat(3, lambda i, a: inside.append(tf.sin(a)) or inside[0], x)
    with pytest.raises(tf.errors.UnimplementedError, match="itself a gradient"):
        tf.gradients(tf.gradients(y, x), x)
    with pytest.raises(ValueError, match="inside that loop"):
        tf.gradients(y, inside)
    with pytest.raises(tf.errors.UnimplementedError, match="earlier iterations"):
        repeat(3, lambda i, a: tf.gradients(a * a, x), x)
    with pytest.raises(tf.errors.UnimplementedError, match="later loop"):
        repeat(3, lambda i, a: tf.gradients(y * y, x), 0.0)


def test_bad_grad_ys_are_refused():
    x = tf.constant(2.0)
    with pytest.raises(ValueError, match="grad_ys"):
        tf.gradients([x, x], x, grad_ys=[1.0])
    with pytest.raises(TypeError, match="float64"):
        tf.gradients(x, x, grad_ys=tf.constant(1.0, tf.float64))


def _imported(function, x, w, rearrange=lambda graph_def, names: graph_def):
    """`function` of `x` and `w`, built in another graph."""
    with tf.Graph().as_default() as source:
        ys = function(*(tf.placeholder(tf.float64, [3, 2], name) for name in "xw"))
        names = [y.name for y in tf.nest.flatten(ys)]
    return tf.import_graph_def(rearrange(source.as_graph_def(), names), {"x": x, "w": w}, names)


def _pruned_and_reversed(graph_def, names):
    nodes = {node.name: node for node in graph_def.node}
    kept, waiting = {}, ["x", "w", *names]
    while waiting:
        name = waiting.pop().lstrip("^").partition(":")[0]
        if name not in kept:
            kept[name] = nodes[name]
            waiting += nodes[name].input
    return tf.GraphDef(node=kept.values())


@pytest.mark.parametrize("graph", GRAPHS)
def test_imported_control_flow_matches_finite_differences(graph):
    check_gradient(lambda x, w: _imported(graph, x, w), X, W)
    check_gradient(lambda x, w: _imported(graph, x, w, _pruned_and_reversed), X, W)


def test_a_branch_that_is_imported_into_a_loop_has_a_gradient():
    def function(x, w):
        def body(i, a):
            return tf.reshape(_imported(branches, a + 20 * tf.to_double(i % 2), w)[0], [3, 2]) / 9

        return repeat(3, body, x)

    check_gradient(function, X, W)


def loop_from_stock(tf):
    x = tf.placeholder(tf.float32, [3], "x")

    def step(total, row):
        return tf.cond(row > 0, lambda: total * row, lambda: tf.sin(total) + x[0])

    y = tf.identity(tf.scan(step, x, 2.0), "y")
    slope = tf.identity(tf.gradients(y, x)[0], "slope")
    with tf.Session() as session:
        expected = session.run(slope, {x: [1.5, -1, 3]})
    return tf.get_default_graph().as_graph_def().SerializeToString(), expected


def test_a_loop_that_stock_built_has_stocks_gradient(stock):
    encoded, expected = stock.run(loop_from_stock)
    x, y, slope = tf.import_graph_def(
        tf.GraphDef.FromString(encoded), None, ["x:0", "y:0", "slope:0"]
    )
    with tf.Session() as session:
        found = session.run(tf.gradients(y, x)[0], {x: [1.5, -1, 3]})
    np.testing.assert_allclose(found, expected, 1e-6)
    with pytest.raises(LookupError, match="Exit"):
        tf.gradients(slope * slope, [x, y])


def test_an_import_keeps_what_has_no_gradient_from_getting_one():
    x, w = tf.constant(X), tf.constant(W)
    frozen = _imported(lambda x, w: repeat(2, lambda i, a: a * w, x, back_prop=False), x, w)
    assert tf.gradients(frozen, w) == [None]
    slope = _imported(lambda x, w: tf.gradients(plain_loop(x, w), w), x, w)
    with pytest.raises(LookupError, match="Exit"):
        tf.gradients(slope, w)


def test_a_loops_gradient_behind_stop_gradient_is_a_constant():
    w = tf.constant(3.0)
    (cube,) = repeat(3, lambda i, product: product * w, 1.0)
    scale = tf.stop_gradient(tf.gradients(cube, w)[0])
    with tf.Session() as session:
        assert session.run(tf.gradients(scale * w + cube, w)) == [54]


@pytest.mark.parametrize("values", [[2.0, 3.0, 0.5], [2.0, 0.0, 0.5]])
def test_running_products_have_gradients_in_loops_and_branches(values):
    def function(x):
        return repeat(2, lambda i, a: tf.cond(i > 0, lambda: tf.cumprod(a), lambda: a * x), x)

    check_gradient(function, np.float64(values))


def test_what_was_split_into_an_array_that_grew_has_a_gradient_of_its_own_shape():
    source = tf.constant([5.0, 6.0])
    array = tf.TensorArray(tf.float32, 2, dynamic_size=True).split(source, [1, 1])
    (gradient,) = tf.gradients(array.write(2, [7.0]).concat() * [10.0, 20.0, 30.0], source)
    with tf.Session() as session:
        assert session.run(gradient).tolist() == [10, 20]


def test_a_gradient_that_was_replaced_by_name_is_not_taken_for_the_ops_own():
    with tf.Graph().as_default() as source:
        tf.identity(tf.placeholder(tf.float32, name="x"), "y")
    graph_def = source.as_graph_def()
    graph_def.node[1].attr["_gradient_op_type"].s = b"Reversal"
    x, y = tf.import_graph_def(graph_def, return_elements=["x:0", "y:0"])
    with pytest.raises(LookupError, match="Reversal"):
        tf.gradients(y, x)
