"""The layers and the losses of networks."""

import itertools

import numpy as np
import pytest

import shoal.v1 as tf
from support.samples import FLOATS, HALVES, assert_close, evaluate, plain_types, sample

CLOSE = {"rtol": 2e-5, "atol": 2e-5}


def test_bias(stock):
    for shape, dtype in [([5, 19], np.float32), ([2, 3, 4, 3], np.int32), ([0, 3], np.float64)]:
        x = sample(shape, dtype).round()
        for data_format, axis in [("NHWC", -1), ("NCHW", 1)]:
            stock.check_op(
                "BiasAdd", value=x, bias=sample([shape[axis]], dtype), data_format=data_format
            )
            stock.check_op("BiasAddGrad", out_backprop=x, data_format=data_format)
    stock.check_op_fails("BiasAdd", value=sample([2, 3]), bias=sample([1]))
    stock.check_op_fails("BiasAdd", value=sample([3]), bias=sample([3]))
    stock.check_op_fails("BiasAddGrad", out_backprop=sample([3]))
    stock.check_op_fails("BiasAdd", value=sample([2, 3]), bias=sample([3]), data_format="CHWN")


def test_l2_loss(stock):
    for shape, dtype in [([], np.float32), ([0], np.float32), ([30, 7], np.float64)]:
        stock.check_op("L2Loss", t=sample(shape, dtype), **CLOSE)


@pytest.mark.parametrize(
    "shape", [[1], [3, 1], [300, 10], [2, 3, 45], [9, 5000], [0, 4], [4, 0]], ids=str
)
def test_softmax(stock, shape):
    for op, dtype in itertools.product(["Softmax", "LogSoftmax"], [np.float32, np.float64]):
        stock.check_op(
            op, logits=sample(shape, dtype, 1000, 1020), rtol=1e-5, atol=1e-6 * (op != "Softmax")
        )


def test_softmax_of_special_values(stock):
    logits = np.float32(
        [[0, -np.inf, 1], [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf] * 3, [3e38, -3e38, 0]]
    )
    for op in ["Softmax", "LogSoftmax"]:
        stock.check_op(op, logits=logits, **CLOSE)
    stock.check_op_fails("Softmax", logits=np.float32(1))


def test_cross_entropy(stock):
    op = "SoftmaxCrossEntropyWithLogits"
    for a, b in [([200, 10], [200, 10]), ([3, 4], [4]), ([3, 1], [3, 4]), ([0, 4], [0, 4])]:
        stock.check_op(
            op, features=sample(a, low=-30, high=30), labels=sample(b, low=0, high=1), **CLOSE
        )
    stock.check_op_fails(op, features=sample([3, 4]), labels=sample([3, 2]))
    stock.check_op_fails(op, features=sample([4]), labels=sample([4]))


def test_sparse_cross_entropy(stock):
    op = "SparseSoftmaxCrossEntropyWithLogits"
    for rows, dtype, index in [
        (200, np.float32, np.int64),
        (3, np.float64, np.int32),
        (0, np.float32, np.int32),
    ]:
        stock.check_op(
            op,
            features=sample([rows, 10], dtype, -60, 60),
            labels=sample([rows], index, 0, 10),
            **CLOSE,
        )
    for labels in ([0, 4], [-1, 0], [0], [[0], [1]]):
        stock.check_op_fails(op, features=sample([2, 4]), labels=np.int32(labels))
    stock.check_op_fails(op, features=sample([0, 0]), labels=np.int32([]))


def test_top_k(stock):
    for dtype in plain_types("TopKV2"):
        x = sample([2, 3, 20], dtype)
        order = np.argsort(-x.astype(float), kind="stable")[..., :6]
        values, indices = evaluate("TopKV2", input=x, k=6)
        assert_close(indices, order, np.int32)
        assert_close(values, np.take_along_axis(x, order, -1), dtype, scale=0)
    for shape, k in [([9], 9), ([300, 50], 1), ([2, 3], 0), ([0, 3], 2)]:
        stock.check_op("TopKV2", input=sample(shape, np.int64), k=np.int32(k))
    for shape, k in [([3], 4), ([3], -1), ([], 1)]:
        stock.check_op_fails("TopKV2", input=sample(shape), k=np.int32(k))
    assert evaluate("TopKV2", input=np.float32([1, np.nan, 3, np.nan]), k=3)[1].tolist() == [
        1,
        3,
        2,
    ]


def test_in_top_k(stock):
    scores = np.float32(
        [[1, 3, 2], [2, 2, 2], [0, np.nan, 1], [np.inf, 0, 1], [1, 2, 3], [1, 2, 3]]
    )
    for k in (0, 1, 2, 5):
        stock.check_op(
            "InTopKV2", predictions=scores, targets=np.int64([2, 2, 2, 0, 3, -1]), k=np.int64(k)
        )
    stock.check_op_fails("InTopKV2", predictions=scores, targets=np.int32([0]), k=np.int32(1))


CONVOLUTIONS = [
    ([2, 7, 8, 3], [3, 2, 3, 5], {"strides": [1, 1, 1, 1], "padding": "SAME"}),
    ([2, 7, 8, 3], [3, 4, 3, 5], {"strides": [1, 2, 3, 1], "padding": "SAME"}),
    ([1, 7, 8, 1], [2, 3, 1, 2], {"strides": [1, 3, 2, 1], "padding": "VALID"}),
    ([1, 2, 2, 4], [5, 5, 4, 1], {"strides": [1, 1, 1, 1], "padding": "SAME"}),
    ([3, 5, 5, 4], [1, 1, 4, 6], {"strides": [1, 2, 2, 1], "padding": "VALID"}),
    ([12, 30, 30, 8], [3, 3, 8, 9], {"strides": [1, 1, 1, 1], "padding": "SAME"}),
    ([0, 5, 5, 2], [2, 2, 2, 3], {"strides": [1, 1, 1, 1], "padding": "VALID"}),
    (
        [2, 4, 5, 2],
        [2, 3, 2, 3],
        {
            "strides": [1, 1, 2, 1],
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 3, 0, 1, 2, 0, 0],
        },
    ),
]


@pytest.mark.parametrize(("images", "filter", "attrs"), CONVOLUTIONS)
def test_convolution(stock, images, filter, attrs):
    for dtype in (np.float32, np.float64):
        x, w = sample(images, dtype).round(), sample(filter, dtype, seed=1).round()
        y = stock.check_op("Conv2D", input=x, filter=w, **attrs)
        attrs = {**attrs, "out_backprop": sample(y.shape, dtype, seed=2).round()}
        stock.check_op("Conv2DBackpropInput", input_sizes=np.int32(images), filter=w, **attrs)
        stock.check_op("Conv2DBackpropFilter", input=x, filter_sizes=np.int32(filter), **attrs)
        del attrs["out_backprop"]


def test_dilated_convolution(stock):
    for padding in ("SAME", "VALID"):
        x, w = sample([2, 9, 8, 2]).round(), sample([3, 2, 2, 3]).round()
        stock.check_op(
            "Conv2D", input=x, filter=w, strides=[1] * 4, dilations=[1, 2, 3, 1], padding=padding
        )


def test_convolutions_that_do_not_fit(stock):
    good = {
        "input": sample([1, 4, 4, 3]),
        "filter": sample([2, 2, 3, 1]),
        "strides": [1] * 4,
        "padding": "VALID",
    }
    for wrong in [
        {"filter": sample([2, 2, 2, 1])},
        {"filter": sample([9, 2, 3, 1])},
        {"input": sample([4, 4, 3])},
        {"strides": [1, 1]},
    ]:
        stock.check_op_fails("Conv2D", **{**good, **wrong})
    for wrong, words in [
        ({"strides": [1, 0, 1, 1]}, "4 positive numbers"),
        ({"strides": [2, 1, 1, 1]}, "must be 1 for the batch"),
        ({"padding": "FULL"}, "padding must be"),
        ({"padding": "EXPLICIT", "explicit_paddings": [0, 0, -1, 0, 0, 0, 0, 0]}, "negative"),
        ({"filter": sample([2, 2, 1, 3])}, "no grouped convolution"),
    ]:
        with pytest.raises((ValueError, tf.errors.OpError), match=words):
            evaluate("Conv2D", **{**good, **wrong})
    del good["input"]
    stock.check_op_fails(
        "Conv2DBackpropInput",
        input_sizes=np.int32([1, 4, 4, 3]),
        out_backprop=sample([1, 2, 3, 1]),
        **good,
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("size", "stride"), [((2, 2), (2, 2)), ((3, 2), (2, 1)), ((1, 5), (3, 3))])
def test_pools(stock, padding, size, stride):
    attrs = {"ksize": [1, *size, 1], "strides": [1, *stride, 1], "padding": padding, **CLOSE}
    for shape, dtype in [
        ([2, 7, 8, 70], np.float32),
        ([0, 5, 5, 1], np.float32),
        ([1, 5, 6, 2], np.float64),
    ]:
        # Whole numbers, so that there are ties.
        x = sample(shape, dtype).round()
        y = stock.check_op("MaxPool", input=x, **attrs)
        grad = sample(y.shape, dtype, seed=1)
        stock.check_op("MaxPoolGrad", orig_input=x, orig_output=y, grad=grad, **attrs)
        stock.check_op("AvgPool", value=x, **attrs)
        stock.check_op("AvgPoolGrad", orig_input_shape=np.int32(shape), grad=grad, **attrs)


def test_pools_at_their_limits(stock):
    x, attrs = sample([1, 4, 4, 2], np.int32), {"ksize": [1, 3, 3, 1], "strides": [1] * 4}
    stock.check_op(
        "MaxPool", input=x, padding="EXPLICIT", explicit_paddings=[0, 0, 2, 0, 1, 2, 0, 0], **attrs
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="wholly in the padding"):
        evaluate(
            "MaxPool",
            input=x,
            padding="EXPLICIT",
            explicit_paddings=[0, 0, 0, 3, 0, 0, 0, 0],
            **attrs,
        )
    x = x.astype(np.float32)
    stock.check_op_fails(
        "MaxPoolGrad", orig_input=x, orig_output=x, grad=x, padding="VALID", **attrs
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="output and its gradient"):
        evaluate(
            "AvgPoolGrad", orig_input_shape=np.int32(x.shape), grad=x, padding="VALID", **attrs
        )
    everywhere = evaluate(
        "MaxPool", input=x, ksize=[1, 2**31 - 1, 9, 1], strides=[1] * 4, padding="SAME"
    )
    assert (everywhere == x.max((1, 2))).all()


@pytest.mark.parametrize("op", ["Conv2D", "MaxPool", "AvgPool"])
def test_channels_first_and_halves(op):
    x = sample([2, 6, 7, 3]).round()

    def run(x, order, **attrs):
        attrs.update(strides=[[1, 2, 1, 1][axis] for axis in order], padding="SAME")
        if op == "Conv2D":
            attrs["filter"] = sample([2, 3, 3, 4]).round().astype(x.dtype)
        else:
            attrs["ksize"] = [[1, 2, 3, 1][axis] for axis in order]
        return evaluate(
            op, **{"value" if op == "AvgPool" else "input": x.transpose(order)}, **attrs
        )

    expected = run(x, (0, 1, 2, 3))
    np.testing.assert_array_equal(
        run(x, (0, 3, 1, 2), data_format="NCHW"), expected.transpose(0, 3, 1, 2)
    )
    for half in HALVES:
        assert_close(run(x.astype(half), (0, 1, 2, 3)), expected, half)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_losses_of_every_float(dtype):
    x = sample([4, 9], dtype)
    exact = x.astype(float)
    softmax = np.exp(exact) / np.exp(exact).sum(1, keepdims=True)
    assert_close(evaluate("Softmax", logits=x), softmax, dtype)
    assert_close(evaluate("L2Loss", t=x), (exact**2).sum() / 2, dtype)
    loss, _ = evaluate("SparseSoftmaxCrossEntropyWithLogits", features=x, labels=[0] * 4)
    assert_close(loss, -np.log(softmax[:, 0]), dtype)
    loss, _ = evaluate(
        "SoftmaxCrossEntropyWithLogits", features=x, labels=np.eye(9, dtype=dtype)[0]
    )
    assert_close(loss, -np.log(softmax[:, 0]), dtype)


@pytest.mark.parametrize(
    "attrs", [{}, {"depth_radius": 2, "bias": 2.0, "alpha": 0.3, "beta": 0.75}, {"depth_radius": 0}]
)
def test_local_response_normalisation(stock, attrs):
    for shape in ([2, 3, 2, 19], [1, 1, 2, 3]):
        x = sample(shape)
        y = stock.check_op("LRN", input=x, **attrs, **CLOSE)
        grad = sample(shape, seed=1)
        stock.check_op("LRNGrad", input_grads=grad, input_image=x, output_image=y, **attrs, **CLOSE)
    stock.check_op_fails("LRN", input=x[0], **attrs)
    stock.check_op_fails("LRNGrad", input_grads=x[:, :, :1], input_image=x, output_image=y, **attrs)


def _batch_norm(tf, ops, inputs, attrs, factor):
    """All that both ops give, but for their reserves, whose use is each engine's own."""
    feeds = {tf.placeholder(tf.float32): value for value in inputs}
    x, scale, offset, mean, variance, grad = feeds
    forward, backward = (getattr(tf.raw_ops, op) for op in ops)
    outputs = forward(
        x=x,
        scale=scale,
        offset=offset,
        mean=mean,
        variance=variance,
        exponential_avg_factor=factor,
        **attrs,
    )
    reserves = {f"reserve_space_{i + 1}": tensor for i, tensor in enumerate(outputs[3:])}
    if not attrs.get("is_training", True):
        reserves.update(reserve_space_1=mean, reserve_space_2=variance)
    gradients = backward(y_backprop=grad, x=x, scale=scale, **reserves, **attrs)
    return tf.Session().run([*outputs[:3], *gradients[:3]], feeds)


@pytest.mark.parametrize(
    "ops",
    [
        ("FusedBatchNorm", "FusedBatchNormGrad"),
        ("FusedBatchNormV2", "FusedBatchNormGradV2"),
        ("FusedBatchNormV3", "FusedBatchNormGradV3"),
    ],
)
def test_batch_normalisation(stock, ops):
    x, grad = sample([4, 3, 5, 3], low=5, high=9), sample([4, 3, 5, 3], seed=1)
    vectors = [sample([3], low=1, high=2, seed=seed) for seed in range(4)]
    for attrs, factor in [
        ({}, 1.0),
        ({"epsilon": 0.1}, 0.3),
        ({"is_training": False}, 1.0),
        ({"data_format": "NCHW"}, 1.0),
    ]:
        stock.check(_batch_norm, ops, [x, *vectors, grad], attrs, factor, rtol=1e-4, atol=1e-4)
    empty = sample([0])
    stock.check(
        _batch_norm, ops, [x, *vectors[:2], empty, empty, grad], {}, 1.0, rtol=1e-4, atol=1e-4
    )
    stock.check_op_fails(
        ops[0],
        x=x,
        scale=vectors[0],
        offset=vectors[0],
        mean=empty,
        variance=empty,
        is_training=False,
    )
    stock.check_op_fails(
        ops[0], x=x, scale=vectors[0][:2], offset=vectors[0], mean=empty, variance=empty
    )


@pytest.mark.parametrize("seed", range(60))
def test_direct_kernels_agree_with_products_of_patches(seed):
    """Only float32 has direct kernels, and sums of small whole numbers are exact in either type."""
    random = np.random.default_rng(seed)
    channels, filters = random.choice([1, 3, 8, 16, 20, 33], 2)
    size, taps = random.integers(7, 14, 2), random.integers(1, 5, 2)
    images = [random.choice([1, 5, 16, 24]), *size, channels]
    steps = [1, *map(int, random.integers(1, 4, 2)), 1]
    window = {"padding": str(random.choice(["SAME", "VALID"])), "strides": steps}
    attrs = window if seed % 3 else {**window, "strides": [1] * 4, "dilations": [1, 2, 1, 1]}
    pool = {**window, "ksize": [1, *map(int, taps), 1]}

    def results(dtype):
        def numbers(shape):
            return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)

        x, w = numbers(images), numbers([*taps, channels, filters])
        y = evaluate("Conv2D", input=x, filter=w, **attrs)
        back = {**attrs, "out_backprop": numbers(y.shape)}
        means = evaluate("AvgPool", value=x, **pool)
        return [
            y,
            evaluate("Conv2DBackpropInput", input_sizes=np.int32(images), filter=w, **back),
            evaluate("Conv2DBackpropFilter", input=x, filter_sizes=np.int32(w.shape), **back),
            means,
            evaluate(
                "AvgPoolGrad", orig_input_shape=np.int32(images), grad=numbers(means.shape), **pool
            ),
        ]

    for narrow, wide in zip(results(np.float32), results(np.float64), strict=True):
        np.testing.assert_allclose(narrow, wide, rtol=1e-6, atol=1e-5)
