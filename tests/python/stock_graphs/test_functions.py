"""Functions that a kernel calls, on their way from TensorFlow to Shoal and back."""

import numpy as np
import pytest

import shoal.v1 as tf

ROWS = np.float32([[1, 2], [3, 4], [50, 60]])
# Each row is doubled until its sum is 20 or more, and scaled. The variable adds up the rows.
EXPECTED = [np.float32([[8, 16], [12, 16], [50, 60]]) * 3, 120]


def build(tf):
    from tensorflow.python.data.experimental.ops import map_defun

    tf.enable_control_flow_v2()
    try:
        total = tf.Variable(0.0, use_resource=True, name="total")
        scale = tf.placeholder(tf.float32, [], name="scale")

        @tf.function(input_signature=[tf.TensorSpec([2])], autograph=False)
        def grow(row):
            total.assign_add(tf.reduce_sum(row))
            grown = tf.while_loop(lambda x: tf.reduce_sum(x) < 20, lambda x: [x * 2], [row])
            return grown * scale

        rows = tf.placeholder(tf.float32, [None, 2], name="rows")
        (mapped,) = map_defun.map_defun(grow, [rows], [tf.float32], [[2]])
        tf.identity(mapped, name="mapped")
        with tf.control_dependencies([mapped]):
            tf.identity(total.read_value(), name="sum")
        tf.identity(tf.function(tf.square, autograph=False)(scale), name="square")
    finally:
        tf.disable_control_flow_v2()
    return tf.get_default_graph().as_graph_def().SerializeToString()


def run(tf, serialized, rows, target="", device=""):
    with tf.device(device):
        tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
    with tf.Session(target) as session:
        session.run("total/Assign")
        return session.run(["mapped:0", "sum:0"], {"rows:0": rows, "scale:0": 3})


def assert_expected(results):
    for result, expected in zip(results, EXPECTED, strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.fixture(scope="module")
def serialized(stock):
    return stock.run(build)


def test_functions_survive_import_and_export(stock, serialized):
    assert_expected(run(tf, serialized, ROWS))
    exported = tf.get_default_graph().as_graph_def()

    def names(graph_def):
        return {function.signature.name for function in graph_def.library.function}

    assert names(exported) > names(tf.GraphDef.FromString(serialized))
    assert_expected(stock.run(run, exported.SerializeToString(), ROWS))
    with tf.Graph().as_default():
        assert_expected(run(tf, exported.SerializeToString(), ROWS))


def test_a_stock_client_has_a_function_called_on_a_ps(stock, serialized):
    workers, ps = tf.test.create_local_cluster(1, 1)
    assert_expected(stock.run(run, serialized, ROWS, workers[0].target, "/job:ps/task:0"))
    for server in workers + ps:
        server.stop()


def test_no_rows_give_no_results(serialized):
    mapped, total = run(tf, serialized, np.zeros([0, 2]))
    assert mapped.shape == (0, 2) and total == 0


@pytest.mark.parametrize(
    ("op", "error", "cause"),
    [
        ("Novelty", tf.errors.UnimplementedError, r"in function .*Novelty"),
        ("MapDefun", ValueError, "holds itself"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused(serialized, op, error, cause):
    graph_def = tf.GraphDef.FromString(serialized)
    (caller,) = (node for node in graph_def.node if node.op == "MapDefun")
    name = caller.attr["f"].func.name
    (function,) = (f for f in graph_def.library.function if f.signature.name == name)
    added = function.node_def.add(name="added", op=op)
    added.attr["f"].func.name = name
    function.control_ret["added"] = "added"
    with pytest.raises(error, match=cause):
        tf.import_graph_def(graph_def)
