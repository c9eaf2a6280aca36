"""A small Estimator, for scenarios that run on Shoal and on stock alike."""

import inspect
import types

import numpy as np


def kit(tf, folder):
    """A scenario's tools. The model fits y = 2 x0 - x1 + 1 from 10 batches of 4 rows."""
    x = np.random.RandomState(0).randn(40, 2).astype(np.float32)
    y = x @ np.float32([2, -1]) + 1

    def model_fn(features, labels, mode, params):
        w = tf.get_variable("w", initializer=[0.5, 0.5])
        b = tf.get_variable("b", initializer=0.0, use_resource=True)
        guess = tf.reduce_sum(features["x"] * w, 1) + b
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"guess": guess, "x": features["x"]})
        loss = tf.losses.mean_squared_error(labels, guess)
        optimizer = tf.train.MomentumOptimizer(params.get("rate", 0.05), 0.5)
        gradients = optimizer.compute_gradients(loss)
        with tf.control_dependencies([loss, *(gradient for gradient, _ in gradients)]):
            train = optimizer.apply_gradients(gradients, tf.train.get_global_step())
        metrics = {
            "error": tf.metrics.mean_absolute_error(labels, guess),
            "x": tf.metrics.mean_tensor(features["x"][0]),
        }
        return tf.estimator.EstimatorSpec(mode, {"guess": guess}, loss, train, metrics)

    def input_fn():
        return tf.data.Dataset.from_tensor_slices(({"x": x}, y)).batch(4)

    def receiver_fn():
        features = {"x": tf.placeholder(tf.float32, [None, 2])}
        return tf.estimator.export.ServingInputReceiver(features, features)

    def estimator(name="model", params=None, warm_start_from=None, **settings):
        config = tf.estimator.RunConfig(f"{folder}/{name}", **settings)
        return tf.estimator.Estimator(model_fn, None, config, params, warm_start_from)

    def variables(model):
        return {name: model.get_variable_value(name) for name in model.get_variable_names()}

    def events(directory):
        """Each summary's step and tag, and its value if that is a number."""
        paths = sorted(tf.gfile.Glob(f"{directory}/events.*"))
        found = [event for path in paths for event in tf.train.summary_iterator(path)]
        return [(e.step, v.tag, v.simple_value) for e in found for v in e.summary.value]

    def failure(call):
        try:
            call()
        except Exception as error:
            return type(error).__name__
        return "no error"

    return types.SimpleNamespace(**locals())


def _play(tf, sources, name, folder, args):
    import tempfile
    import types

    names = {"np": np, "types": types}
    for source in sources:
        exec(source, names)
    with tempfile.TemporaryDirectory() as scratch:
        return names[name](tf, names["kit"](tf, folder or scratch), *args)


def _arguments(scenario, folder, args):
    sources = [inspect.getsource(kit), inspect.cleandoc("\n" + inspect.getsource(scenario))]
    return _play, sources, scenario.__name__, folder and str(folder), args


def check(stock, scenario, *args):
    """`scenario(tf, kit, *args)` must give the same on both. Returns Shoal's result."""
    return stock.check(*_arguments(scenario, None, args), rtol=1e-4, atol=1e-6)


def run_on(stock, scenario, folder, *args):
    """Runs it on stock alone, with its models in `folder`."""
    return stock.run(*_arguments(scenario, folder, args))
