"""tf.metrics."""

import numpy as np

from support.composites import Call, StockFault, case

SOURCE = """
value, update = tf.{}({}, weights=w, name=name)
dict(before=value, first=update, second=update, after=value)"""


def metric(d, operands, shape, **arguments):
    """`arguments` may be functions that make an operand of a shape."""

    def laid_out():
        return [*shape, 1] if not d.ill_fitting and d.chance(0.3) else shape

    made = {key: x(laid_out()) if callable(x) else x for key, x in arguments.items()}
    weights = d.choice(None, 2.0, [], laid_out(), [d.choice(1, size) for size in shape])
    if isinstance(weights, list):
        weights = d.floats(weights, 0.0, 2.0)
    return Call(SOURCE.format(d.name, operands), **made, w=weights, name=d.choice(None, "mine"))


NARROW_TOTALS = StockFault(
    "stock's float32 totals stop growing at 2^24; nn/test_precision.py has the exact counts",
    lambda v: True,
    lambda v: {"variables": lambda theirs: [[x[0], "float64", *x[2:]] for x in theirs]},
)


def metric_case(*names, faults=()):
    return case(*names, order=1, faults=[NARROW_TOTALS, *faults])


@metric_case("metrics.mean")
def mean(d):
    return metric(d, "x", d.shape(), x=d.choice(d.floats, d.booleans))


@metric_case(
    "metrics.mean_absolute_error", "metrics.mean_squared_error", "metrics.root_mean_squared_error"
)
def error(d):
    labels = d.floats if d.chance(0.9) else d.booleans
    return metric(d, "y, x", d.shape(), y=labels, x=d.floats)


@metric_case("metrics.accuracy")
def accuracy(d):
    def classes(shape):
        return d.integers(shape, 0, 2)

    return metric(d, "y, x", d.shape(), y=classes, x=classes)


@metric_case(
    "metrics.true_positives",
    "metrics.true_negatives",
    "metrics.false_positives",
    "metrics.false_negatives",
    "metrics.precision",
    "metrics.recall",
)
def outcomes(d):
    def flags(shape):
        return d.booleans(shape, d.choice(bool, np.int32, d.dtype))

    return metric(d, "y, x", d.shape(), y=flags, x=flags)


def with_true_negatives(totals):
    tp, fn, _, fp = totals
    return [tp, fn, fp[0] - fp, fp]


NEGATIVES_UNCOUNTED = StockFault(
    "for a PR curve, stock never updates its variable of true negatives",
    lambda v: v.curve == "PR",
    lambda v: {"variable_values": with_true_negatives},
)
RANGE_UNCHECKED = StockFault(
    "stock may never run its check that fed predictions lie in [0, 1], and then cuts the curve off",
    lambda v: np.any(np.asarray(v.x) > 1),
    lambda v: {"raises": True},
)


@metric_case("metrics.auc", faults=[NEGATIVES_UNCOUNTED, RANGE_UNCHECKED])
def auc(d):
    most = 1.0 if d.chance(0.9) else 1.5
    return metric(
        d,
        "y, x, curve=curve, summation_method=method, num_thresholds=count, thresholds=cuts",
        d.choice(d.shape(), [30]),
        y=lambda shape: d.booleans(shape, d.choice(bool, np.int64)),
        x=lambda shape: d.floats(shape, 0.0, most, (0.0, 0.5, 1.0)),
        curve=d.choice("ROC", "PR"),
        method=d.choice("trapezoidal", "minoring", "majoring", "careful_interpolation"),
        count=d.choice(2, 5, 200),
        cuts=d.choice(None, None, [0.7, 0.2, 0.5, 0.5], [1.5, 0.3]),
    )
