"""Each canned estimator follows TensorFlow 2.15's from one checkpoint, on the same batches."""

import shutil

import numpy as np
import pytest

import shoal.v1 as tf
from support.oracle import assert_same

STEPS, BATCH = 100, 16


def examples(count):
    random = np.random.RandomState(0)
    size, item = random.randn(count, 2).astype(np.float32), random.randint(12, size=[count, 2])
    color = random.randint(4, size=count)
    score = size @ [1, -0.5] + color / 2 - item[:, 0] / 8 + random.randn(count) / 2
    features = {
        "size": size,
        "item": item,
        "color": np.array([b"red", b"green", b"blue", b"teal"], object)[color],
        "w": random.uniform(0.5, 1.5, count).astype(np.float32),
    }
    grade = np.digitize(score, [-0.5, 0.5])
    labels = {
        "flag": (score > 0).astype(np.int64),
        "grade": grade,
        "word": np.array([b"low", b"mid", b"high"], object)[grade],
        "score": score.astype(np.float32),
        "pair": np.float32([score, score > 0]).T,
    }
    return features, labels


FEATURES, LABELS = examples(STEPS * BATCH)
COLUMNS = """
E, fc = tf.estimator, tf.feature_column
size = fc.numeric_column("size", [2])
color = fc.categorical_column_with_vocabulary_list("color", ["red", "green", "blue"])
item = fc.categorical_column_with_identity("item", 12)
wide = [size, color, item, fc.crossed_column([color, item], 20)]
deep = [size, fc.indicator_column(color), fc.embedding_column(item, 3)]
halves = tf.fixed_size_partitioner(2)
"""


def work(tf, source, folder, features, labels, batch, actions):
    """Makes the estimator of `source` in `folder`, and gives what each of `actions` shows."""
    import glob

    scope = {"tf": tf, "place": {"model_dir": folder}}
    exec(source, scope)
    model, seen = scope["model"], {}

    def batches(count=-1):
        return lambda: (
            tf.data.Dataset.from_tensor_slices((features, labels)).batch(batch).take(count)
        )

    class Recorder(tf.train.SessionRunHook):
        def before_run(self, context):
            return tf.train.SessionRunArgs(tf.get_collection(tf.GraphKeys.LOSSES)[-1])

        def after_run(self, context, values):
            seen.setdefault("losses", []).append(values.results)

        def end(self, session):
            seen["weights"] = session.run({v.op.name: v for v in tf.global_variables()})

    if "start" in actions:
        model.train(batches(1))
    if "train" in actions:
        # Counted, as stock's sparse Adam still decays its slots in a step that finds no input.
        model.train(batches(), hooks=[Recorder()], steps=len(labels) // batch)
        seen["keys"] = dict(tf.train.list_variables(folder))
        seen["summaries"] = {
            value.tag: value.histo.sum if value.HasField("histo") else value.simple_value
            for path in glob.glob(folder + "/events.*")
            for event in tf.train.summary_iterator(path)
            for value in event.summary.value
            if event.step == 2 and not value.tag.startswith("global_step")
        }
    if "evaluate" in actions:
        seen["metrics"] = model.evaluate(batches(10))
    if "serve" in actions:
        seen["predictions"] = list(model.predict(batches(1), yield_single_examples=False))
        spec = tf.feature_column.make_parse_example_spec(scope["wide"])
        receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
        path = model.export_saved_model(folder + "/export", receiver)
        with tf.Session() as session:
            signatures = tf.saved_model.loader.load(session, ["serve"], path).signature_def
        seen["signatures"] = {
            key: [
                signature.method_name,
                sorted(signature.inputs),
                {
                    name: [x.dtype, *(dim.size for dim in x.tensor_shape.dim)]
                    for name, x in signature.outputs.items()
                },
            ]
            for key, signature in signatures.items()
        }
    return seen


# Each has its labels, and whether its predictions and its export are compared too.
MODELS = {
    "LinearClassifier(wide, **place)": ("flag", True),
    "LinearRegressor(wide, label_dimension=2, weight_column='w', optimizer='Adam', "
    "partitioner=halves, sparse_combiner='mean', **place)": ("pair", False),
    "DNNClassifier([8, 4], deep, n_classes=3, label_vocabulary=['low', 'mid', 'high'], "
    "input_layer_partitioner=halves, **place)": ("word", True),
    "DNNRegressor([8], deep, activation_fn=tf.tanh, batch_norm=True, "
    "optimizer=lambda: tf.train.AdamOptimizer(0.01, epsilon=1e-3), "
    "loss_reduction=tf.losses.Reduction.MEAN, **place)": ("score", False),
    "DNNLinearCombinedClassifier(linear_feature_columns=wide, dnn_feature_columns=deep, "
    "dnn_hidden_units=[8, 4], weight_column='w', **place)": ("flag", False),
    "DNNLinearCombinedRegressor(linear_feature_columns=wide, linear_optimizer='Adam', "
    "dnn_feature_columns=deep, dnn_optimizer='Adam', dnn_hidden_units=[8], batch_norm=True, "
    "input_layer_partitioner=halves, **place)": ("score", True),
    "BaselineClassifier(n_classes=3, **place)": ("grade", False),
    "BaselineRegressor(label_dimension=2, weight_column='w', **place)": ("pair", False),
}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.partition("(")[0])
def test_follows_stock_for_a_hundred_steps(stock_2_15, tmp_path, model):
    label, is_served = MODELS[model]
    source = f"{COLUMNS}model = E.{model}"
    source = source.replace("**place", "**place, config=E.RunConfig(tf_random_seed=1)")
    data = FEATURES, LABELS[label], BATCH
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    work(tf, source, ours, *data, ["start"])
    shutil.copytree(ours, theirs)
    tf.train.update_checkpoint_state(theirs, f"{theirs}/model.ckpt-1")

    actions = ["train", "evaluate"] + ["serve"] * is_served
    wanted = stock_2_15.run(work, source, theirs, *data, actions)
    found = work(tf, source, ours, *data, actions)
    assert len(found["losses"]) == STEPS and found["metrics"]["global_step"] == STEPS + 1
    assert "loss" in found["summaries"]
    assert_same(found, wanted, rtol=1e-3, atol=1e-4)

    # Stock has just gone on from Shoal's checkpoint, and now Shoal does from stock's.
    resumed = work(tf, source, theirs, *data, ["evaluate"])
    assert_same(resumed["metrics"], wanted["metrics"], rtol=1e-4, atol=1e-5)
    assert work(tf, source, theirs, *data, ["start", "evaluate"])["metrics"]["global_step"] == 102


def layout(tf, source, ps_tasks):
    """The variables of a model_fn in a cluster, with their keys, slices and optimizers' rates."""
    scope = {"tf": tf}
    exec(source, scope)
    config = type("Config", (), {"num_ps_replicas": ps_tasks})()
    features = {
        "size": tf.zeros([1, 2]),
        "color": tf.constant(["red"]),
        "item": tf.zeros([1, 1], tf.int64),
    }
    tf.train.create_global_step()
    with tf.device(tf.train.replica_device_setter(ps_tasks)):
        scope["model"].model_fn(features, tf.zeros([1, 1]), "train", config)
    slices = {v.op.name: v._save_slice_info for v in tf.global_variables()}
    rates = [
        op for op in tf.get_default_graph().get_operations() if op.name.endswith("/learning_rate")
    ]
    return (
        {name: f"{x.full_name} {x.spec}" if x else "" for name, x in slices.items()},
        {v.op.name: v.device for v in tf.trainable_variables()},
        [tf.get_static_value(op.outputs[0]) for op in rates],
    )


LARGE = """
many = fc.categorical_column_with_identity("item", 40_000_000)
wide, deep = [size, many], [size, fc.embedding_column(many, 2)]
"""


@pytest.mark.parametrize(
    "model",
    [
        "LinearClassifier(wide)",
        "DNNClassifier([400, 400], deep, dropout=0.5)",
        "DNNLinearCombinedClassifier(None, wide, 'Ftrl', deep, 'Adagrad', [400, 400])",
        "DNNLinearCombinedRegressor(linear_feature_columns=wide)",
        "DNNLinearCombinedRegressor(dnn_feature_columns=deep, dnn_hidden_units=[2])",
        "DNNRegressor([2], fc.shared_embedding_columns([item, item._replace(key='item')], 2)[:1])",
    ],
)
def test_large_variables_are_cut_and_placed_as_on_stock(stock_2_15, model):
    stock_2_15.check(layout, f"{COLUMNS}{LARGE}model = E.{model}", 3)


def logit_functions(tf, outer):
    import contextlib

    column = [tf.feature_column.numeric_column("x")]
    builders = tf.estimator.experimental
    features = {"x": tf.ones([2, 1])}
    with tf.variable_scope(outer) if outer else contextlib.nullcontext():
        linear = builders.linear_logit_fn_builder(2, column)(features)
        network = builders.dnn_logit_fn_builder(3, [4], column, tf.nn.relu, None, None, True)
        deep = network(features, tf.estimator.ModeKeys.TRAIN)
    variables = {v.op.name: v.shape.as_list() for v in tf.global_variables()}
    return variables, linear.shape.as_list()[1:], deep.shape.as_list()[1:]


@pytest.mark.parametrize("outer", [None, "tower"])
def test_logit_functions_make_stocks_variables(stock_2_15, outer):
    stock_2_15.check(logit_functions, outer)


def parse_specs(tf, label_key, weight_column):
    columns = [tf.feature_column.numeric_column("x")]
    specs = [
        tf.estimator.classifier_parse_example_spec(
            columns, label_key, tf.string, "", weight_column
        ),
        tf.estimator.regressor_parse_example_spec(columns, label_key, label_dimension=2),
    ]
    return [
        {key: [list(x.shape), x.dtype.name, str(x.default_value)] for key, x in spec.items()}
        for spec in specs
    ]


def test_parse_specs_add_the_label_and_the_weight(stock_2_15):
    stock_2_15.check(parse_specs, "y", "w")
    assert "label_key 'x'" in stock_2_15.check_fails(parse_specs, "x", None)
    assert "weight_column 'x'" in stock_2_15.check_fails(parse_specs, "y", "x")
    assert "weight_column must be" in stock_2_15.check_fails(parse_specs, "y", 3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("DNNLinearCombinedClassifier()", "Either linear_feature_columns or"),
        ("DNNLinearCombinedClassifier(dnn_feature_columns=deep)", "dnn_hidden_units must be"),
        ("LinearClassifier(wide, optimizer='Adamant')", "Unsupported optimizer name: Adamant"),
        ("LinearClassifier(wide, optimizer=lambda: 3)", "must be a tf.train.Optimizer"),
        ("LinearClassifier(wide, n_classes=1)", "n_classes must be"),
        ("LinearClassifier(wide, weight_column='heft')", "heft"),
        ("LinearClassifier([])", "feature_columns"),
        ("DNNClassifier([2], [color])", "embedding_column"),
        (
            "DNNLinearCombinedClassifier(None, wide, "
            "tf.train.SyncReplicasOptimizer(tf.train.FtrlOptimizer(0.1), 2))",
            "SyncReplicasOptimizer cannot",
        ),
    ],
)
def test_a_mistake_fails_as_on_stock_and_is_named(stock_2_15, model, cause):
    assert cause in stock_2_15.check_fails(layout, f"{COLUMNS}model = E.{model}", 1)


def test_dropout_acts_only_in_training():
    column = [tf.feature_column.numeric_column("x")]
    make = tf.estimator.experimental.dnn_logit_fn_builder(1, [64], column, None, 0.5, None, False)
    with tf.variable_scope("", reuse=tf.AUTO_REUSE):
        logits = {mode: make({"x": tf.ones([8, 1])}, mode) for mode in ("train", "eval")}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        found = session.run(logits)
    assert np.ptp(found["eval"]) < 1e-6 and np.ptp(found["train"]) > 1e-3


def test_any_head_fits_and_a_warm_start_takes_the_weights(tmp_path):
    estimator = tf.estimator
    columns = [tf.feature_column.numeric_column("size", [2])]
    head = estimator.MultiHead(
        [estimator.BinaryClassHead(name="flag"), estimator.RegressionHead(name="score")]
    )
    labels = {name: LABELS[name] for name in ("flag", "score")}

    def batches():
        return tf.data.Dataset.from_tensor_slices((FEATURES, labels)).batch(BATCH)

    config = estimator.RunConfig(tf_random_seed=1)
    place = {name: {"model_dir": str(tmp_path / name), "config": config} for name in "abcde"}
    models = [
        estimator.BaselineEstimator(head, **place["a"]),
        estimator.LinearEstimator(head, columns, **place["b"]),
        estimator.DNNEstimator(head, [8], columns, **place["c"]),
        estimator.DNNLinearCombinedEstimator(
            head,
            linear_feature_columns=columns,
            linear_optimizer=tf.train.FtrlOptimizer(0.2),
            **place["d"],
        ),
    ]
    baseline, *others = (model.train(batches).evaluate(batches) for model in models)
    for metrics in others:
        assert metrics["auc/flag"] > 0.8 and metrics["loss/score"] < 0.6 * baseline["loss/score"]

    frozen = tf.train.GradientDescentOptimizer(0.0)
    warm = estimator.DNNEstimator(
        head, [8], columns, optimizer=frozen, warm_start_from=str(tmp_path / "c"), **place["e"]
    )
    assert warm.train(batches, steps=1).evaluate(batches)["loss"] == others[1]["loss"]
