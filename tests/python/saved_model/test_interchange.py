"""Each side loads the other's SavedModels, and so does TensorFlow's C++ loader."""

import pathlib

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.saved_model.loader import parse_saved_model
from support.exports import TABLE, assert_is_right, export_model, load_and_call, run_in_cpp_loader

# What `export_model` gave when Shoal first wrote SavedModels. Never write it again.
FIXTURE = pathlib.Path(__file__).parent / "fixture"
FORMS = pytest.mark.parametrize(("as_text", "stripped"), [(False, False), (True, True)])
RELEASES = pytest.mark.parametrize("release", ["stock", "stock_2_15"])


@FORMS
@RELEASES
def test_tensorflow_loads_ours(request, release, tmp_path, as_text, stripped):
    export_model(tf, tmp_path / "model", as_text, stripped)
    assert_is_right(request.getfixturevalue(release).run(load_and_call, str(tmp_path / "model")))


@FORMS
@RELEASES
def test_we_load_tensorflows(request, release, tmp_path, as_text, stripped):
    request.getfixturevalue(release).run(export_model, str(tmp_path / "model"), as_text, stripped)
    assert_is_right(load_and_call(tf, tmp_path / "model"))


@FORMS
def test_tensorflows_cpp_loader_runs_ours(stock, tmp_path, as_text, stripped):
    export_model(tf, tmp_path / "model", as_text, stripped)
    signature = parse_saved_model(tmp_path / "model").meta_graphs[0].signature_def
    feeds = {
        "ids/indices": np.array([[0, 0]], np.int64),
        "ids/values": np.array([4], np.int64),
        "ids/shape": np.array([1, 1], np.int64),
        "times": np.array(1, np.int32),
    }
    rows = signature["serving_default"].outputs["rows"].name
    got = stock.run(run_in_cpp_loader, str(tmp_path / "model"), feeds, rows)
    np.testing.assert_array_equal(got, 3 * TABLE[4])


def test_the_first_export_still_loads():
    assert_is_right(load_and_call(tf, FIXTURE))


def test_two_models_share_a_graph_under_scopes():
    assert_is_right(load_and_call(tf, FIXTURE, "left"))
    assert_is_right(load_and_call(tf, FIXTURE, "right"))


def test_text_with_a_bom_and_crlf_reads_the_same(tmp_path):
    with tf.Graph().as_default():
        path = pathlib.Path(export_model(tf, tmp_path / "model", as_text=True).decode())
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert_is_right(load_and_call(tf, tmp_path / "model"))


def export_pipeline(tf, folder):
    """A graph that still has its input pipeline, as a builder's often does."""
    with open(folder + ".csv", "w") as file:
        file.write("1\n2\n3\n")
    experimental, repeated = tf.data.experimental, lambda x: tf.data.Dataset.range(x, x + 2)
    rows = experimental.CsvDataset(file.name, [tf.int64]).map(lambda x: x * 10, 2)
    rows = rows.interleave(repeated, 2, 1, 2).apply(experimental.parallel_interleave(repeated, 2))
    batch = tf.data.make_one_shot_iterator(rows.batch(12).prefetch(1)).get_next()
    tf.saved_model.simple_save(tf.Session(), folder, {"batch": batch}, {"batch": batch})


def read_pipeline(tf, folder):
    with tf.Session() as session:
        meta_graph = tf.saved_model.load(session, ["serve"], folder)
        return session.run(meta_graph.signature_def["serving_default"].outputs["batch"].name)


def ops_and_attrs(folder):
    graph = parse_saved_model(folder).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return {word for node in nodes for word in (node.op, *node.attr)}


def test_a_pipeline_is_exported_without_what_1_15_lacks(stock, stock_2_15, tmp_path):
    later = {
        "CSVDatasetV2", "LegacyParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV4",
        "ParallelMapDatasetV2", "metadata",
    }  # fmt: skip
    stock_2_15.run(export_pipeline, str(tmp_path / "theirs"))
    export_pipeline(tf, str(tmp_path / "ours"))
    expected = stock_2_15.check(read_pipeline, str(tmp_path / "theirs"))
    assert stock.check(read_pipeline, str(tmp_path / "ours")).tolist() == expected.tolist()
    words, their_words = ops_and_attrs(tmp_path / "ours"), ops_and_attrs(tmp_path / "theirs")
    assert later <= their_words and not later & words


VERSION_2_EXPORT = """
import pathlib, sys
import tensorflow as tf

folder = pathlib.Path(sys.argv[1])
(folder / "motto.txt").write_text("swim")

class Model(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(3.0)
        self.motto = tf.saved_model.Asset(str(folder / "motto.txt"))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32, "x")])
    def __call__(self, x):
        return {"y": self.weight * x, "motto": tf.io.read_file(self.motto)}

model = Model()
tf.saved_model.save(model, str(folder / "model"), model.__call__)
(folder / "motto.txt").unlink()
"""


def test_we_load_a_version_2_export_through_its_signatures(oracle, tmp_path):
    oracle(VERSION_2_EXPORT, tmp_path)
    answer = tf.contrib.predictor.from_saved_model(tmp_path / "model")({"x": [1, 2]})
    assert (answer["y"].tolist(), answer["motto"]) == ([3, 6], b"swim")


def describe_signatures(tf):
    saved_model = tf.saved_model
    text, numbers = tf.placeholder(tf.string, [None], "text"), tf.zeros([2, 3], name="numbers")
    sparse = tf.sparse_placeholder(tf.int64, [None, 4], "sparse")
    variables = {"ref": tf.Variable(1, name="r"), "any": tf.placeholder(tf.bool, name="any")}
    info = {"inputs": saved_model.utils.build_tensor_info(numbers)}
    signatures = [
        saved_model.predict_signature_def({"a": sparse, **variables}, {"b": numbers}),
        saved_model.regression_signature_def(text, numbers),
        saved_model.classification_signature_def(text, text, numbers),
        saved_model.classification_signature_def(text, None, numbers),
        saved_model.build_signature_def(),
        *(
            saved_model.signature_def_utils.build_signature_def(info, info, method)
            for method in (saved_model.PREDICT_METHOD_NAME, saved_model.REGRESS_METHOD_NAME, "own")
        ),
    ]
    return [
        (signature.SerializeToString(deterministic=True), saved_model.is_valid_signature(signature))
        for signature in signatures
    ]


def test_signatures_are_tensorflows(stock):
    stock.check(describe_signatures)


def constants(tf):
    modules = [tf.saved_model]
    modules += [getattr(tf.saved_model, m + "constants") for m in ("", "signature_", "tag_")]
    return [{n: getattr(module, n) for n in dir(module) if n.isupper()} for module in modules]


def test_constants_are_tensorflows(stock_2_15):
    stock_2_15.check(constants)


def misuse(tf, source, folder):
    text, numbers = tf.placeholder(tf.string), tf.placeholder(tf.float32)
    model, session = tf.saved_model, tf.Session()
    builder = model.Builder(folder + "/" + tf.__name__)
    names = {"tf": tf, "s": text, "x": numbers, "m": model, "b": builder, "sess": session}
    names["empty"] = model.build_signature_def()
    names["nameless"] = model.build_signature_def({"x": tf.TensorInfo()})
    exec(source, names)


@pytest.mark.parametrize(
    "source",
    [
        "m.regression_signature_def(x, x)",
        "m.regression_signature_def(s, s)",
        "m.regression_signature_def(s, None)",
        "m.classification_signature_def(s, None, None)",
        "m.classification_signature_def(s, x, x)",
        "m.predict_signature_def({}, {'x': x})",
        "m.get_tensor_from_tensor_info(tf.TensorInfo())",
        "m.get_tensor_from_tensor_info(tf.TensorInfo(name='absent:0'))",
        "b.add_meta_graph(['a'])",
        "for _ in 'ab': b.add_meta_graph_and_variables(sess, ['a'])",
        "b.add_meta_graph_and_variables(sess, ['a'], assets_collection=[s])",
        "b.add_meta_graph_and_variables(sess, ['a'], main_op='init')",
        "b.add_meta_graph_and_variables(sess, [], {'__saved_model_init_op': empty})",
        "b.add_meta_graph_and_variables(sess, [], {'a': nameless})",
    ],
)
def test_misuse_raises_what_tensorflow_does(stock, tmp_path, source):
    stock.check_fails(misuse, source, str(tmp_path))
