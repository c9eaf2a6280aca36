"""RunConfig and the specs, whose values and refusals are TensorFlow 2.15's."""

import copy
import json
import pickle
import subprocess

import pytest

import shoal.v1 as tf

WITH_CHIEF = {"chief": ["a:1"], "worker": ["a:2", "a:3"], "ps": ["a:4", "a:5"]}
WITH_MASTER = {"master": ["a:1"], "worker": ["a:2"], "ps": ["a:4"]}


def task(cluster, job, index=0, **more):
    return {"cluster": cluster, "task": {"type": job, "index": index}, **more}


def describe_configs(tf, cases):
    import json
    import os

    def describe(config):
        # The last of these is DeepRec's, which stock lacks.
        others = "replace", "session_config", "save_incremental_checkpoint_secs"
        names = [n for n in dir(config) if n[0] != "_" and n not in others]
        facts = {name: repr(getattr(config, name)) for name in names}
        session = config.session_config
        return facts, session and (list(session.device_filters), session.allow_soft_placement)

    described = []
    for environment, given, replaced in cases:
        os.environ["TF_CONFIG"] = json.dumps(environment)
        try:
            described.append(describe(tf.estimator.RunConfig(**given).replace(**replaced)))
        except ValueError:
            described.append("refused")
        finally:
            del os.environ["TF_CONFIG"]
    return described


def test_tf_config_gives_each_task_its_place(stock_2_15):
    masters = {"session_master": "grpc://s", "eval_session_master": "grpc://e"}
    good = [
        {},
        {"model_dir": "/x", "service": {"a": 1}, **masters},
        *(task(WITH_CHIEF, job, 1) for job in ("worker", "ps", "evaluator")),
        *(task(WITH_CHIEF, job, **masters) for job in ("chief", "evaluator")),
        *(task(WITH_MASTER, job) for job in WITH_MASTER),
        *(task({**WITH_CHIEF, "evaluator": ["b:1"]}, job) for job in ("worker", "evaluator")),
        task(WITH_CHIEF, "chief"),
        task({"chief": ["a:1"]}, "chief"),
    ]
    bad = [
        task(WITH_CHIEF, "worker", 2),
        task(WITH_CHIEF, "cook"),
        task(WITH_MASTER, "evaluator"),
        task({"worker": ["a:1"]}, "worker"),
        task({"chief": ["a:1", "a:2"]}, "chief"),
        task({**WITH_CHIEF, "master": ["b:1"]}, "chief"),
        {"cluster": WITH_CHIEF},
        {"task": {"type": "chief", "index": 0}},
    ]
    described = stock_2_15.check(describe_configs, [(config, {}, {}) for config in good + bad])
    assert [each == "refused" for each in described] == [False] * len(good) + [True] * len(bad)


def test_settings_are_checked_and_replaced(stock_2_15):
    settings = [
        {"save_checkpoints_steps": 3},
        {"save_checkpoints_steps": None},
        {"save_checkpoints_secs": None},
        {"save_checkpoints_steps": 3, "save_checkpoints_secs": 3},
        {"save_checkpoints_steps": -1},
        {"model_dir": ""},
        {"model_dir": "run", "tf_random_seed": 3, "keep_checkpoint_max": None},
        {"tf_random_seed": 1.5},
        {"session_config": 3},
        {"log_step_count_steps": 0},
        {"protocol": "smoke"},
    ]
    cases = [case for each in settings for case in (({}, each, {}), ({}, {}, each))]
    cases += [
        ({}, {"save_checkpoints_steps": 3}, {"save_checkpoints_secs": 5}),
        ({}, {}, {"master": "grpc://elsewhere"}),
        ({"model_dir": "/x"}, {"model_dir": "/y"}, {}),
    ]
    stock_2_15.check(describe_configs, cases)


def test_a_config_is_read_only_and_can_be_copied(tmp_path):
    config = tf.estimator.RunConfig(tmp_path, session_config=tf.ConfigProto(placement_period=3))
    with pytest.raises(AttributeError, match=r"RunConfig\.replace"):
        config.model_dir = "elsewhere"
    for other in (copy.deepcopy(config), pickle.loads(pickle.dumps(config))):
        assert (other.model_dir, other.session_config) == (str(tmp_path), config.session_config)


@pytest.mark.parametrize("name", ["train_distribute", "eval_distribute"])
def test_a_strategy_is_refused_by_name(name):
    strategy = type("MirroredStrategy", (), {})()
    for make in (tf.estimator.RunConfig, tf.estimator.RunConfig().replace):
        with pytest.raises(NotImplementedError, match=f"no MirroredStrategy.*{name}"):
            make(**{name: strategy})


def test_a_cluster_without_a_chief_is_told_how_to_get_one(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps(task({"ps": ["a:1"], "worker": ["a:2"]}, "ps")))
    with pytest.raises(ValueError, match="shoal launch --chief"):
        tf.estimator.RunConfig()


def test_specs_are_filled_in_and_checked(stock_2_15):
    def build(tf):
        def outcome(make):
            try:
                spec = make()
            except (TypeError, ValueError) as error:
                return type(error).__name__
            plain = (int, str, tuple, type(None))
            fields = spec._asdict().items()
            return {k: repr(v) if isinstance(v, plain) else isinstance(v, dict) for k, v in fields}

        with tf.Graph().as_default():
            stranger = tf.constant(1.0)
        e, one, fn = tf.estimator, tf.constant(1.0), lambda: None
        metric, output = tf.metrics.mean(one), e.export.PredictOutput(one)
        final = e.FinalExporter("final", fn)
        assert e.EstimatorSpec("eval", loss=tf.ones([1, 1])).loss.shape == []
        assert set(e.EstimatorSpec("infer", one).export_outputs) == {"serving_default"}
        makers = [
            lambda: e.EstimatorSpec("train", loss=one, train_op=tf.Variable(1.0)),
            lambda: e.EstimatorSpec("train", loss=one),
            lambda: e.EstimatorSpec("train", train_op=one),
            lambda: e.EstimatorSpec("train", loss=1.0, train_op=one),
            lambda: e.EstimatorSpec("train", loss=one, train_op=[one]),
            lambda: e.EstimatorSpec("eval", loss=one, eval_metric_ops={"a": metric}),
            lambda: e.EstimatorSpec("eval", loss=one, eval_metric_ops={"a": one}),
            lambda: e.EstimatorSpec("eval", loss=one, eval_metric_ops=[metric]),
            lambda: e.EstimatorSpec("eval", loss=tf.ones([2])),
            lambda: e.EstimatorSpec("eval", loss=stranger),
            lambda: e.EstimatorSpec("eval", loss=one, scaffold=3),
            lambda: e.EstimatorSpec("eval", loss=one, evaluation_hooks=[3]),
            lambda: e.EstimatorSpec("eval", loss=one)._replace(mode="train"),
            lambda: e.EstimatorSpec("eval", loss=one)._replace(loss=3),
            lambda: e.EstimatorSpec("infer"),
            lambda: e.EstimatorSpec("infer", [one]),
            lambda: e.EstimatorSpec("infer", {"a": 1}),
            lambda: e.EstimatorSpec("infer", one, export_outputs={"a": one}),
            lambda: e.EstimatorSpec("infer", one, export_outputs={"a": output, "b": output}),
            lambda: e.TrainSpec(fn),
            lambda: e.TrainSpec(3),
            lambda: e.TrainSpec(fn, 0),
            lambda: e.EvalSpec(fn),
            lambda: e.EvalSpec(fn, 0),
            lambda: e.EvalSpec(fn, name=3),
            lambda: e.EvalSpec(fn, throttle_secs=-1),
            lambda: e.EvalSpec(fn, exporters=[3]),
            lambda: e.EvalSpec(fn, exporters=[final, final]),
            lambda: e.WarmStartSettings("run"),
            lambda: e.WarmStartSettings(None),
            lambda: e.LatestExporter("latest", fn, exports_to_keep=0),
            lambda: e.BestExporter("best", fn, compare_fn=lambda a, b: True),
        ]
        return [outcome(make) for make in makers]

    stock_2_15.check(build)


def test_the_paths_that_programs_import_lead_to_the_same_classes():
    program = """
import tensorflow as tf
import tensorflow_estimator.python.estimator.early_stopping as stopping
from tensorflow.python.estimator import estimator, model_fn, run_config, training, util
from tensorflow.python.estimator.inputs.numpy_io import numpy_input_fn
from tensorflow_estimator import estimator as public
from tensorflow_estimator.python.estimator.exporter import BestExporter, _loss_smaller

assert (public, estimator.Estimator) == (tf.estimator, tf.estimator.Estimator)
assert (model_fn.ModeKeys, BestExporter) == (tf.estimator.ModeKeys, tf.estimator.BestExporter)
assert (run_config.TaskType.PS, training.EvalSpec) == ("ps", tf.estimator.EvalSpec)
assert stopping.read_eval_metrics("none") == {} and util.fn_args(lambda a, b: 0) == ("a", "b")
assert tf.estimator.SessionRunHook is tf.train.SessionRunHook
"""
    subprocess.run(["shoal", "run", "-c", program], check=True)
