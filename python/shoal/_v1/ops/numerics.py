"""Steps that keep composite functions, and their gradients, finite."""

from typing import overload

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise


def is_half(dtype: dtypes.DType) -> bool:
    return dtype.is_floating and dtype.size == 2


@overload
def widened(x: Tensor) -> Tensor: ...
@overload
def widened(x: object) -> TensorLike: ...
def widened(x: TensorLike) -> TensorLike:
    """`x` as float32 if it holds 16-bit floats, whose sums and squares soon overflow."""
    is_narrow = hasattr(x, "dtype") and is_half(dtypes.as_dtype(x.dtype))
    return elementwise.cast(x, dtypes.float32) if is_narrow else x


def rounded_like(result: Tensor, x: Tensor) -> Tensor:
    """`result` in the type of `x`."""
    rounded: Tensor = elementwise.cast(result, x.dtype.base_dtype)
    return rounded


def power(x: Tensor, exponent: float) -> Tensor:
    """A positive power of `x`, whose gradients are zero rather than infinite where `x` is zero."""
    is_zero = elementwise.equal(x, 0)
    base = arrays.where_v2(is_zero, 1, x)
    result = elementwise.sqrt(base) if exponent == 0.5 else elementwise.pow(base, exponent)
    return arrays.where_v2(is_zero, 0, result)
