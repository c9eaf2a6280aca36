"""tf.estimator.export, and the SavedModels that an Estimator writes with it."""

import os

import numpy as np
import pytest

import shoal.v1 as tf
from support.exports import run_in_cpp_loader


def describe_receivers(tf):
    export = tf.estimator.export
    text, numbers = tf.placeholder(tf.string, [None], "text"), tf.zeros([3, 2], name="a/b")
    makers = [
        export.build_raw_serving_input_receiver_fn({"t": text, "n": numbers, "s": tf.ones([])}, 5),
        export.build_raw_serving_input_receiver_fn({"any": tf.placeholder(tf.int32)}),
        export.build_parsing_serving_input_receiver_fn({"n": tf.FixedLenFeature(2, tf.int64)}, 3),
        lambda: export.ServingInputReceiver(numbers, text, {"x": text, "y": {"n": numbers}}),
    ]
    with tf.Graph().as_default():
        receivers = [make() for make in makers]
    lone = export.TensorServingInputReceiver(numbers, text)
    return [
        [
            {
                key: (x.dtype.name, str(x.shape.ndims and x.shape.as_list()))
                for key, x in r.features.items()
            }
            for r in receivers
        ],
        [{key: x.name for key, x in r.receiver_tensors.items()} for r in [*receivers, lone]],
        {key: list(x) for key, x in receivers[-1].receiver_tensors_alternatives.items()},
        lone.features.name,
        [list(export.PredictOutput(outputs).outputs) for outputs in (text, {("a", "b"): text})],
    ]


def test_receivers_and_outputs_are_tensorflows(stock_2_15):
    stock_2_15.check(describe_receivers)


def test_a_raw_sparse_feature_stays_sparse():
    ids = tf.sparse_placeholder(tf.int64, [None, 4], "ids")
    fed = tf.estimator.export.build_raw_serving_input_receiver_fn({"ids": ids})().features["ids"]
    assert isinstance(fed, tf.SparseTensor) and fed.shape.as_list() == [None, 4]


def misuse(tf, source):
    names = {"s": tf.placeholder(tf.string), "x": tf.placeholder(tf.float32)}
    eval(
        source,
        {
            **{name: getattr(tf.estimator.export, name) for name in dir(tf.estimator.export)},
            **names,
        },
    )


@pytest.mark.parametrize(
    "source",
    [
        "PredictOutput({1: x})",
        "PredictOutput([x])",
        "ClassificationOutput()",
        "ClassificationOutput(s)",
        "ClassificationOutput(x, x)",
        "RegressionOutput(s)",
        "RegressionOutput(x).as_signature_def({'a': x})",
        "RegressionOutput(x).as_signature_def({'a': s, 'b': s})",
        "ServingInputReceiver(None, s)",
        "ServingInputReceiver({'a': 3}, s)",
        "ServingInputReceiver(x, {2: s})",
        "ServingInputReceiver(x, s, [s])",
        "TensorServingInputReceiver({'a': x}, s)",
    ],
)
def test_misuse_raises_what_tensorflow_does(stock_2_15, source):
    stock_2_15.check_fails(misuse, source)


def export_estimator(tf, folder, assets_extra=None, extra_variable=False):
    """A weight for each word of a vocabulary file, times a number. Gives the export's folder."""
    import os

    export, vocabulary = tf.estimator.export, os.path.join(folder, "words.txt")
    with open(vocabulary, "w") as file:
        file.write("red\ngreen\n")

    def model_fn(features, mode):
        weights = tf.get_variable("weights", initializer=[1.0, 2.0, 3.0])
        if mode == "train":
            step = tf.train.get_global_step().assign_add(1)
            train_op = tf.group(weights.assign(10 * weights), step)
            return tf.estimator.EstimatorSpec(mode, loss=tf.zeros([]), train_op=train_op)
        if extra_variable:
            tf.get_variable("newcomer", [])
        lines = tf.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1)
        ids = tf.lookup.StaticHashTable(lines, 2).lookup(features["word"])
        score = tf.identity(tf.gather(weights, ids) * features["number"], "score")
        outputs = {
            "serving_default": export.PredictOutput({"score": score}),
            "value": export.RegressionOutput(score),
            "wide": export.RegressionOutput(tf.cast(score, tf.float64)),
        }
        return tf.estimator.EstimatorSpec(mode, {"score": score}, export_outputs=outputs)

    def receive():
        examples = tf.placeholder_with_default([b""], [None], "examples")
        spec = {"word": tf.FixedLenFeature([], tf.string, "green")}
        spec["number"] = tf.FixedLenFeature([], tf.float32, 0.5)
        features = tf.parse_example(examples, spec)
        return export.ServingInputReceiver(features, examples, {"raw": features})

    model = tf.estimator.Estimator(model_fn, os.path.join(folder, "model"))
    model.train(lambda: {"unused": tf.zeros([])}, steps=1)
    try:
        return model.export_saved_model(os.path.join(folder, "export"), receive, assets_extra)
    finally:
        os.remove(vocabulary)


def serve(tf, folder):
    example = tf.train.Example()
    example.features.feature["word"].bytes_list.value.append(b"red")
    with tf.Session() as session:
        signatures = tf.saved_model.load(session, ["serve"], folder).signature_def
        parsed, raw = signatures["value"], signatures["raw:serving_default"]
        feeds = {raw.inputs["word"].name: ["green", "pink"], raw.inputs["number"].name: [2, 3]}
        return (
            {key: [*sorted(x.inputs), x.method_name] for key, x in signatures.items()},
            session.run("score:0", {parsed.inputs["inputs"].name: [example.SerializeToString()]}),
            session.run(raw.outputs["score"].name, feeds),
        )


def test_each_side_serves_the_others_export(stock, stock_2_15, tmp_path):
    (tmp_path / "theirs").mkdir()
    ours = export_estimator(tf, str(tmp_path))
    theirs = stock_2_15.run(export_estimator, str(tmp_path / "theirs"))
    signatures, parsed, raw = stock_2_15.check(serve, theirs)
    assert (parsed.tolist(), raw.tolist()) == ([5], [40, 90])
    for release in (stock, stock_2_15):
        np.testing.assert_equal(release.check(serve, ours), [signatures, parsed, raw])
    assert stock.run(run_in_cpp_loader, ours, {}, "score").tolist() == [10]


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"extra_variable": True}, ValueError, "model.ckpt-1.*newcomer"),
        ({"assets_extra": {"notes": "absent.txt"}}, tf.errors.NotFoundError, "absent.txt"),
        ({"assets_extra": {"../../out": __file__}}, tf.errors.InvalidArgumentError, "../../out"),
    ],
)
def test_a_failed_export_names_its_cause_and_leaves_nothing(tmp_path, options, error, text):
    (tmp_path / "export").mkdir()
    with pytest.raises(error, match=text):
        export_estimator(tf, str(tmp_path), **options)
    assert os.listdir(tmp_path / "export") == []
