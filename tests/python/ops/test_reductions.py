"""The ops that work along axes, and matrix products."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import shoal.v1 as tf
from support.samples import assert_close, evaluate, is_float, plain_types, sample

REDUCTIONS = {"Sum": np.sum, "Prod": np.prod, "Mean": np.mean, "Max": np.max, "Min": np.min}


def _exact(x):
    return x.astype(np.complex128 if x.dtype.kind == "c" else float if is_float(x.dtype) else int)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_every_type_against_numpy(op):
    for dtype, axes in itertools.product(plain_types(op), [(0,), (2,), (0, 2), (0, 1, 2)]):
        x = sample([3, 2, 4], dtype, -2, 2)
        expected = REDUCTIONS[op](_exact(x), axes)
        assert_close(evaluate(op, input=x, axis=np.int64(axes)), expected, dtype, scale=2)


@pytest.mark.parametrize("op", [*REDUCTIONS, "All", "Any"])
def test_axes_against_stock(stock, op):
    dtype = bool if op in ("All", "Any") else np.float32
    x = sample([2, 1, 3, 4, 2], dtype, 0.5, 1.5)
    for axes, keep_dims in [
        (-1, False),
        ([], False),
        ([1], True),
        ([0, 3], True),
        ([4, 0, 2], False),
    ]:
        stock.check_op(op, input=x, axis=np.int32(axes), keep_dims=keep_dims, rtol=1e-5)
    for axes in ([0], [1], [0, 1]):
        stock.check_op(op, input=sample([0, 3], dtype), axis=np.int32(axes))
    stock.check_op(op, input=sample([], dtype), axis=np.int32([]))
    stock.check_op_fails(op, input=x, axis=np.int32([5]))
    stock.check_op_fails(op, input=x, axis=np.int32(-6))


@pytest.mark.parametrize(
    "shape", [[3, 40_000, 1], [2, 300, 700], [1, 20_000, 3], [9000, 17, 1]], ids=str
)
def test_sizes_beyond_one_block(shape):
    for dtype in (np.float32, np.float64, np.int32, np.int8):
        x = sample(shape, dtype, -100, 100).round()
        for op in ["Sum", "Max", "Min"]:
            assert_close(evaluate(op, input=x, axis=1), REDUCTIONS[op](_exact(x), 1), dtype, 0)
    mask = np.zeros(shape, bool)
    mask[-1, -1, -1] = True
    np.testing.assert_array_equal(evaluate("Any", input=mask, axis=1), mask.any(1))
    np.testing.assert_array_equal(evaluate("All", input=~mask, axis=1), ~mask.any(1))


def test_long_sums_stay_accurate():
    x = np.full(4_000_000, 0.1, np.float32)
    exact = math.fsum([float(x[0])] * 1000) * 1000
    np.testing.assert_allclose(evaluate("Sum", input=x, axis=0), 4 * exact, rtol=1e-6)
    np.testing.assert_allclose(evaluate("Sum", input=x.reshape(-1, 4), axis=0), exact, rtol=3e-6)
    assert evaluate("Mean", input=np.full(100_000, 3, np.float16), axis=0) == 3


def test_nan_wins_wherever_it_is(stock):
    x = np.where(np.eye(41, dtype=bool), np.float32("nan"), sample([41, 41]))
    for op, axis in itertools.product(["Max", "Min"], [0, 1]):
        assert np.isnan(evaluate(op, input=x, axis=axis)).all()
    stock.check_op("ArgMax", input=np.float32([[1, np.nan, 2], [np.nan, 1, 0]]), dimension=1)


def test_integer_means_and_limits(stock):
    stock.check_op("Mean", input=np.int32([[2**31 - 1] * 3, [-1, -1, -2]]), axis=1)
    stock.check_op("Mean", input=np.int8([100, 100, 101]), axis=0)
    for op in ["Mean", "Max", "Min"]:
        stock.check_op(op, input=np.zeros([0, 2], np.int64), axis=0)


def test_an_axis_may_repeat():
    assert evaluate("Sum", input=np.ones([2, 3], np.int32), axis=[0, -2]).tolist() == [2, 2, 2]


@pytest.mark.parametrize(("op", "reference"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_arg_best(stock, op, reference):
    for dtype, axis in itertools.product(plain_types(op), [0, 1, -1]):
        x = sample([4, 9, 3], dtype)
        assert_close(evaluate(op, input=x, dimension=axis), reference(_exact(x), axis), np.int64)
    stock.check_op(
        op, input=sample([300, 200], np.int32), dimension=np.int64(1), output_type="int32"
    )
    stock.check_op(op, input=sample([0, 2]), dimension=np.int32(1))
    stock.check_op_fails(op, input=sample([0, 2]), dimension=np.int32(0))
    stock.check_op_fails(op, input=sample([2]), dimension=np.int32(1))


@pytest.mark.parametrize(("op", "reference"), [("Cumsum", np.cumsum), ("Cumprod", np.cumprod)])
def test_scans(stock, op, reference):
    for dtype in plain_types(op):
        x = sample([2, 4, 70], dtype, -2, 2)
        assert_close(evaluate(op, x=x, axis=1), reference(_exact(x), 1), dtype, scale=2)
    for axis, exclusive, reverse in itertools.product([0, -1], [False, True], [False, True]):
        stock.check_op(
            op, x=sample([3, 5], np.int64), axis=axis, exclusive=exclusive, reverse=reverse
        )
    stock.check_op(op, x=sample([0, 2]), axis=0)
    stock.check_op_fails(op, x=sample([2]), axis=np.int32(1))


@pytest.mark.parametrize("dtype", plain_types("MatMul"), ids=str)
def test_matmul_of_every_type(dtype):
    for (m, k, n), flip_a, flip_b in itertools.product(
        [(1, 1, 1), (3, 4, 2), (19, 7, 33), (0, 2, 3), (2, 0, 3)], [False, True], [False, True]
    ):
        a, b = sample([m, k], dtype, -2, 2), sample([k, n], dtype, -2, 2, seed=1)
        found = evaluate(
            "MatMul",
            a=a.T if flip_a else a,
            b=b.T if flip_b else b,
            transpose_a=flip_a,
            transpose_b=flip_b,
        )
        assert_close(found, _exact(a) @ _exact(b), dtype, scale=2)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        *[(130, 300, 515), (1, 900, 5000), (5000, 900, 1), (700, 3, 600)],
        # Rows of these lengths are copied apart, in layers.
        *[(512, 600, 512), (1024, 17, 40), (33, 257, 1024), (256, 256, 768)],
    ],
)
def test_matmul_in_tiles(m, k, n):
    flips = [False, True]
    for dtype, flip_a, flip_b in itertools.product([np.float32, np.float64], flips, flips):
        a, b = sample([m, k], dtype).round(), sample([k, n], dtype, seed=1).round()
        found = evaluate(
            "MatMul",
            a=a.T if flip_a else a,
            b=b.T if flip_b else b,
            transpose_a=flip_a,
            transpose_b=flip_b,
        )
        np.testing.assert_array_equal(found, a @ b)


def test_matmul_keeps_nan_and_infinity(stock):
    a, b = np.zeros([20, 20], np.float32), np.ones([20, 20], np.float32)
    a[0, 0], b[3, 3], b[5, 5] = np.nan, np.inf, np.nan
    stock.check_op("MatMul", a=a, b=b)


def test_batches(stock):
    for dtype, adj_x, adj_y in itertools.product(
        [np.float32, np.complex64], [False, True], [False, True]
    ):
        options = {"adj_x": adj_x, "adj_y": adj_y, "rtol": 1e-5, "atol": 1e-4}
        x, y = sample([2, 3, 9, 9], dtype), sample([2, 3, 9, 9], dtype, seed=1)
        stock.check_op("BatchMatMul", x=x, y=y, **options)
        stock.check_op("BatchMatMulV2", x=x[:, :1], y=y[0], **options)
    for a, b in [
        ([2, 3], [3, 4]),
        ([5, 2, 3], [3, 1]),
        ([0, 2, 3], [1, 3, 4]),
        ([2, 2, 0], [2, 0, 4]),
    ]:
        stock.check_op("BatchMatMulV2", x=sample(a, np.int32), y=sample(b, np.int32))


def test_matrices_that_do_not_fit(stock):
    assert "[2,3] times [2,3]" in stock.check_op_fails("MatMul", a=sample([2, 3]), b=sample([2, 3]))
    stock.check_op_fails("MatMul", a=sample([3]), b=sample([3, 1]))
    stock.check_op_fails("BatchMatMul", x=sample([1, 2, 2]), y=sample([3, 2, 2]))
    stock.check_op_fails("BatchMatMulV2", x=sample([2, 2, 2]), y=sample([3, 2, 2]))
    assert tf.raw_ops.MatMul(a=tf.placeholder(tf.float32), b=tf.ones([3, 4])).shape.as_list() == [
        None,
        4,
    ]


ON_SOME_CORES = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import shoal.v1 as tf
assert "libdnnl" not in open("/proc/self/maps").read()
x = tf.random_normal([600, 700], seed=1)
images = tf.reshape(x, [6, 100, 100, 7])
filter = tf.random_normal([3, 3, 7, 5], seed=2)
outputs = [tf.matmul(x, x, transpose_a=True), tf.nn.softmax(x)]
outputs += [tf.reduce_sum(x), tf.reduce_sum(x, 0)]
outputs += tf.gradients(tf.tanh(tf.nn.conv2d(images, filter, [1] * 4, "SAME")), [images, filter])
print([hashlib.sha1(value.tobytes()).hexdigest() for value in tf.Session().run(outputs)])
"""


def test_results_do_not_depend_on_the_number_of_cores():
    def run(cores):
        return subprocess.check_output([sys.executable, "-c", ON_SOME_CORES, cores], timeout=120)

    assert run("1") == run("64")
