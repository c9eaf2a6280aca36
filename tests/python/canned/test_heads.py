"""Heads against TensorFlow 2.15's: predictions, signatures, losses, metrics and summaries."""

import numpy as np
import pytest

import shoal.v1 as tf

RANDOM = np.random.RandomState(0)
BINARY = "heads._binary_logistic_head_with_sigmoid_cross_entropy_loss"
MULTI = "heads._multi_class_head_with_softmax_cross_entropy_loss"
REGRESSION = "heads._regression_head"


def floats(*shape):
    return RANDOM.randn(*shape).astype(np.float32)


def classes(count, *shape):
    return RANDOM.randint(count, size=shape)


def names(options, *shape):
    return np.array(options, object)[classes(len(options), *shape)]


def weights(*shape):
    return np.abs(floats(*shape))


def observe(tf, source, logits, labels, weights, static_shapes=True):
    """All that a head gives in each mode. A tuple of labels is a sparse tensor."""
    if tf.__git_version__.startswith("shoal"):
        from shoal._v1.estimator.canned import head_functions as heads
    else:
        from tensorflow_estimator.python.estimator.canned import head as heads
    head = eval(source, {"tf": tf, "heads": heads, "E": tf.estimator})
    seen = {"name": str(head.name), "dimension": head.logits_dimension}
    for mode in ("infer", "eval", "train"):
        with tf.Graph().as_default(), tf.Session() as session:
            feeds = {}

            def fed(value, feeds=feeds):
                if isinstance(value, dict):
                    return {key: fed(member) for key, member in value.items()}
                if value is None or isinstance(value, tuple):
                    return value and tf.SparseTensor(*value)
                dtype = tf.string if value.dtype == object else value.dtype
                shape = [None, *value.shape[1:]] if static_shapes else [None] * value.ndim
                tensor = tf.placeholder(dtype, shape)
                feeds[tensor] = value
                return tensor

            given = fed(logits)
            spec = head.create_estimator_spec(
                features={} if weights is None else {"w": fed(weights)},
                mode=mode,
                logits=given,
                labels=fed(labels),
                train_op_fn=lambda loss: tf.no_op(),
                regularization_losses=[tf.constant(0.5), tf.constant(0.25)],
            )
            session.run([tf.tables_initializer(), tf.local_variables_initializer()])
            fetches = {"predictions": {str(key): x for key, x in spec.predictions.items()}}
            if mode == "infer":
                for key, output in spec.export_outputs.items():
                    parts = ("scores", "classes", "value", "outputs")
                    fetches[key] = {x: getattr(output, x) for x in parts if hasattr(output, x)}
            else:
                fetches["loss"] = spec.loss
            if mode == "eval":
                for _ in range(2):
                    session.run([update for _, update in spec.eval_metric_ops.values()], feeds)
                fetches["metrics"] = {key: x[0] for key, x in spec.eval_metric_ops.items()}
            if mode == "train":
                fetches["slopes"] = tf.gradients(spec.loss, tf.nest.flatten(given))
                summary = tf.Summary.FromString(session.run(tf.summary.merge_all(), feeds))
                seen["summaries"] = {value.tag: value.simple_value for value in summary.value}
            seen[mode] = session.run(fetches, feeds)
    return seen


LOSS_FN = "lambda labels, logits, features: tf.abs(labels - logits) * tf.reduce_sum(features['w'])"
TWO_HEADS = "E.MultiHead([E.BinaryClassHead(name='a'), E.RegressionHead(2, 'w', name='b')], {})"
TAGS = ([[0, 0], [0, 1], [2, 0], [2, 1]], [b"c", b"a", b"b", b"b"], [3, 2])
GOOD = [
    (f"{BINARY}()", floats(9, 1), classes(2, 9), None),
    (f"{BINARY}('w', [0.3, 0.6], name='click')", floats(9, 1), classes(2, 9, 1), weights(9)),
    (f"{BINARY}(label_vocabulary=['no', 'yes'])", floats(9, 1), names([b"no", b"yes"], 9), None),
    (
        f"{BINARY}('w', loss_reduction='weighted_mean')",
        floats(4, 3, 1),
        RANDOM.choice([0, 0.25, 1], [4, 3]),
        classes(3, 4, 3),
    ),
    (f"{MULTI}(4)", floats(9, 4), classes(4, 9).astype(np.int32), None),
    (
        f"{MULTI}(3, tf.feature_column.numeric_column('w', normalizer_fn=tf.sqrt), list('abc'))",
        floats(4, 2, 3),
        names([b"a", b"b", b"c"], 4, 2, 1),
        weights(4, 2, 1),
    ),
    (f"{REGRESSION}()", floats(5, 1), classes(9, 5), None),
    (f"{REGRESSION}('w', 3, inverse_link_fn=tf.exp)", floats(5, 3), floats(5, 3), weights(5, 3)),
    (f"{REGRESSION}('w', 2, loss_fn={LOSS_FN})", floats(5, 2), floats(5, 2), weights(5)),
    ("E.BinaryClassHead('w', [0.5], name='h')", floats(20, 1), classes(2, 20), weights(20)),
    ("E.MultiClassHead(3, loss_reduction='sum')", floats(9, 3), classes(3, 9), None),
    ("E.RegressionHead(2, 'w')", floats(5, 2), floats(5, 2), weights(5)),
    ("E.PoissonRegressionHead()", floats(9, 1), classes(5, 9, 1), None),
    ("E.PoissonRegressionHead(2, compute_full_loss=False)", floats(9, 2), classes(5, 9, 2), None),
    ("E.LogisticRegressionHead()", floats(9, 1), RANDOM.rand(9, 1), None),
    (
        "E.MultiLabelHead(3, 'w', [0.4], classes_for_class_based_metrics=[1])",
        floats(12, 3),
        classes(2, 12, 3),
        weights(12),
    ),
    (
        "E.MultiLabelHead(3, None, None, ['a', 'b', 'c'], classes_for_class_based_metrics=['b'])",
        floats(3, 3),
        TAGS,
        None,
    ),
    (TWO_HEADS.format(None), floats(9, 3), {"a": classes(2, 9), "b": floats(9, 2)}, weights(9)),
    (
        TWO_HEADS.format([0.5, 2.0]),
        {"a": floats(9, 1), "b": floats(9, 2)},
        {"a": classes(2, 9), "b": floats(9, 2)},
        weights(9),
    ),
]


@pytest.mark.parametrize("case", GOOD, ids=lambda case: case[0][:70])
def test_a_head_does_as_stocks_does(stock_2_15, case):
    stock_2_15.check(observe, *case, rtol=1e-4, atol=1e-4)


def test_sizes_need_not_be_known(stock_2_15):
    case = f"{REGRESSION}('w', 2)", floats(5, 2), floats(5, 2), weights(5, 1), False
    stock_2_15.check(observe, *case, rtol=1e-4, atol=1e-4)


ONE, THREE, YES = floats(2, 1), floats(2, 3), np.ones(2, int)
BAD = {
    "n_classes must be greater than 2": (f"{MULTI}(2)", THREE, YES, None),
    "thresholds must lie": (f"{BINARY}(thresholds=[1.0])", ONE, YES, None),
    "Invalid loss_reduction": (f"{BINARY}(loss_reduction='none')", ONE, YES, None),
    "must be a list or a tuple": (f"{BINARY}(label_vocabulary={{'a', 'b'}})", ONE, YES, None),
    "label_dimension must be": (f"{REGRESSION}(label_dimension=0)", ONE, YES, None),
    "parameter named `labels`": (f"{BINARY}(loss_fn=lambda y, logits: y)", ONE, YES, None),
    "logits must have the shape [batch, ..., 1]": (f"{BINARY}()", THREE, YES, None),
    "need labels": (f"{BINARY}()", ONE, None, None),
    "not sparse ones": (f"{MULTI}(3)", THREE, ([[0, 0]], [1], [2, 1]), None),
    "Labels must be integers": (f"{MULTI}(3)", THREE, floats(2), None),
    "Labels must be strings": (f"{MULTI}(3, None, list('abc'))", THREE, YES, None),
    "labels must have the shape": (f"{MULTI}(3)", THREE, classes(2, 2, 3), None),
    "Labels must be <= n_classes - 1, which is 1": (f"{BINARY}()", ONE, 2 * YES, None),
    "and not negative": (f"{MULTI}(3)", THREE, -YES, None),
    "not in label_vocabulary": (
        f"{BINARY}(label_vocabulary=['a', 'b'])",
        ONE,
        names([b"c"], 2),
        None,
    ),
    "the shapes are": (f"{REGRESSION}()", ONE, floats(1), None),
    "The weights 'w' must have": (f"{BINARY}('w')", ONE, YES, weights(1)),
    "nothing for the heads ['b']": (TWO_HEADS.format(None), THREE, {"a": YES}, weights(2)),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_mistake_fails_as_on_stock_and_is_named(stock_2_15, cause):
    assert cause in stock_2_15.check_fails(observe, *BAD[cause])


def test_contribs_heads_take_the_mean_and_add_up():
    contrib = tf.contrib.estimator
    click = contrib.binary_classification_head(name="click")
    price = contrib.regression_head(label_dimension=2, name="price")
    both = contrib.multi_head([click, price], [1.0, 3.0])
    logits = tf.Variable(tf.zeros([4, 3]))
    labels = {"click": tf.ones([4]), "price": 2 * tf.ones([4, 2])}
    losses = both.create_loss({}, "train", logits, labels)
    step = tf.train.create_global_step()
    spec = both.create_estimator_spec(
        {}, "train", logits, labels, tf.train.GradientDescentOptimizer(1.0)
    )
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        np.testing.assert_allclose(
            session.run([losses.training_loss, spec.loss]), np.log(2) + 3 * 4, rtol=1e-6
        )
        assert (session.run(losses.unreduced_loss["price"]) == 4).all()
        session.run(spec.train_op)
        np.testing.assert_allclose(session.run(logits), [[0.5 / 4, 1.5, 1.5]] * 4)
        assert session.run(step) == 1
