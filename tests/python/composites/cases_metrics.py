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


WIDE_WEIGHTS = StockFault(
    "stock stretches the values over larger weights, and so counts each several times",
    lambda v: (
        np.ndim(v.w) == v.x.ndim
        and v.x.shape == v.y.shape
        and any(size not in (1, own) for size, own in zip(np.shape(v.w), v.x.shape, strict=True))
    ),
    lambda v: {"raises": True},
)


@metric_case(
    "metrics.true_positives",
    "metrics.true_negatives",
    "metrics.false_positives",
    "metrics.false_negatives",
    "metrics.precision",
    "metrics.recall",
    faults=[WIDE_WEIGHTS],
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


def chances(d, operands, **arguments):
    most = 1.0 if d.chance(0.9) else 1.5
    return metric(
        d,
        "y, x, " + operands,
        d.choice(d.shape(), [30]),
        y=lambda shape: d.booleans(shape, d.choice(bool, np.int64)),
        x=lambda shape: d.floats(shape, 0.0, most, (0.0, 0.5, 1.0)),
        **arguments,
    )


@metric_case("metrics.auc", faults=[NEGATIVES_UNCOUNTED, RANGE_UNCHECKED])
def auc(d):
    return chances(
        d,
        "curve=curve, summation_method=method, num_thresholds=count, thresholds=cuts",
        curve=d.choice("ROC", "PR"),
        method=d.choice("trapezoidal", "minoring", "majoring", "careful_interpolation"),
        count=d.choice(2, 5, 200),
        cuts=d.choice(None, None, [0.7, 0.2, 0.5, 0.5], [1.5, 0.3]),
    )


@metric_case(
    "metrics.true_positives_at_thresholds",
    "metrics.true_negatives_at_thresholds",
    "metrics.false_positives_at_thresholds",
    "metrics.false_negatives_at_thresholds",
    "metrics.precision_at_thresholds",
    "metrics.recall_at_thresholds",
    faults=[RANGE_UNCHECKED],
)
def at_thresholds(d):
    return chances(d, "cuts", cuts=d.choice([0.5], (0.0, 1.0), [0.7, 0.2, 0.5, 0.5]))


@metric_case(
    "metrics.sensitivity_at_specificity",
    "metrics.specificity_at_sensitivity",
    faults=[RANGE_UNCHECKED],
)
def at_operating_point(d):
    share = d.choice(0.0, 0.31, 0.77, 1.0, 1.0, 1.5)
    return chances(d, "share, num_thresholds=count", share=share, count=d.choice(2, 5, 200))


@metric_case("metrics.mean_tensor")
def mean_tensor(d):
    return metric(d, "x", d.shape(), x=d.floats)


@metric_case("metrics.percentage_below")
def below(d):
    return metric(d, "x, limit", d.shape(), x=d.floats, limit=d.choice(0.0, 0.5))


@metric_case("metrics.mean_relative_error")
def relative_error(d):
    shape = d.shape()
    operands = {name: d.floats(shape, exact=True) for name in ("y", "x", "scale")}
    return metric(d, "y, x, scale", shape, **operands)


@metric_case("metrics.mean_cosine_distance")
def cosine(d):
    shape = d.shape(1)
    axis = d.integer(0, len(shape) - 1)
    weights = d.choice(None, 2.0, d.floats([*shape[:axis], 1, *shape[axis + 1 :]], 0.0, 2.0))
    y, x = d.floats(shape), d.floats(shape)
    return Call(SOURCE.format(d.name, "y, x, axis"), y=y, x=x, axis=axis, w=weights, name=None)


LENGTHS_UNCHECKED = StockFault(
    "stock may compare all labels with a single prediction",
    lambda v: v.x.size != v.y.size,
    lambda v: {"raises": True},
)


@metric_case("metrics.mean_iou", "metrics.mean_per_class_accuracy", faults=[LENGTHS_UNCHECKED])
def by_class(d):
    shape, most = d.shape(1), d.choice(1, 2, 2, 2, 3)
    y = d.integers(shape, 0, most, exact=True)
    x = d.integers([1] * len(shape) if d.ill_fitting else shape, 0, most, exact=True)
    weights = d.choice(None, d.floats(shape, 0.0, 2.0, exact=True))
    return Call(SOURCE.format(d.name, "y, x, 3"), y=y, x=x, w=weights, name=d.choice(None, "mine"))


def ranked(d, operands, make_x, **arguments):
    """Labels repeat, and some are no class."""
    batch = d.shape(1, 2)
    shape = d.choice(batch, [*batch, d.size()], [*batch, d.size()])
    y = d.integers(shape, d.choice(0, -1), d.choice(4, 5), np.int64)
    source = SOURCE.format(d.name, "y, x, " + operands)
    if d.chance(0.4):
        source = "at = tf.where(tf.not_equal(y, 2))\n" + (
            "y = tf.SparseTensor(at, tf.gather_nd(y, at), tf.shape(y, out_type=tf.int64))" + source
        )
    weights = d.choice(None, 2.0, d.floats([d.choice(1, size) for size in batch], 0.0, 2.0))
    return Call(source, y=y, x=make_x(batch), w=weights, name=d.choice(None, "mine"), **arguments)


def scores(d):
    return lambda batch: d.floats([*batch, 5], special=(), exact=True)


@case("metrics.precision_at_k", "metrics.sparse_precision_at_k", "metrics.recall_at_k", order=0)
def at_k(d):
    return ranked(d, "k, one", scores(d), k=d.integer(1, 3), one=d.choice(None, None, 1, 5))


@case("metrics.precision_at_top_k", "metrics.recall_at_top_k", order=0)
def at_top_k(d):
    def choices(batch):
        return d.integers([*batch, 3], 0, 4, exact=True)

    return ranked(d, "k, one", choices, k=d.choice(None, 3), one=d.choice(None, None, 1, 5))


@case("metrics.average_precision_at_k", "metrics.sparse_average_precision_at_k", order=0)
def average_precision(d):
    return ranked(d, "k", scores(d), k=d.choice(0, 1, 2, 3, 5))
