"""Losses computed from logits, over all classes or over a sample of them."""

import numpy as np

from support.composites import Call, StockFault, case, derivatives
from support.observation import output_weights


def logits(d, shape):
    reach = d.choice(2.0, 2.0, 200.0)
    return d.floats(shape, -reach, reach)


def chances(d, shape):
    return d.floats(shape, 0.0, 1.0, special=(0.0, 1.0))


@case("nn.sigmoid_cross_entropy_with_logits")
def sigmoid(d):
    shape = d.shape()
    return Call(f"tf.{d.name}(labels=y, logits=x)", y=chances(d, shape), x=logits(d, shape))


def weighted_loss(y, x, w):
    return [w * y * np.log(1 + np.exp(-x)) + (1 - y) * np.log(1 + np.exp(x))]


KINK_AT_ZERO = StockFault(
    "stock differentiates abs() and relu() apart, so its gradient at a logit of 0 is wrong",
    lambda v: v.y.shape == v.x.shape and (v.x == 0).any(),
    lambda v: derivatives(lambda y, x: weighted_loss(y, x, v.w), v.y, v.x),
)


@case("nn.weighted_cross_entropy_with_logits", faults=[KINK_AT_ZERO])
def weighted(d):
    shape = d.shape()
    y = chances(d, shape)
    x = d.floats(shape, special=() if d.ill_fitting else (0.0,))
    return Call(f"tf.{d.name}(y, x, w)", y=y, x=x, w=d.choice(3.0, d.array(shape[-1:], 0.0, 3.0)))


def second_gradient_of_labels(v):
    """The gradient of the logits is softmax(x) - y, times the weight of the example."""
    examples = np.expand_dims(output_weights(v.x.sum(v.axis).shape), v.axis)
    return -examples * output_weights(v.x.shape)


CONSTANT_LABELS = StockFault(
    "stock forgets that the gradient of the logits depends on the labels",
    lambda v: (
        v.x.shape == v.y.shape
        or (v.axis == -1 and (v.y.shape == (1, *v.x.shape) or v.x.shape == (1, *v.y.shape)))
    ),
    lambda v: {"second_gradients": [second_gradient_of_labels(v).reshape(v.y.shape), None]},
)
ONE_ROW = StockFault(
    "stock promises one loss for one row of labels, though it stretches that over many logits",
    lambda v: v.y.ndim == v.x.ndim == 2 and v.y.shape[(v.axis + 1) % 2] == 1,
    lambda v: {"static_shapes": lambda theirs: [[None] if x == [1] else x for x in theirs]},
)
ONE_CLASS = StockFault(
    "stock stretches one logit over all classes, and does not sum its gradient back",
    lambda v: v.y.ndim == v.x.ndim == 2 and v.x.shape[v.axis] == 1 < v.y.shape[v.axis],
    lambda v: {
        "gradients": lambda theirs: (
            theirs if isinstance(theirs, str) else [theirs[0], theirs[1].sum(v.axis, keepdims=True)]
        )
    },
)


@case("nn.softmax_cross_entropy_with_logits", faults=[ONE_ROW, ONE_CLASS])
@case("nn.softmax_cross_entropy_with_logits_v2", faults=[CONSTANT_LABELS, ONE_ROW, ONE_CLASS])
def softmax(d):
    shape = [*d.shape(0, 2), d.size()]
    axis = d.choice(-1, -1, d.integer(0, len(shape) - 1))
    if shape[axis] == 0:
        axis = -1
    y = d.array(shape, 0.1, 1.0)
    y = d.operand(y / y.sum(axis, keepdims=True))
    return Call(f"tf.{d.name}(labels=y, logits=x, dim=axis)", y=y, x=logits(d, shape), axis=axis)


LOOSE_CHECK = StockFault(
    "stock's check of the labels' shape broadcasts, so some of another rank pass",
    lambda v: v.y.shape != v.x.shape[:-1],
    lambda v: {"raises": True},
)


@case("nn.sparse_softmax_cross_entropy_with_logits", faults=[LOOSE_CHECK])
def sparse_softmax(d):
    shape, classes = d.shape(0, 2), d.size()
    y = d.integers(shape, 0, classes - d.chance(0.9))
    return Call(f"tf.{d.name}(labels=y, logits=x)", y=y, x=logits(d, [*shape, classes]))


@case("nn.uniform_candidate_sampler", "nn.log_uniform_candidate_sampler")
def sampler(d):
    count = d.size()
    return Call(
        f"tf.{d.name}(true, count, drawn, unique, 9, seed=2)",
        true=d.integers([d.batch(), count], 0, 8, np.int64),
        count=count,
        drawn=d.size(),
        unique=d.chance(0.5),
    )


@case("nn.compute_accidental_hits")
def accidental_hits(d):
    count = d.size()
    true = d.integers([d.batch(), count], 0, 5, np.int64)
    drawn = d.operand(d.random.permutation(6)[: d.size()])
    return Call(f"tf.{d.name}(true, drawn, count)", true=true, drawn=drawn, count=count)


ONE_INPUT = StockFault(
    "stock may stretch one row of inputs over several of labels, and may then give NaN",
    lambda v: v.x.ndim == v.y.ndim == 2 and len(v.x) == 1 < len(v.y) == len(v.sample[1]),
    lambda v: {"raises": True},
)


@case("nn.nce_loss", "nn.sampled_softmax_loss", faults=[ONE_INPUT])
def sampled_loss(d):
    rows, width, classes, count, drawn = d.batch(), d.size(), 6, d.integer(1, 2), d.size()
    shards = d.choice(1, 1, 2)
    return Call(
        f"tf.{d.name}(w, b, y, x, drawn, 6, count, sample, remove, strategy)",
        y=d.integers([rows, count], 0, classes - 1),
        x=d.floats([rows, width]),
        w=[d.floats([classes // shards, width], exact=True) for _ in range(shards)],
        b=[d.floats([classes // shards], exact=True) for _ in range(shards)],
        drawn=drawn,
        count=count,
        sample=(
            d.random.permutation(classes)[:drawn],
            d.array([rows, count], 0.1, 1.0),
            d.array([drawn], 0.1, 1.0),
        ),
        remove=d.chance(0.5),
        strategy=d.choice("mod", "div"),
    )
