"""train_and_evaluate in one process, with its exporters and early stopping."""

import os

import pytest

import shoal.v1 as tf
from support import estimators


@pytest.mark.parametrize("throttle", [{"throttle_secs": 0}, {}])
def test_evaluations_and_exports_follow_stock(stock_2_15, throttle):
    def run(tf, kit, throttle):
        calls = []

        class Recorder(tf.estimator.Exporter):
            name = "record"

            def export(self, estimator, export_path, checkpoint_path, eval_result, **final):
                paths = [path.removeprefix(kit.folder) for path in (export_path, checkpoint_path)]
                calls.append((paths, eval_result, bool(final["is_the_final_export"])))
                return len(calls)

        job = [
            kit.estimator(save_checkpoints_steps=2),
            tf.estimator.TrainSpec(kit.input_fn, 6),
            tf.estimator.EvalSpec(kit.input_fn, 3, "some", exporters=Recorder(), **throttle),
        ]
        first, again = (tf.estimator.train_and_evaluate(*job) for _ in range(2))
        return first, again, calls, kit.events(job[0].eval_dir("some"))

    estimators.check(stock_2_15, run, throttle)


def exported_steps(folder):
    paths = (f"{folder}/{name}/variables/variables" for name in sorted(os.listdir(folder)))
    return [tf.train.load_variable(path, "global_step") for path in paths]


@pytest.mark.parametrize("period", [4, 5])
def test_each_exporter_exports_once_also_when_the_input_ends_first(kit, period):
    model = kit.estimator(save_checkpoints_steps=period)
    exporters = [
        tf.estimator.FinalExporter("final", kit.receiver_fn),
        tf.estimator.LatestExporter("latest", kit.receiver_fn, exports_to_keep=2),
    ]
    results, exports = tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(kit.input_fn, 1000),
        tf.estimator.EvalSpec(kit.input_fn, exporters=exporters, throttle_secs=0),
    )
    assert results["global_step"] == 10 and all(map(os.path.isdir, exports))
    assert exported_steps(f"{model.model_dir}/export/final") == [10]
    assert exported_steps(f"{model.model_dir}/export/latest") == [{4: 8, 5: 5}[period], 10]
    steps = [step for step, tag, _ in kit.events(model.eval_dir()) if tag == "loss"]
    assert steps == [*range(period, 10, period), 10]


def test_the_best_exporter_remembers_the_best_across_restarts(kit):
    def run(rate, max_steps):
        model = kit.estimator(params={"rate": rate}, save_checkpoints_steps=3)
        best = tf.estimator.BestExporter(serving_input_receiver_fn=kit.receiver_fn)
        tf.estimator.train_and_evaluate(
            model,
            tf.estimator.TrainSpec(kit.input_fn, max_steps),
            tf.estimator.EvalSpec(kit.input_fn, exporters=best, throttle_secs=0),
        )
        return exported_steps(f"{model.model_dir}/export/best_exporter")

    assert run(0.01, 6) == [3, 6]
    assert run(-0.01, 9) == [3, 6]
    assert run(0.05, 12) == [3, 6, 12]


def test_evaluation_needs_checkpoints(kit):
    specs = tf.estimator.TrainSpec(kit.input_fn), tf.estimator.EvalSpec(kit.input_fn)
    with pytest.raises(ValueError, match="save_checkpoints_steps"):
        tf.estimator.train_and_evaluate(kit.estimator(save_checkpoints_secs=None), *specs)
    with pytest.raises(TypeError, match=r"train_spec must be a tf\.estimator\.TrainSpec"):
        tf.estimator.train_and_evaluate(kit.estimator(), *reversed(specs))


def test_early_stopping_stops_where_stock_does(stock_2_15):
    def stop(tf, kit):
        e, often = tf.estimator.experimental, {"run_every_secs": None, "run_every_steps": 1}
        makers = [
            lambda model: e.stop_if_lower_hook(model, "loss", 3.0, **often),
            lambda model: e.stop_if_higher_hook(model, "error", 0.1, min_steps=2, **often),
            lambda model: e.stop_if_no_increase_hook(model, "loss", 2, min_steps=2, **often),
            lambda model: e.stop_if_no_decrease_hook(model, "loss", 1, **often),
            lambda model: e.make_early_stopping_hook(model, lambda: True),
            lambda model: e.make_stop_at_checkpoint_step_hook(model, 2),
        ]
        stops = []
        for index, make in enumerate(makers):
            model = kit.estimator(str(index), save_checkpoints_steps=1)
            results, _ = tf.estimator.train_and_evaluate(
                model,
                tf.estimator.TrainSpec(kit.input_fn, 5, [make(model)]),
                tf.estimator.EvalSpec(kit.input_fn, throttle_secs=0),
            )
            stops.append((results["global_step"], kit.variables(model)))
        return stops

    assert len({step for step, _ in estimators.check(stock_2_15, stop)}) > 3


def test_a_stop_in_the_checkpoint_does_not_stop_the_next_run(kit):
    model, stopping = kit.estimator(), tf.estimator.experimental.make_early_stopping_hook
    model.train(kit.input_fn, [stopping(model, lambda: True)])
    assert model.get_variable_value("signal_early_stopping/STOP")
    model.train(kit.input_fn, [stopping(model, lambda: False)])
    assert not model.get_variable_value("signal_early_stopping/STOP")


def test_early_stopping_names_a_metric_that_is_missing(kit):
    model = kit.estimator()
    model.evaluate(kit.input_fn)
    with pytest.raises(KeyError, match=r"needs 'auc'.*'error', 'loss'"):
        model.train(kit.input_fn, [tf.contrib.estimator.stop_if_higher_hook(model, "auc", 0.9)])
