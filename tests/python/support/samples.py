"""Seeded inputs for the tests of ops, and ways to run an op on Shoal alone."""

import ml_dtypes
import numpy as np

import shoal.v1 as tf
from shoal import _core
from support.oracle import run_op

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), *HALVES]


def is_float(dtype):
    return np.dtype(dtype) in FLOATS


def sample(shape, dtype=np.float32, low=-4, high=4, seed=0):
    """Values in [low, high), as far as the type has them."""
    random, dtype = np.random.RandomState(seed), np.dtype(dtype)
    values = np.asarray(random.uniform(max(low, 0) if dtype.kind == "u" else low, high, shape))
    if dtype.kind == "b":
        return np.asarray(values > (low + high) / 2)
    if dtype.kind == "c":
        values = values + 1j * random.uniform(low, high, shape)
    return np.asarray(np.floor(values) if dtype.kind in "iu" else values).astype(dtype)


def plain_types(op, attr="T"):
    """The NumPy types, but for strings, resources and variants, that an attr of the op allows."""
    (schema,) = [each for each in _core.find_op(op).attrs if each.name == attr]
    others = ("string", "resource", "variant")
    allowed = [dtype for dtype in schema.allowed_types if dtype.name not in others]
    return [np.dtype(dtype.as_numpy_dtype) for dtype in allowed]


def tolerance(dtype):
    """A relative error of a few roundings."""
    known = {
        "float16": 2e-3,
        "bfloat16": 2e-2,
        "float32": 2e-6,
        "complex64": 1e-5,
        "float64": 1e-14,
    }
    return known.get(np.dtype(dtype).name, 0)


def evaluate(op, /, **arguments):
    """The op's outputs on Shoal."""
    with tf.Graph().as_default():
        return run_op(tf, op, arguments)


def assert_close(found, expected, dtype, scale=1):
    """`found` has that type, the shape of `expected` and, within `scale` tolerances, its values."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (np.dtype(dtype), expected.shape)
    if bound := tolerance(dtype) * scale:
        wide = np.complex128 if found.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(found.astype(wide), expected.astype(wide), bound, bound)
    else:
        np.testing.assert_array_equal(found, expected.astype(dtype))
