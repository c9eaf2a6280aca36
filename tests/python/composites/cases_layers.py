"""tf.layers."""

import numpy as np

from support.composites import Call, StockFault, case, derivatives

SOURCE = """
start = lambda seed: tf.random_uniform_initializer(0.5, 1.5, seed)
with tf.variable_scope("net", partitioner=cut and tf.fixed_size_partitioner(cut), use_resource=r):
    y = {}
y"""


def layer(d, options, **arguments):
    """Calls the function, or makes an object of the class and calls that."""
    if d.name.islower():
        expression = f"tf.{d.name}(x, {options})"
    else:
        options, _, mode = options.partition(", training=")
        expression = f"tf.{d.name}({options})(x{mode and ', training=' + mode})"
    return Call(SOURCE.format(expression), **arguments, cut=d.choice(None, 2), r=d.chance(0.5))


AFFINE = "kernel_initializer=start(1), bias_initializer=start(2), use_bias=bias, activation=tf.tanh"


@case("layers.dense", "layers.Dense", release="2.15")
def dense(d):
    x = d.floats(d.shape(2, 4), -0.5, 0.5)
    return layer(d, f"units, {AFFINE}", x=x, units=d.size(), bias=d.chance(0.7))


@case("layers.conv1d", "layers.Conv1D", "layers.conv2d", "layers.Conv2D", release="2.15")
def convolution(d):
    sizes = [d.integer(3, 5) for _ in range(int(d.name[-2]))]
    return layer(
        d,
        f"filters, size, strides, padding, {AFFINE}",
        x=d.floats([d.batch(), *sizes, d.size()], -0.2, 0.2, exact=True),
        filters=d.size(),
        size=d.choice(2, [d.integer(1, 3) for _ in sizes]),
        strides=d.integer(1, 2),
        padding=d.choice("valid", "same", "SAME"),
        bias=d.chance(0.7),
    )


@case(
    "layers.max_pooling2d",
    "layers.MaxPooling2D",
    "layers.average_pooling2d",
    "layers.AveragePooling2D",
    release="2.15",
)
def pooling(d):
    return layer(
        d,
        "size, strides, padding",
        x=d.floats([d.batch(), d.integer(3, 5), d.integer(3, 5), d.size()], special=()),
        size=d.choice(2, (3, 1)),
        strides=d.choice(1, (2, 1)),
        padding=d.choice("valid", "same"),
    )


@case("layers.max_pooling1d", "layers.average_pooling1d", release="2.15")
def pooling_of_sequences(d):
    x = d.floats([d.batch(), d.integer(3, 5), d.size()], special=())
    return layer(d, "2, strides, padding", x=x, strides=d.size(), padding=d.choice("valid", "same"))


def flattened(x):
    return [np.moveaxis(x, 1, -1).reshape(len(x), np.prod(x.shape[1:]))]


CHANNELS_LEFT = StockFault(
    "stock leaves the channels first if it does not know the rank",
    lambda v: v.layout == "channels_first" and v.x.ndim > 2,
    lambda v: {"values": flattened(v.x), **derivatives(flattened, v.x)},
)


@case("layers.flatten", "layers.Flatten", release="2.15", faults=[CHANNELS_LEFT])
def flatten(d):
    layout = d.choice("channels_last", "channels_first")
    return layer(d, "data_format=layout", x=d.floats(d.shape(1, 4)), layout=layout)


def mode(d):
    training = d.chance(0.7)
    return d.operand(training, exact=True) if d.chance(0.4) else training


@case("layers.dropout", "layers.Dropout", release="2.15")
def dropout(d):
    shape = d.shape()
    noise = d.choice(None, [d.choice(1, None, size) for size in shape] or None)
    return layer(
        d, "0.25, noise, 3, training=t", x=d.floats(shape, exact=True), noise=noise, t=mode(d)
    )


def other_axes(v):
    return tuple(axis for axis in range(v.x.ndim) if axis != v.axis % v.x.ndim)


def normalized(v, x, gamma, beta):
    centered = x - x.mean(other_axes(v), keepdims=True)
    variance = (centered * centered).mean(other_axes(v), keepdims=True)
    gamma, beta = (term.reshape(variance.shape) for term in (gamma, beta))
    return [centered / np.sqrt(variance + 0.1) * gamma + beta]


def true_derivatives(v):
    size = v.x.shape[v.axis]
    parts = np.array_split(np.ones(size), min(v.cut or 1, size))

    def function(x, *terms):
        return normalized(v, x, *np.split(np.concatenate(terms), 2))

    return derivatives(function, v.x, *(1.5 * p for p in parts), *(0.5 * p for p in parts))


def untouched(v):
    size = v.x.shape[v.axis]
    zeros = [np.zeros_like(p) for p in np.array_split(np.ones(size), min(v.cut or 1, size))] * 2
    return {
        "variable_values": [*[None] * len(zeros), np.zeros(size), np.ones(size)],
        "gradients": [v.x, *zeros],
        "second_gradients": [v.x, *zeros],
    }


CONSTANT_MEAN = StockFault(
    "stock treats the mean in the variance as a constant, which spoils second derivatives",
    lambda v: v.t and v.x.size and v.shape_is_known,
    true_derivatives,
)
EMPTY_BATCH = StockFault(
    "an empty batch turns stock's averages, and the gradient of gamma, into NaN",
    lambda v: not v.x.size and v.shape_is_known,
    untouched,
)


@case(
    "layers.batch_normalization",
    "layers.BatchNormalization",
    release="2.15",
    faults=[CONSTANT_MEAN, EMPTY_BATCH],
)
def batch_normalization(d):
    shape = d.shape(2, 4)
    axis = d.choice(-1, d.integer(1, len(shape) - 1))
    x = d.floats(shape, exact=True)
    if not d.ill_fitting:
        x.static_shape = x.static_shape or [None] * len(shape)
        x.static_shape[axis] = shape[axis]
    starts = "gamma_initializer=tf.constant_initializer(1.5)"
    starts += ", beta_initializer=tf.constant_initializer(0.5)"
    return layer(
        d,
        f"axis, 0.75, 0.1, {starts}, fused=fused, training=t",
        x=x,
        axis=axis,
        fused=d.choice(None, False),
        t=mode(d),
        shape_is_known=x.constant or (x.static_shape and x.static_shape[axis]),
    )
