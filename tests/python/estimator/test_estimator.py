"""Estimator's methods in one process."""

import functools
import os
import shutil

import numpy as np
import pytest

import shoal.v1 as tf
from support import estimators
from support.oracle import assert_same


def test_a_whole_life_follows_stock(stock_2_15):
    def live(tf, kit):
        class Listener(tf.estimator.CheckpointSaverListener):
            def after_save(self, session, global_step_value):
                saved.append(int(global_step_value))

        saved = []
        model = kit.estimator(save_checkpoints_steps=3, keep_checkpoint_max=2, save_summary_steps=4)
        untrained = model.evaluate(kit.input_fn, name="before")
        model.train(kit.input_fn, steps=4, saving_listeners=[Listener()])
        model.train(kit.input_fn, max_steps=6).train(kit.input_fn, max_steps=5).train(kit.input_fn)
        older = model.model_dir + "/model.ckpt-15"
        return {
            "saved": saved,
            "variables": kit.variables(model),
            "files": sorted(
                n for n in tf.gfile.ListDirectory(model.model_dir) if "events" not in n
            ),
            "untrained": untrained,
            "results": [model.evaluate(kit.input_fn), model.evaluate(kit.input_fn, 2, None, older)],
            "evaluations": kit.events(model.eval_dir()),
            "summaries": kit.events(model.model_dir),
            "rows": list(model.predict(kit.input_fn)),
            "batches": list(model.predict(kit.input_fn, ["guess"], yield_single_examples=False)),
        }

    assert estimators.check(stock_2_15, live)["variables"]["global_step"] == 16


def test_functions_get_the_arguments_that_they_name(stock_2_15):
    def call(tf, kit):
        import functools

        seen = []

        def input_fn(mode, params, config, extra=None):
            seen.append((mode, params, config.tf_random_seed, tf.get_default_graph().seed))
            return [tf.ones([2]), tf.zeros([2])]

        class Model:
            def __call__(self, features, labels, mode, config, size, **others):
                seen.append((mode, labels is None, config.model_dir == kit.folder, size, others))
                step = tf.train.get_global_step()
                return tf.estimator.EstimatorSpec(mode, features, features[0], step.assign_add(1))

        config = tf.estimator.RunConfig(tf_random_seed=7)
        model = tf.estimator.Estimator(functools.partial(Model(), size=3), kit.folder, config)
        model.train(input_fn, steps=2).evaluate(input_fn, steps=1)
        return seen, next(model.predict(input_fn)), model.params

    estimators.check(stock_2_15, call)


def test_hooks_are_called_in_stock_s_order(stock_2_15):
    def call(tf, kit):
        calls = []

        class Hook(tf.estimator.SessionRunHook):
            def __init__(self, name):
                self.name = name

            def after_run(self, run_context, run_values):
                calls.append(self.name)

            def end(self, session):
                calls.append(f"{self.name} ends")

        def model_fn(features, labels, mode):
            kinds = [
                "training_hooks",
                "training_chief_hooks",
                "evaluation_hooks",
                "prediction_hooks",
            ]
            hooks = {kind: [Hook(kind)] for kind in kinds}
            saver = tf.estimator.CheckpointSaverHook(
                kit.folder, save_steps=1, checkpoint_basename="m"
            )
            hooks["training_chief_hooks"].append(saver)
            scaffold = tf.train.Scaffold(init_fn=lambda scaffold, session: calls.append("init_fn"))
            return kit.model_fn(features, labels, mode, {})._replace(scaffold=scaffold, **hooks)

        model, own = tf.estimator.Estimator(model_fn, kit.folder), [Hook("given")]
        model.train(kit.input_fn, own, steps=2).evaluate(kit.input_fn, 1, own)
        list(model.predict(lambda: kit.input_fn().take(1), hooks=own))
        return calls, model.latest_checkpoint().removeprefix(kit.folder)

    assert estimators.check(stock_2_15, call)[1] == "/m-2"


def test_refusals_have_stock_s_classes(stock_2_15):
    def refuse(tf, kit):
        model, new, spec = kit.estimator(), tf.estimator.Estimator, tf.estimator.EstimatorSpec

        def returning(make):
            return new(lambda features, labels, mode: make(mode), f"{kit.folder}/model")

        def uneven(mode):
            return spec(mode, {"a": tf.ones([2]), "b": tf.ones([3])})

        def own_loss(mode):
            return spec(mode, loss=tf.ones([]), eval_metric_ops={"loss": tf.metrics.mean(1.0)})

        untrained = [
            model.get_variable_names,
            lambda: model.export_saved_model(kit.folder, kit.receiver_fn),
            lambda: new(None),
            lambda: new(lambda x: None),
            lambda: new(lambda features, other: None),
            lambda: new(lambda features: None, params={"a": 1}),
            lambda: new(kit.model_fn, config=3),
            lambda: new(kit.model_fn, "one", tf.estimator.RunConfig("other")),
            lambda: new(kit.model_fn, kit.folder, warm_start_from=3),
            lambda: model.train(kit.input_fn, steps=0),
            lambda: model.train(kit.input_fn, steps=1, max_steps=1),
            lambda: model.train(kit.input_fn, [3]),
            lambda: model.train(kit.input_fn, saving_listeners=[3]),
            lambda: model.train(lambda: (1, 2, 3)),
            lambda: model.train(lambda: ({"z": tf.ones([1, 2])}, tf.ones([1]))),
            lambda: new(lambda features: None, kit.folder).train(kit.input_fn),
            lambda: returning(lambda mode: None).train(kit.input_fn),
            lambda: model.train(kit.input_fn, steps=1).evaluate(kit.input_fn, steps=0),
            lambda: model.evaluate(kit.input_fn, checkpoint_path=f"{kit.folder}/none"),
            lambda: next(model.predict(kit.input_fn, ["none"])),
            lambda: next(returning(uneven).predict(kit.input_fn)),
            lambda: returning(own_loss).evaluate(kit.input_fn),
            lambda: returning(lambda m: spec(m, loss=tf.get_variable("q", []))).evaluate(
                kit.input_fn
            ),
            lambda: returning(lambda m: spec(m, loss=tf.get_variable("w", []))).evaluate(
                kit.input_fn
            ),
            lambda: kit.estimator("wild", {"rate": np.nan}).train(kit.input_fn),
        ]
        return [kit.failure(call) for call in untrained]

    assert "no error" not in estimators.check(stock_2_15, refuse)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        (lambda mode: None, ValueError, "must return an EstimatorSpec.*'eval' returned None"),
        (lambda mode: spec(mode), ValueError, "Missing loss.*'eval'"),
        (lambda mode: spec("infer", tf.ones([1])), ValueError, "Missing loss.*'eval'"),
        (lambda mode: spec(mode, loss=tf.ones([4], name="each")), ValueError, r"'each:0'.*\(4,\)"),
        (
            lambda mode: spec(mode, loss=tf.ones([]), eval_metric_ops={"auc": tf.ones([])}),
            TypeError,
            r"eval_metric_ops\['auc'\] must be a \(value, update_op\) tuple",
        ),
        (
            lambda mode: spec(mode, loss=tf.get_variable("extra", [])),
            tf.errors.NotFoundError,
            r"Key extra not found in checkpoint '.*model\.ckpt-1'",
        ),
        (
            lambda mode: spec(mode, loss=tf.get_variable("w", [3])[0]),
            tf.errors.InvalidArgumentError,
            r"model\.ckpt-1' does not fit the model: .*'save/w/.*has \[3\] .* has \[2\]",
        ),
    ],
)
def test_an_error_names_the_thing_and_the_cause(kit, result, error, message):
    folder = kit.estimator().train(kit.input_fn, steps=1).model_dir
    with pytest.raises(error, match=message):
        tf.estimator.Estimator(lambda features, labels, mode: result(mode), folder).evaluate(
            kit.input_fn
        )


def spec(*fields, **named):
    return tf.estimator.EstimatorSpec(*fields, **named)


def test_a_missing_feature_is_named_beside_those_that_there_are(kit):
    with pytest.raises(KeyError, match=r"asked for 'x'.*'train'.*features has \['z'\]"):
        kit.estimator().train(lambda: ({"z": tf.ones([1, 2])}, tf.ones([1])))


def test_a_folder_that_shoal_cannot_reach_is_refused_at_once(kit):
    with pytest.raises(tf.errors.UnimplementedError, match="hdfs"):
        tf.estimator.Estimator(kit.model_fn, "hdfs://cluster/model")


def train_further(tf, kit, name):
    model = kit.estimator(name, save_checkpoints_steps=2, keep_checkpoint_max=2)
    never = tf.estimator.experimental.make_early_stopping_hook(model, lambda: False)
    model.train(kit.input_fn, [never], steps=3)
    indexes = [n for n in tf.gfile.ListDirectory(model.model_dir) if n.endswith(".index")]
    return kit.variables(model), model.evaluate(kit.input_fn), sorted(indexes)


def test_a_model_dir_goes_back_and_forth_between_stock_and_shoal(stock_2_15, kit, tmp_path):
    on_stock = functools.partial(estimators.run_on, stock_2_15, train_further, tmp_path)
    on_shoal = functools.partial(train_further, tf, kit)
    for turn in (on_stock, on_shoal, on_stock, on_shoal):
        mixed = turn("mixed")
        assert_same(mixed, on_shoal("ours"), rtol=1e-5)
    assert mixed[1]["global_step"] == 12
    assert list(tf.contrib.estimator.read_eval_metrics(tmp_path / "mixed/eval")) == [3, 6, 9, 12]


def test_warm_starts_follow_stock(stock_2_15):
    def start(tf, kit):
        first = kit.estimator("first").train(kit.input_fn)
        export = first.export_saved_model(f"{kit.folder}/export", kit.receiver_fn)
        sources = [
            first.model_dir,
            first.latest_checkpoint(),
            export,
            tf.estimator.WarmStartSettings(first.model_dir, "b"),
        ]
        found = []
        for index, source in enumerate(sources):
            model = kit.estimator(f"warm{index}", warm_start_from=source)
            found.append(model.evaluate(kit.input_fn))
            found.append(kit.variables(model.train(kit.input_fn, steps=1)))
        unsaved = kit.estimator("unsaved", warm_start_from=first.model_dir)
        export = unsaved.export_saved_model(f"{kit.folder}/export", kit.receiver_fn).decode()
        return found, tf.train.load_variable(f"{export}/variables/variables", "w")

    estimators.check(stock_2_15, start)


def test_a_model_resumes_after_its_warm_start_has_gone(kit):
    first = kit.estimator("first").train(kit.input_fn)
    model = kit.estimator(warm_start_from=first.model_dir).train(kit.input_fn, steps=1)
    shutil.rmtree(first.model_dir)
    assert model.train(kit.input_fn, steps=1).get_variable_value("global_step") == 2


def test_a_folder_that_is_emptied_gets_new_event_files(kit):
    for _ in range(2):
        model = kit.estimator().train(kit.input_fn, steps=1)
        model.evaluate(kit.input_fn)
        assert kit.events(model.model_dir) and kit.events(model.eval_dir())
        shutil.rmtree(model.model_dir)


def test_predicting_leaves_the_default_graph_alone(kit):
    graph, rows = tf.get_default_graph(), kit.estimator().predict(kit.input_fn)
    np.testing.assert_allclose(next(rows)["guess"], kit.x[0].sum() / 2)
    assert tf.get_default_graph() is graph


def test_an_export_gives_the_predictions(kit, tmp_path):
    model = kit.estimator().train(kit.input_fn)
    (tmp_path / "note").write_text("hello")
    export = model.export_savedmodel(tmp_path / "out", kit.receiver_fn, {"a/b": tmp_path / "note"})
    with tf.Session() as session:
        signature = tf.saved_model.loader.load(session, ["serve"], export).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        served = session.run(outputs["guess"].name, {inputs["x"].name: kit.x})
    np.testing.assert_allclose(served, [row["guess"] for row in model.predict(kit.input_fn)])
    assert os.path.isfile(os.path.join(export, b"assets.extra/a/b"))
    assert (
        model.experimental_export_all_saved_models(tmp_path / "out", {"infer": kit.receiver_fn})
        > export
    )
    with pytest.raises(NotImplementedError, match="'train'"):
        model.experimental_export_all_saved_models(tmp_path / "out", {"train": kit.receiver_fn})


def test_added_metrics_and_evaluation_in_memory_follow_stock(stock_2_15):
    def extend(tf, kit):
        def metric_fn(predictions, labels):
            return {"bias": tf.metrics.mean(predictions["guess"] - labels)}

        model = tf.estimator.add_metrics(kit.estimator(), metric_fn)
        hook = tf.estimator.experimental.InMemoryEvaluatorHook(
            model, kit.input_fn, steps=3, name="live", every_n_iter=4
        )
        model.train(kit.input_fn, [hook])
        return model.evaluate(kit.input_fn), kit.events(model.eval_dir("live"))

    results, events = estimators.check(stock_2_15, extend)
    assert "bias" in results and {step for step, _, _ in events} == {0, 4, 8, 10}


def test_features_are_forwarded(kit):
    def input_fn():
        tags = tf.SparseTensor([[1, 0]], ["new"], [2, 1])
        return {"x": tf.ones([2, 2]), "id": tf.constant([7, 8]), "tags": tags}

    model = tf.contrib.estimator.forward_features(kit.estimator(), ["id", "tags"], {"tags": "-"})
    row = next(model.predict(input_fn))
    assert (row["guess"], row["id"], list(row["tags"])) == (1, 7, [b"-"])
    with pytest.raises(ValueError, match=r"Cannot forward \['x'\]"):
        next(tf.contrib.estimator.forward_features(kit.estimator(), "x").predict(input_fn))


def test_a_wrapped_optimizer_clips_by_the_global_norm():
    a, b = tf.Variable(0.0), tf.Variable(0.0)
    momentum = tf.train.MomentumOptimizer(1.0, 0.5)
    optimizer = tf.contrib.estimator.clip_gradients_by_norm(momentum, 1.0)
    step = optimizer.minimize(3 * a + 4 * b)
    with tf.train.MonitoredSession() as session:
        session.run(step)
        values = session.run([a, b, optimizer.get_slot(a, "momentum")])
    np.testing.assert_allclose(values, [-0.6, -0.8, 0.6], rtol=1e-6)


def test_checkpoints_iterator_yields_each_new_checkpoint_until_it_is_told_to_end(kit):
    model, asked = kit.estimator(), []

    def train_or_end():
        asked.append(True)
        return len(asked) > 2 or not model.train(kit.input_fn, steps=2)

    found = tf.train.checkpoints_iterator(model.model_dir, timeout=0.01, timeout_fn=train_or_end)
    assert [os.path.basename(path) for path in found] == ["model.ckpt-2", "model.ckpt-4"]
    assert list(tf.train.checkpoints_iterator(model.model_dir, timeout=0)) == [
        model.latest_checkpoint()
    ]
