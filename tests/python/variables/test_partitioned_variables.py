"""A partitioned variable does what a whole one does."""

import operator

import numpy as np
import pytest

import shoal.v1 as tf

VALUE = np.arange(1, 16, dtype=np.float32).reshape(5, 3)
ROWS = np.array([4, 0, 2], np.int32)


@pytest.fixture(params=[(0, False), (0, True), (1, False)], ids=["rows", "resource", "columns"])
def pair(request):
    """A partitioned variable and a whole one, of one value."""
    axis, use_resource = request.param
    cut = tf.fixed_size_partitioner(3 - axis, axis)
    return [
        tf.get_variable(name, initializer=VALUE, partitioner=how, use_resource=use_resource)
        for name, how in (("table", cut), ("whole", None))
    ]


def run(*steps):
    """The results of the last of `steps`."""
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return [sess.run(step) for step in steps][-1]


def halves(name="table", **options):
    cut = tf.fixed_size_partitioner(2)
    return tf.get_variable(name, [4], None, tf.ones_initializer(), partitioner=cut, **options)


def test_it_is_an_operand(pair):
    binary = [operator.add, operator.sub, operator.mul, operator.truediv, operator.mod, operator.lt]

    def uses(x):
        return [
            *(function(x, 2.0) for function in binary),
            *(function(VALUE[::-1], x) for function in binary),
            *(-x, abs(x), x**2, x @ VALUE.T, x[1], x[1:4, ::2], x.value(), x.read_value()),
            *(tf.cast(x, tf.float32) * 2, tf.cast(x, tf.int32), tf.gather(x, ROWS), x),
            *(tf.Variable(x), x.initialized_value(), tf.is_variable_initialized(x)),
        ]

    for ours, expected in zip(*run([uses(x) for x in pair]), strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


def test_an_op_that_reads_it_may_have_its_name():
    table = halves()
    assert tf.reduce_sum(table, name="table").op.name == "table"
    assert run(tf.summary.histogram("other", halves("other")))


UPDATES = {
    "assign": lambda x: tf.assign(x, -VALUE),
    "assign_lists": lambda x: tf.assign(x, (-VALUE).tolist()),
    "assign_add": lambda x: tf.assign_add(x, tf.placeholder_with_default(VALUE, None)),
    "assign_sub": lambda x: x.assign_sub(2 * VALUE, read_value=False),
    "slice": lambda x: tf.assign(x[1:5:2, 1:], [[-1.0, -2.0], [-3.0, -4.0]]),
    "scatter_update": lambda x: tf.scatter_update(x, ROWS, -VALUE[:3]),
    "scatter_add_repeats": lambda x: tf.scatter_add(x, [[1, 4], [4, 3]], np.ones([2, 2, 3], "f")),
    "scatter_one_row": lambda x: tf.scatter_sub(x, 3, VALUE[0]),
    "scatter_scalar": lambda x: tf.scatter_mul(x, ROWS, 3.0),
    "scatter_nothing": lambda x: tf.scatter_add(x, ROWS[:0], VALUE[:0]),
    "scatter_method": lambda x: x.scatter_max(tf.IndexedSlices(VALUE[2:], ROWS)),
    "scatter_nd_rows": lambda x: tf.scatter_nd_add(x, ROWS[:, None], VALUE[:3]),
    "scatter_nd_elements": lambda x: x.scatter_nd_update([[4, 2], [0, 0], [2, 1]], [7.0, 8.0, 9.0]),
    "scatter_nd_element": lambda x: tf.scatter_nd_sub(x, [3, 2], 1.0),
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_it_is_updated(pair, update):
    ours, expected = run([update(x) for x in pair], pair)
    np.testing.assert_array_equal(ours, expected)


def test_an_assignment_takes_and_gives_a_list_of_parts():
    table = halves()
    assert run(tf.concat(tf.assign(table, tf.fill([4], 2.0)), 0)).tolist() == [2, 2, 2, 2]
    assert run(table.assign([[1.0, 2.0], tf.zeros(2)]), table).tolist() == [1, 2, 0, 0]
    assert run(table.assign_add(halves("other")), table).tolist() == [2, 2, 2, 2]


def test_an_update_that_does_not_fit_is_refused():
    table = halves()
    with pytest.raises(ValueError, match="2 parts, not 3"):
        table.assign([tf.ones(2)] * 3)
    with pytest.raises(ValueError, match="compatible"):
        table.assign(tf.ones([1, 4]))
    for row in (-1, 4):
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(tf.scatter_add(table, [row], [1.0]))


def test_it_is_initialized_and_loaded_but_not_fed():
    table = halves()
    with tf.Session() as sess:
        sess.run(next(iter(table)).initializer)
        assert not sess.run(tf.is_variable_initialized(table))
        assert sess.run(tf.report_uninitialized_variables([table])).tolist() == [b"table/part_1"]
        sess.run([tf.variables_initializer([table]), table.initializer])
        table.load([1, 2, 3, 4])
        sess.run(tf.group(table))
        assert table.eval().tolist() == [1, 2, 3, 4]
        with pytest.raises(ValueError, match="fed"):
            sess.run(table + 1, {table: np.zeros(4)})


def test_its_gradient_is_that_of_the_whole(pair):
    def gradients(x):
        dense, rows = tf.reduce_sum(x * x), tf.reduce_sum(tf.gather(x, ROWS))
        unused = tf.gradients(tf.constant(1.0), x, unconnected_gradients="zero")
        stopped = tf.gradients(dense, [x], stop_gradients=x)
        assert tf.gradients(tf.constant(1.0), x) == [None]
        return [tf.convert_to_tensor(g) for g in tf.gradients(dense + rows, x) + unused + stopped]

    np.testing.assert_array_equal(*run([gradients(x) for x in pair]))


@pytest.mark.parametrize(("strategy", "expected"), [("div", [0, 1, 0, 0]), ("mod", [0, 0, 1, 0])])
def test_the_gradient_of_a_lookup_stays_sparse(strategy, expected):
    table = halves()
    [gradient] = tf.gradients(tf.nn.embedding_lookup(table, [1], strategy), table)
    assert isinstance(gradient, tf.IndexedSlices)
    assert run(tf.convert_to_tensor(gradient)).tolist() == expected


def test_the_gradient_of_an_unused_part_is_zero():
    table = halves()
    assert run(tf.gradients(list(table)[1] * 3, table))[0].tolist() == [0, 0, 3, 3]


@pytest.mark.parametrize("sparse", [False, True])
def test_an_optimizer_takes_it_with_its_whole_gradient(pair, sparse):
    gradient = tf.IndexedSlices(VALUE[:4], [4, 0, 4, 2]) if sparse else VALUE
    optimizer = tf.train.AdagradOptimizer(0.5)
    step = optimizer.apply_gradients([(gradient, x) for x in pair])
    ours, expected = run(step, [[x, optimizer.get_slot(x, "accumulator")] for x in pair])
    np.testing.assert_allclose(ours, expected, 1e-6)
    assert optimizer.get_slot(pair[0], "momentum") is None


def test_reading_ref_parts_runs_no_unrelated_control_input():
    table, counter = halves(), tf.Variable(0)
    with tf.control_dependencies([counter.assign_add(1)]):
        whole = tf.convert_to_tensor(table)
    assert run(whole, counter) == 0


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_read_follows_an_update_that_it_depends_on(use_resource):
    table = halves(use_resource=use_resource)
    with tf.control_dependencies([tf.group(table.assign_add(tf.ones(4)))]):
        whole = tf.convert_to_tensor(table)
    assert run(whole).tolist() == [2, 2, 2, 2]


def test_a_scope_does_not_partition_scalars_or_state():
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)):
        tf.get_variable("scale", initializer=1.0)
        step = tf.train.get_or_create_global_step()
        tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.Variable([1.0, 2.0])), step)
        tf.metrics.auc(tf.constant([1]), tf.constant([0.5]))
    assert not any(v._save_slice_info for v in tf.global_variables() + tf.local_variables())


def test_a_part_never_replaces_another_variable():
    tf.get_variable("table/part_1", [2])
    with pytest.raises(ValueError, match="table/part_1 already exists"):
        halves()
