"""An export has only TensorFlow's ops, and scores known, unseen and unadmitted keys as before."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.exports import run_in_cpp_loader
from support.growing import ODD_KEYS, new_table
from support.saving import started

KNOWN, UNADMITTED, UNSEEN = ODD_KEYS, np.arange(50, 56), np.array([12345, -777, 2**50, -(2**61)])
KEYS = np.concatenate([KNOWN, UNADMITTED, UNSEEN]).reshape(-1, 2)


def score(tf, folder, feed):
    with tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        [given] = signature.inputs.values()
        return session.run(
            {key: x.name for key, x in signature.outputs.items()}, {given.name: feed}
        )


def score_eagerly(tf, folder, keys):
    """Through TensorFlow 2's loader, which needs a process without graph mode."""
    import subprocess
    import sys

    program = (
        "import json, sys, tensorflow as tf\n"
        "model = tf.saved_model.load(sys.argv[1])\n"
        "keys = tf.constant(json.loads(sys.argv[2]), tf.int64)\n"
        "print(model.signatures['serving_default'](keys=keys)['scores'].numpy().tolist())"
    )
    command = [sys.executable, "-c", program, folder, str(keys.tolist())]
    return np.float32(eval(subprocess.run(command, capture_output=True, check=True).stdout))


@pytest.fixture
def exported(tmp_path):
    """The export of a training graph, and its scores there."""
    keys, start = tf.placeholder(tf.int64, [None, 2], "keys"), tf.random_normal_initializer(seed=1)
    filtered = new_table(
        "filtered",
        shards=3,
        filter_option=tf.CounterFilter(2),
        init_option=tf.InitializerOption(start, default_value_no_permission=0.125),
        evict_option=tf.L2WeightEvict(1e9),
    )
    plain, empty = new_table("plain", initializer=start), new_table("empty", initializer=start)
    where = tf.where(tf.ones_like(keys))
    bags = tf.SparseTensor(where, tf.gather_nd(keys, where), tf.shape(keys, out_type=tf.int64))

    def body(i, total):
        return i + 1, total + tf.nn.embedding_lookup(plain, keys[:, i])

    rows = tf.nn.embedding_lookup_sparse(filtered, bags, None, combiner="mean")
    rows = tf.while_loop(lambda i, _: i < 2, body, [0, rows])[1]
    rows += tf.cond(tf.size(keys) > 0, lambda: empty.sparse_read(keys[:, 0]), lambda: rows)
    scores = tf.identity(tf.layers.dense(rows, 1), "scores")
    trained = [x for x in tf.trainable_variables() if x is not empty]
    step = tf.train.get_or_create_global_step()
    train = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(scores), step, trained)
    with started() as session:
        for batch in (KNOWN, KNOWN, UNADMITTED):
            session.run(train, {keys: batch.reshape(-1, 2)})
        folder = str(tmp_path / "export")
        tf.saved_model.simple_save(session, folder, {"keys": keys}, {"scores": scores})
        expected = session.run(scores, {keys: KEYS})
        with pytest.raises(ValueError, match="does more with an embedding variable"):
            outputs = {"size": plain.get_dynamic_shape()}
            tf.saved_model.simple_save(session, tmp_path / "other", {"keys": keys}, outputs)
    tf.reset_default_graph()
    return folder, expected


def test_every_loader_scores_an_export_as_the_trained_graph_does(exported, stock, stock_2_15):
    folder, expected = exported
    found = [
        score(tf, folder, KEYS)["scores"],
        stock.run(score, folder, KEYS)["scores"],
        stock_2_15.run(score, folder, KEYS)["scores"],
        stock.run(run_in_cpp_loader, folder, {"keys": KEYS}, "scores").reshape(-1, 1),
        stock.run(score_eagerly, folder, KEYS),
    ]
    for scores in found:
        np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-6)
    assert not [
        x for x, _ in tf.train.list_variables(f"{folder}/variables/variables") if "/part_0/" in x
    ]


def test_a_loaded_export_can_be_saved_again(exported, tmp_path):
    folder, expected = exported
    with tf.Session() as session:
        saver = tf.train.Saver.from_proto(tf.saved_model.load(session, ["serve"], folder).saver_def)
        prefix = saver.save(session, tmp_path / "again", write_meta_graph=False)
    with tf.Session() as session:
        saver.restore(session, prefix)
        np.testing.assert_allclose(session.run("scores:0", {"keys:0": KEYS}), expected, rtol=1e-5)


def test_an_estimators_export_scores_as_it_predicts(tmp_path, stock, stock_2_15):
    def batches():
        words = np.array([["a"], ["b"], ["c"], ["a"]])
        return tf.data.Dataset.from_tensors(({"w": words}, [0, 1, 1, 0])).repeat(2)

    option = tf.EmbeddingVariableOption(filter_option=tf.CounterFilter(3))
    wide = tf.feature_column.categorical_column_with_embedding("w", ev_option=option)
    keys = tf.feature_column.categorical_column_with_embedding("w", partition_num=2)
    deep = tf.feature_column.embedding_column(keys, 4)
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        tmp_path, [wide], dnn_feature_columns=[deep], dnn_hidden_units=[4]
    )
    estimator.train(batches)
    words = ["a", "b", "never seen"]
    predictions = estimator.predict(lambda: tf.data.Dataset.from_tensors({"w": words}))
    expected = [each["probabilities"] for each in predictions]
    spec = tf.feature_column.make_parse_example_spec([wide, deep])
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    folder = estimator.export_saved_model(tmp_path / "export", receiver).decode()
    records = []
    for word in words:
        example = tf.train.Example()
        example.features.feature["w"].bytes_list.value.append(word.encode())
        records.append(example.SerializeToString())
    for oracle in (stock, stock_2_15):
        np.testing.assert_allclose(oracle.run(score, folder, records)["scores"], expected, 1e-5)
