"""Scaling activations by their own statistics."""

import numpy as np

from support.composites import Call, StockFault, case, derivatives


def some_axes(d, rank):
    return [axis - d.choice(0, rank) for axis in range(rank) if d.chance(0.6)]


@case("nn.l2_normalize")
def l2_normalize(d):
    shape = d.shape(1)
    axes = d.choice(None, some_axes(d, len(shape)))
    return Call("tf.nn.l2_normalize(x, axes)", x=d.floats(shape), axes=axes)


def moments_of(x, axes, keep=False):
    axes = tuple(axes)
    centered = x - x.mean(axes, keepdims=True)
    return [x.mean(axes, keepdims=keep), (centered * centered).mean(axes, keepdims=keep)]


def have_axes(x, axes):
    return x.size and len({axis % x.ndim for axis in axes if -x.ndim <= axis < x.ndim}) == len(axes)


CONSTANT_MEAN = StockFault(
    "stock treats the mean in the variance as a constant, which spoils second derivatives",
    lambda v: have_axes(v.x, v.axes),
    lambda v: derivatives(lambda x: moments_of(x, v.axes, v.keep), v.x),
)


@case("nn.moments", faults=[CONSTANT_MEAN])
def moments(d):
    shape = d.shape(1)
    x, axes = d.floats(shape, exact=True), some_axes(d, len(shape)) or [0]
    if d.ill_fitting:
        axes.append(len(shape))
    return Call("tf.nn.moments(x, axes, keep_dims=keep)", x=x, axes=axes, keep=d.chance(0.5))


@case("nn.batch_normalization")
def batch_normalization(d):
    shape = d.shape(1)
    channels = d.choice(shape[-1:], [d.choice(1, size) for size in shape])
    return Call(
        "tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)",
        x=d.floats(shape),
        mean=d.floats(channels),
        variance=d.floats(channels, 0.0, 2.0),
        offset=d.choice(None, d.floats(channels)),
        scale=d.choice(None, d.floats(channels)),
    )


EMPTY_BATCH = StockFault(
    "stock's second derivatives are NaN for an empty batch",
    lambda v: v.x.size == 0,
    lambda v: {"second_gradients": lambda theirs: [np.zeros_like(x) for x in theirs]},
)


@case("nn.fused_batch_norm", faults=[EMPTY_BATCH])
def fused_batch_norm(d):
    shape, layout = d.shape(4, 4), d.choice("NHWC", "NCHW")
    training = d.chance(0.5)

    def per_channel(low):
        return d.operand(d.array([shape[layout.index("C")]], low, 2.0).astype(np.float32))

    source = "tf.nn.fused_batch_norm(x, scale, offset, *statistics, 0.01, layout, training)"
    return Call(
        source + ("" if training else "[0]"),
        x=d.floats(shape, exact=True),
        scale=per_channel(-2.0),
        offset=per_channel(-2.0),
        statistics=[None, None] if training else [per_channel(-2.0), per_channel(0.0)],
        layout=layout,
        training=training,
    )


@case("nn.lrn")
def lrn(d):
    return Call("tf.nn.lrn(x, r, 2, 0.5, 0.75)", x=d.floats(d.shape(4, 4)), r=d.integer(0, 3))
