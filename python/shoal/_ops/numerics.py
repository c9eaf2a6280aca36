"""Steps that keep composite functions, and their gradients, finite."""

from shoal._framework import dtypes
from shoal._framework.tensor import Tensor
from shoal._ops import arrays, elementwise


def widened(x: Tensor) -> Tensor:
    """`x` as float32 if it holds 16-bit floats, whose sums and squares soon overflow."""
    is_half = x.dtype.is_floating and x.dtype.size == 2
    return elementwise.cast(x, dtypes.float32) if is_half else x


def power(x: Tensor, exponent: float) -> Tensor:
    """A positive power of `x`, whose gradients are zero rather than infinite where `x` is zero."""
    is_zero = elementwise.equal(x, 0)
    base = arrays.where_v2(is_zero, 1, x)
    result = elementwise.sqrt(base) if exponent == 0.5 else elementwise.pow(base, exponent)
    return arrays.where_v2(is_zero, 0, result)
