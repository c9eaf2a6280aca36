"""The gradients of the layers and the losses of networks."""

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

raw = tf.raw_ops
SCORES, IMAGES, FILTER = spread(3, 4), spread(1, 4, 5, 2), spread(2, 3, 2, 2, seed=1)
SLIDE = {"strides": [1, 2, 1, 1], "padding": "SAME"}
SLID = spread(1, 2, 5, 2, seed=2)


def _cross_entropy(logits, preferences):
    # The op's gradient holds for labels that sum to 1.
    labels = raw.Softmax(logits=preferences)
    return list(raw.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels))


def _batch_norm(name, **attrs):
    def function(x, scale, offset):
        statistics = {"mean": [0.3, -0.2], "variance": [0.8, 1.5]}
        return getattr(raw, name)(x=x, scale=scale, offset=offset, **statistics, **attrs)[0]

    values = [spread(2, 2, 3, 2), spread(2, seed=1), spread(2, seed=2)]
    return Case(name, function, *(value.astype(np.float32) for value in values))


CASES = [
    Case("BiasAdd", lambda x, b: raw.BiasAdd(value=x, bias=b), IMAGES, spread(2)),
    Case(
        "BiasAdd", lambda x, b: raw.BiasAdd(value=x, bias=b, data_format="NCHW"), IMAGES, spread(4)
    ),
    Case("BiasAddGrad", lambda x: raw.BiasAddGrad(out_backprop=x), SCORES),
    Case("L2Loss", lambda x: raw.L2Loss(t=x), SCORES),
    Case("Softmax", lambda x: raw.Softmax(logits=x), SCORES),
    Case("LogSoftmax", lambda x: raw.LogSoftmax(logits=x), SCORES),
    Case("SoftmaxCrossEntropyWithLogits", _cross_entropy, SCORES, spread(3, 4, seed=1)),
    Case("SoftmaxCrossEntropyWithLogits", _cross_entropy, spread(1, 4), SCORES),
    Case(
        "SparseSoftmaxCrossEntropyWithLogits",
        lambda x: list(raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=[3, 0, 1])),
        SCORES,
    ),
    Case("TopKV2", lambda x: raw.TopKV2(input=x, k=2)[0], spread(2, 3, 4)),
    Case("TopKV2", lambda x: raw.TopKV2(input=x, k=1)[0], spread(4)),
    Case("Conv2D", lambda x, f: raw.Conv2D(input=x, filter=f, **SLIDE), IMAGES, FILTER),
    Case(
        "Conv2D",
        lambda x, f: raw.Conv2D(
            input=x,
            filter=f,
            strides=[1, 1, 1, 1],
            dilations=[1, 1, 2, 1],
            padding="EXPLICIT",
            explicit_paddings=[0, 0, 0, 0, 1, 0, 2, 1],
            data_format="NCHW",
        ),
        spread(2, 2, 4, 3),
        FILTER,
    ),
    Case(
        "Conv2DBackpropInput",
        lambda f, g: raw.Conv2DBackpropInput(
            input_sizes=IMAGES.shape, filter=f, out_backprop=g, **SLIDE
        ),
        FILTER,
        SLID,
    ),
    Case(
        "Conv2DBackpropFilter",
        lambda x, g: raw.Conv2DBackpropFilter(
            input=x, filter_sizes=FILTER.shape, out_backprop=g, **SLIDE
        ),
        IMAGES,
        SLID,
    ),
    Case("MaxPool", lambda x: raw.MaxPool(input=x, ksize=[1, 3, 2, 1], **SLIDE), IMAGES),
    Case("AvgPool", lambda x: raw.AvgPool(value=x, ksize=[1, 3, 2, 1], **SLIDE), IMAGES),
    Case(
        "AvgPoolGrad",
        lambda g: raw.AvgPoolGrad(
            orig_input_shape=IMAGES.shape, grad=g, ksize=[1, 3, 2, 1], **SLIDE
        ),
        SLID,
    ),
    Case(
        "LRN",
        lambda x: raw.LRN(input=x, depth_radius=1, alpha=0.4, beta=0.75),
        spread(1, 1, 2, 5).astype(np.float32),
    ),
    _batch_norm("FusedBatchNorm"),
    _batch_norm("FusedBatchNormV2", is_training=False),
    _batch_norm("FusedBatchNormV3", data_format="NCHW", exponential_avg_factor=0.5),
]
