"""Inputs for the tests of ops that move data."""

import numpy as np
import pytest

# One type for each size of element, and strings.
WIDTHS = [np.bool_, np.float16, np.float32, np.int64, np.complex64, object]
NUMBERS = [np.float16, np.float32, np.float64, np.int32, np.int64, np.complex64]


def numbered(shape, dtype=np.float32):
    """An array whose elements differ as far as the type allows, so that a misplaced one shows."""
    numbers = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    if dtype is object:
        texts = [b"a string too long to be stored inline %d" % n for n in numbers.flat]
        return np.array(texts, object).reshape(shape)
    if dtype is np.bool_:
        return np.asarray(numbers * numbers % 7 < 2)
    return np.asarray(numbers * (1 - 2j if dtype is np.complex64 else 1)).astype(dtype)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def call(op, **arguments):
    """One row of a table for a test with the parameters `op` and `arguments`."""
    return pytest.param(op, arguments, id=op)
