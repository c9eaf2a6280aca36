"""What a dataset's function may use of the graph around it, and what it leaves there."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.pipelines import read

Dataset = tf.data.Dataset

COUNTER = "v = tf.Variable(np.int64(0), use_resource=True)\n"
USES = {
    "tensors through two functions": """
k = tf.constant(3, tf.int64) * 2
D.range(3).flat_map(lambda n: D.range(k).map(lambda m: tf.cond(m > n, lambda: k, lambda: n)))
""",
    "the static shape of a captured tensor": """
size = tf.constant([2, 1])
D.range(2).map(lambda n: tf.fill(size, n))
""",
    "ref and partitioned variables": """
v = tf.Variable([1.0, 2.0])
parts = tf.get_variable("w", [4, 1], None, tf.ones_initializer(), partitioner=lambda **_: [2, 1])
D.range(2).map(lambda n: tf.gather(v, n) + tf.nn.embedding_lookup(list(parts), [n]))
""",
    "updates that nothing depends on, in order": COUNTER
    + """
def f(n):
    before = v.read_value()
    v.assign_add(n)
    v.assign(v * 2)
    return before, v.read_value()
D.range(4).map(f)
""",
    "updates in branches and loops": COUNTER
    + """
def body(i):
    v.assign(v * 3 % 1000)
    tf.cond(i % 2 > 0, lambda: (v.assign_add(i), 0)[1], lambda: 0)
    return [i + 1]
def f(n):
    v.assign_add(1)
    tf.while_loop(lambda i: i < n, body, [np.int64(0)])
    return v.read_value()
tf.__version__ > "2" and tf.enable_control_flow_v2()
d = D.range(5).map(f)
tf.disable_control_flow_v2()
d
""",
    "an assertion that nothing depends on": """
D.range(4).map(lambda n: (tf.Assert(tf.not_equal(n, 2), [n]), n)[1])
""",
    "a table from outside": """
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
D.from_tensor_slices(["a", "b"]).map(table.lookup)
""",
    "a table that it makes": """
def f(word):
    initializer = tf.lookup.KeyValueTensorInitializer(["a"], [7])
    return tf.lookup.StaticHashTable(initializer, -1).lookup(word)
D.from_tensor_slices(["a", "b"]).map(f)
""",
}


@pytest.mark.parametrize("use", USES)
def test_a_function_may_use(stock_2_15, use):
    assert stock_2_15.check(read, USES[use])["stream"]


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_is_read_when_the_function_runs(use_resource):
    scale = tf.Variable(np.int64(1), use_resource=use_resource)
    iterator = Dataset.range(1, 9).map(lambda n: n * scale).make_initializable_iterator()
    element = iterator.get_next()
    with tf.Session() as session:
        session.run(scale.initializer)
        session.run(iterator.initializer)
        assert session.run(element) == 1
        session.run(scale.assign(10))
        assert session.run(element) == 20


def test_a_function_cannot_update_a_ref_variable():
    count = tf.Variable(0, name="count")
    with pytest.raises(TypeError, match=r"'count.*use_resource"):
        Dataset.range(1).map(lambda n: tf.assign_add(count, 1))


def test_a_function_leaves_no_nodes_and_nothing_in_collections():
    def noisy(n):
        tf.summary.scalar("n", n)
        return tf.add(n, 1, name="add")

    Dataset.range(2).map(noisy)
    graph = tf.get_default_graph()
    names = [op.name for op in graph.get_operations()]
    assert [op.type for op in graph.get_operations()][3:] == ["RangeDataset", "MapDataset"]
    assert [node.name for node in graph.as_graph_def(add_shapes=True).node] == names
    assert tf.summary.merge_all() is None
    assert tf.add(1, 1, name="add").op.name == "add"


def test_a_functions_tensors_stay_in_it():
    kept, outside = [], tf.no_op(name="outside")
    Dataset.range(2).map(lambda n: kept.append(n + 1) or n)
    with pytest.raises(ValueError, match="cannot be used outside it"):
        kept[0] * 2
    with pytest.raises(ValueError, match="nothing outside it can wait"):
        tf.group(kept)
    with tf.Session() as session, pytest.raises(ValueError, match="or a function"):
        session.run(kept[0])

    def waits(n):
        with tf.control_dependencies([outside]):
            return n + 1

    with pytest.raises(ValueError, match="control dependency on 'outside'"):
        Dataset.range(2).map(waits)


def test_the_graph_is_usable_after_a_function_has_raised():
    with pytest.raises(ZeroDivisionError):
        Dataset.range(2).map(lambda n: (n + 1, 1 // 0))
    assert read(tf, "D.range(1).map(lambda n: n + 5)")["stream"] == [[5]]


def test_a_one_shot_iterator_reports_a_pattern_without_a_match(tmp_path):
    element = Dataset.list_files(tmp_path / "part-*").make_one_shot_iterator().get_next()
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="part-"):
        session.run(element)


def test_pipelines_may_be_built_and_read_in_branches_and_loops():
    numbers = Dataset.range(9).make_one_shot_iterator()

    def body(i, total):
        inner = Dataset.range(i).map(lambda n: n * i).reduce(np.int64(0), tf.add)
        return i + 1, total + tf.cond(i > 0, lambda: inner + numbers.get_next(), lambda: i)

    _, total = tf.while_loop(lambda i, _: i < 4, body, [np.int64(0)] * 2, parallel_iterations=1)
    with tf.Session() as session:
        assert session.run(total) == (0 + 2 + 9) + (0 + 1 + 2)


def run_export(tf, serialized):
    tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
    with tf.Session() as session:
        return [session.run("out:0").tolist() for _ in range(2)]


def test_stock_runs_an_exported_pipeline(stock_2_15):
    def halve(n):
        tf.Assert(n >= 0, [n])
        sparse = tf.SparseTensor([[1]], [tf.cond(n > 1, lambda: n // 2, lambda: -n) + shift], [2])
        return tf.while_loop(lambda m: m < 5, lambda m: [m + 2], [n]), sparse

    shift = tf.constant(100, tf.int64)
    rows = Dataset.range(2).flat_map(lambda n: Dataset.range(n, 3).map(halve, 2)).batch(3)
    dense, sparse = rows.prefetch(1).make_one_shot_iterator().get_next()
    tf.add(dense, sparse.values, name="out")
    serialized = tf.get_default_graph().as_graph_def().SerializeToString()
    assert stock_2_15.check(run_export, serialized) == [[106, 104, 107], [104, 107]]
