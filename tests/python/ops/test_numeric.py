"""AddN, Cast, CheckNumerics and Range."""

import warnings

import numpy as np
import pytest

import shoal.v1 as tf
from support.samples import FLOATS, HALVES, assert_close, evaluate, plain_types, sample


@pytest.mark.parametrize("dtype", plain_types("AddN"), ids=str)
def test_add_n_adds_from_left_to_right(dtype):
    for count, shape in [(1, [3]), (2, []), (3, [0, 2]), (5, [70_001])]:
        terms = [sample(shape, dtype, seed=i) for i in range(count)]
        # Floats of 16 bits are rounded once, at the end.
        is_half = np.dtype(dtype).name in ("float16", "bfloat16")
        wide = [term.astype(np.float32) if is_half else term for term in terms]
        total = np.asarray(sum(wide[1:], wide[0])).astype(dtype)
        assert_close(evaluate("AddN", inputs=terms), total, dtype, scale=0)


def test_add_n_may_overwrite_any_temporary_term(stock):
    def add(tf, x):
        kept = tf.constant(x)
        return tf.Session().run([tf.add_n([kept, kept, kept * 2, kept]), kept])

    stock.check(add, np.arange(5000, dtype=np.float32))
    stock.check_op_fails("AddN", inputs=[sample([2]), sample([1])])


@pytest.mark.parametrize("source", plain_types("Cast", "SrcT"), ids=str)
def test_cast_between_all_types(source):
    x = sample([2, 19], source, 0, 100)
    x[0, 0] = 0
    for target in plain_types("Cast", "DstT"):
        with warnings.catch_warnings(action="ignore"):
            expected = (
                x.astype(np.complex128).astype(target) if source in HALVES else x.astype(target)
            )
        assert_close(evaluate("Cast", x=x, DstT=tf.as_dtype(target)), expected, target, scale=0)


def test_cast_against_stock(stock):
    floats = np.float32([-2.7, -0.5, 0.5, 2.7, 1e-40, 65520, 1e9, -0.0] * 3)
    for name in ["int32", "int64", "float16", "float64", "complex64"]:
        stock.check_op("Cast", x=floats[np.abs(floats) > 1e-30], DstT=name)
    stock.check_op("Cast", x=np.float32([0, -0.0, 0.1, np.nan]), DstT="bool")
    stock.check_op("Cast", x=np.complex64([0, 1, 1j]), DstT="bool")
    stock.check_op("Cast", x=np.int64([-1, 300, 2**40 + 7]), DstT="uint8")
    stock.check_op("Cast", x=sample([100_000]), DstT="int32")
    stock.check_op_fails("Cast", x=np.array(b"1", object), DstT="int32")


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_halves_convert_exactly(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        between = wide[:-1] / 2 + wide[1:] / 2
        expected = between.astype(half).astype(np.float32)
    np.testing.assert_array_equal(evaluate("Cast", x=every, DstT=tf.float32), wide)
    narrowed = evaluate("Cast", x=between, DstT=tf.as_dtype(half))
    np.testing.assert_array_equal(narrowed.astype(np.float32), expected)


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_cast_saturates(name):
    limits = np.iinfo(name)
    found = evaluate("Cast", x=np.float32([np.nan, np.inf, 1e30, -np.inf, -1e30]), DstT=name)
    assert found.tolist() == [0, limits.max, limits.max, limits.min, limits.min]


def test_cast_refuses_to_truncate():
    with pytest.raises(tf.errors.UnimplementedError, match="Truncate"):
        evaluate("Cast", x=np.float32(1), DstT=tf.bfloat16, Truncate=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_check_numerics(dtype):
    # Their sum overflows, but each is finite.
    large = np.full(9, {2: 6e4, 4: 3e38, 8: 1e308}[dtype.itemsize], dtype)
    for x in (large, large[:0], large[0]):
        assert_close(evaluate("CheckNumerics", tensor=x, message=""), x, dtype, scale=0)
    for bad, words in [
        ([np.nan], "NaN"),
        ([np.inf, -np.inf], "Inf"),
        ([np.nan, np.inf], "Inf and NaN"),
    ]:
        with pytest.raises(
            tf.errors.InvalidArgumentError, match=f"loss : Tensor had {words} values"
        ):
            evaluate("CheckNumerics", tensor=np.array([1] * 40 + bad, dtype), message="loss")


def _range(dtype, *numbers):
    return dict(zip(["start", "limit", "delta"], np.array(numbers, dtype), strict=True))


def test_range(stock):
    for dtype in (np.int32, np.int64, np.float32, np.float64):
        for numbers in [(0, 10, 3), (5, -5, -2), (2, 2, 1), (0, 100_000, 1)]:
            stock.check_op("Range", **_range(dtype, *numbers))
        stock.check_op_fails("Range", **_range(dtype, 0, 1, 0))
        stock.check_op_fails("Range", **_range(dtype, 0, 1, -1))
    stock.check_op("Range", rtol=1e-6, **_range(np.float32, 0.25, 1.3, 0.1))
    stock.check_op_fails("Range", start=np.int32([0, 1]), limit=np.int32(1), delta=np.int32(1))


def test_range_at_the_ends_of_its_types():
    assert evaluate("Range", **_range(np.int8, -128, 127, 127)).tolist() == [-128, -1, 126]
    assert evaluate("Range", **_range(np.int64, -(2**63), 2**63 - 1, 2**63 - 1)).tolist() == [
        -(2**63),
        -1,
        2**63 - 2,
    ]
    for numbers in [(0, np.inf, 1), (0, np.nan, 1), (0, 1e30, 1)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="too long"):
            evaluate("Range", **_range(np.float32, *numbers))
