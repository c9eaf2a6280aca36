"""Gradients of gradients, above all at zeros, where a quotient would have no value."""

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

ZEROS = np.float64([[2, 0, 3, 0, -1], [0, 0, 1.5, 0, 2], [1, 2, 0.5, -1, 0]])


def _derivative(function, order=1):
    """The gradient of a sum of `function`'s squares and of itself, taken `order` times over."""

    def derivative(*xs):
        ys = [function(*xs)]
        for _ in range(order):
            ys = [tf.convert_to_tensor(y) for y in tf.gradients([y * y / 8 + y for y in ys], xs)]
        return ys

    return derivative


def _batch_norm(version, **attrs):
    def function(x, scale, offset):
        statistics = {"mean": [0.3, -0.2], "variance": [0.8, 1.5]}
        op = getattr(tf.raw_ops, "FusedBatchNorm" + version)
        return tf.sin(op(x=x, scale=scale, offset=offset, **statistics, **attrs)[0])

    values = [spread(2, 2, 2, 2), spread(2, seed=1), spread(2, seed=2)]
    values = [value.astype(np.float32) for value in values]
    return Case("FusedBatchNormGrad" + version, _derivative(function), *values)


def _pool(x):
    return tf.nn.max_pool(x, [1, 2, 2, 1], [1, 1, 2, 1], "SAME")


def _through_an_array(x):
    array = tf.TensorArray(tf.float64, 2, clear_after_read=False).unstack(x)
    return array.read(0) * array.read(0) * array.read(1)


CASES = [
    Case("Cumprod", _derivative(lambda x: tf.reduce_prod(x, 1)), ZEROS),
    Case("LinearRecurrence", _derivative(tf.reduce_prod, 2), ZEROS[1]),
    Case("LinearRecurrence", _derivative(lambda x: tf.cumprod(x, 1)), ZEROS),
    Case("LinearRecurrence", _derivative(lambda x: tf.cumprod(x, -1, True, True), 2), ZEROS[1] / 2),
    Case("LinearRecurrence", _derivative(tf.cumprod), spread(4)),
    Case(
        "LinearRecurrence",
        _derivative(lambda x: tf.unsorted_segment_prod(x, [1, 0, 1, -1, 1], 3)),
        ZEROS.T,
    ),
    Case("Pow", _derivative(lambda x: x**2, 3), ZEROS[0] / 4),
    Case("MaxPoolGrad", _derivative(_pool), spread(1, 2, 3, 2)),
    Case("MaxPoolGradGrad", _derivative(_pool, 2), spread(1, 2, 3, 1)),
    Case("TensorArrayGradV3", _derivative(_through_an_array), spread(2, 2)),
    _batch_norm(""),
    _batch_norm("V2", is_training=False),
    _batch_norm("V3", data_format="NCHW"),
]
for name in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
    op = getattr(tf.raw_ops, name + "Grad")
    CASES.append(Case(name + "Grad", op, spread(3, 2), [3, 0, 3], [0, 0, 2], 4))
