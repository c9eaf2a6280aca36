"""tf.losses."""

import numpy as np

from support.composites import Call, StockFault, case

REDUCTIONS = (
    "none",
    "weighted_sum",
    "weighted_mean",
    "weighted_sum_over_batch_size",
    "weighted_sum_by_nonzero_weights",
)


def weights(d, shape):
    if d.chance(0.25):
        return d.choice(1.0, 2.5, 0)
    shape = d.choice([], shape, [d.choice(1, size) for size in shape])
    if not d.chance(0.8):
        return d.integers(shape, 0, 2)
    # A weighted mean's second derivative divides its rounding errors by the weights' square.
    values = d.array(shape, 0.0, 2.0)
    return d.operand(np.where(values > 0, np.maximum(values, d.dtype(0.25)), values))


def loss(d, extra="", **arguments):
    operands = "y, x" if "y" in arguments else "x"
    source = f"tf.{d.name}({operands}, weights=w, reduction=reduction{extra})"
    return Call(source, **arguments, reduction=d.choice(*REDUCTIONS))


@case("losses.compute_weighted_loss")
def weighted(d):
    shape = d.shape()
    return loss(d, w=weights(d, shape), x=d.floats(shape))


@case("losses.absolute_difference", "losses.mean_squared_error", "losses.hinge_loss")
def elementwise(d):
    shape = d.shape()
    w = weights(d, shape)
    y = d.floats(shape) if d.chance(0.7) else d.integers(shape, 0, 1)
    return loss(d, w=w, y=y, x=d.floats(shape))


@case("losses.huber_loss")
def huber(d):
    """Errors of exactly 0, where stock's second derivative is wrong, have a test of their own."""
    shape = d.shape()
    w, y, x = weights(d, shape), d.floats(shape), d.floats(shape, special=())
    return loss(d, ", delta=delta", w=w, y=y, x=x, delta=d.choice(1.0, 0.3))


@case("losses.mean_pairwise_squared_error")
def pairwise(d):
    """Weights of 0 for only part of an example, where stock is wrong, have a test of their own."""
    shape = d.shape(1)
    by_example = d.floats([shape[0]] + [1] * (len(shape) - 1), 0.0, 2.0, exact=True)
    w = d.choice(1.0, 2.5, 0, by_example, d.floats(shape, 0.5, 2.0))
    return Call(f"tf.{d.name}(y, x, w)", w=w, y=d.floats(shape), x=d.floats(shape))


ONE_WEIGHT = StockFault(
    "a mean does not depend on its only weight, but at a chance of 0 stock's rounding errors do",
    lambda v: (
        v.reduction == "weighted_mean"
        and isinstance(v.w, np.ndarray)
        and v.w.dtype.kind == "f"
        and v.w.size == v.x.size == v.y.size == 1
        and v.x.item() == 0 < v.w.item()
    ),
    lambda v: {"second_gradients": lambda theirs: [np.zeros_like(v.w), *theirs[1:]]},
)


@case("losses.log_loss", faults=[ONE_WEIGHT])
def log(d):
    shape = d.shape()
    w, y = weights(d, shape), d.floats(shape, 0.0, 1.0, (0.0, 1.0))
    return loss(d, w=w, y=y, x=d.floats(shape, 0.0, 1.0, (0.0, 1.0)))


@case("losses.cosine_distance")
def cosine(d):
    shape = d.shape(1)
    axis = d.integer(-1, len(shape) - 1)
    w = weights(d, list(np.zeros(shape).sum(axis, keepdims=True).shape))
    return loss(d, ", axis=axis", w=w, y=d.floats(shape), x=d.floats(shape), axis=axis)


@case("losses.sigmoid_cross_entropy")
def sigmoid(d):
    shape = d.shape()
    w, y = weights(d, shape), d.booleans(shape, d.choice(d.dtype, np.int32))
    return loss(d, ", label_smoothing=s", w=w, y=y, x=d.floats(shape), s=d.choice(0, 0.2))


ONE_ROW = StockFault(
    "stock promises one loss for one row of labels, though it stretches that over many logits",
    lambda v: v.y.ndim == v.x.ndim == 2 and len(v.y) == 1,
    lambda v: {"static_shapes": lambda theirs: [[None] if x == [1] else x for x in theirs]},
)


@case("losses.softmax_cross_entropy", faults=[ONE_ROW])
def softmax(d):
    shape, classes = d.shape(0, 2), d.size()
    w = weights(d, shape)
    y = d.operand(np.eye(classes, dtype=d.dtype)[d.random.integers(classes, size=shape)])
    x = d.floats([*shape, classes])
    return loss(d, ", label_smoothing=s", w=w, y=y, x=x, s=d.choice(0, 0.2))


@case("losses.sparse_softmax_cross_entropy")
def sparse_softmax(d):
    shape, classes = d.shape(1, 2), d.size()
    w = weights(d, d.choice(shape, [*shape, 1]))
    y = d.integers(d.choice(shape, [*shape, 1]), 0, classes - 1)
    return loss(d, w=w, y=y, x=d.floats([*shape, classes]))


@case("losses.get_total_loss", "losses.get_regularization_loss")
def total(d):
    source = f"""
for term in terms:
    tf.losses.add_loss(term)
for term in penalties:
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, term)
tf.{d.name}()"""
    terms, penalties = ([d.floats([]) for _ in range(d.integer(0, 2))] for _ in range(2))
    return Call(source, terms=terms, penalties=penalties)
