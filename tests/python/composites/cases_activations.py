"""Activations, and the other functions that go between layers."""

import numpy as np

from support.composites import Call, StockFault, case


@case("nn.softmax", "nn.log_softmax")
def along_an_axis(d):
    shape = d.shape(1, 3)
    axis = d.choice(None, d.integer(-len(shape), len(shape) - 1))
    return Call(f"tf.{d.name}(x, axis)", x=d.floats(shape), axis=axis)


@case("nn.swish", "nn.zero_fraction", "nn.l2_loss")
def of_one_tensor(d):
    return Call(f"tf.{d.name}(x)", x=d.floats(d.shape()))


@case("nn.leaky_relu")
def leaky_relu(d):
    x = d.floats(d.shape()) if d.chance(0.8) else d.integers(d.shape(), -3, 3)
    return Call("tf.nn.leaky_relu(x, alpha)", x=x, alpha=d.choice(0.2, 0.0, 1.5, -0.5))


@case("nn.crelu")
def crelu(d):
    shape = d.shape(1)
    return Call("tf.nn.crelu(x, axis=axis)", x=d.floats(shape), axis=d.integer(-1, len(shape) - 1))


MATRIX_OF_CHANNELS = StockFault(
    "stock's shape rule refuses a matrix with its channels first, though its kernel takes one",
    lambda v: v.layout == "NCHW" and v.x.ndim == 2 and v.bias.shape == v.x.shape[1:],
    lambda v: {"values": [v.x + v.bias]},
)


@case("nn.bias_add", faults=[MATRIX_OF_CHANNELS])
def bias_add(d):
    shape, layout = d.shape(2, 4), d.choice(None, "NHWC", "NCHW")
    x, bias = d.floats(shape), d.floats([shape[1 if layout == "NCHW" else -1]])
    return Call("tf.nn.bias_add(x, bias, layout)", x=x, bias=bias, layout=layout)


@case("nn.xw_plus_b", "nn.relu_layer")
def affine(d):
    rows, inner, columns = d.batch(), d.size(), d.size()
    x, w, b = d.floats([rows, inner]), d.floats([inner, columns]), d.floats([columns])
    return Call(f"tf.{d.name}(x, w, b)", x=x, w=w, b=b)


@case("nn.dropout")
def dropout(d):
    shape = d.shape()
    noise_shape = d.choice(None, [d.choice(1, None, size) for size in shape] or None)
    if noise_shape and d.chance(0.3):
        noise_shape = [size or 1 for size in noise_shape[1:]] or None
    rate = d.choice(0.0, 0.25, 0.5)
    if d.chance(0.4):
        rate = d.operand(d.dtype(rate))
    source = f"tf.nn.dropout(x, {d.choice('rate=', 'keep_prob=1 - ')}rate, noise_shape=s, seed=3)"
    return Call(source, x=d.floats(shape, exact=noise_shape is not None), rate=rate, s=noise_shape)


@case("nn.top_k")
def top_k(d):
    shape = d.shape(1)
    k = d.integer(0, shape[-1])
    k = d.choice(k, d.operand(np.int32(k), exact=True))
    return Call("tf.nn.top_k(x, k)", x=d.floats(shape), k=k)


@case("nn.in_top_k")
def in_top_k(d):
    rows, classes = d.batch(), d.size()
    x = d.operand(d.array([rows, classes]).astype(np.float32))
    return Call("tf.nn.in_top_k(x, y, k)", x=x, y=d.integers([rows], 0, classes), k=d.size())
