"""Python values as the arrays that constants hold, under TensorFlow's rules for their types."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._v1.framework import dtypes
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.shapes import Dimension, TensorShape

# For each kind of element type, the kinds of Python value that it takes, in NumPy's letters.
_TAKES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc", "O": "O"}


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:80] + "..."


def _starts_with_text(value: Any) -> bool:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return isinstance(value, (str, bytes))


def _plain_number(element: Any) -> Any:
    return operator.index(element) if isinstance(element, Dimension) else element


def _natural_array(value: Any) -> NDArray[Any]:
    """Strings stay objects, as NumPy's own string types drop trailing zero bytes."""
    if isinstance(value, TensorShape):
        value.assert_is_fully_defined()
        return np.array(value.as_list(), np.int64)
    array = np.array(value, object if _starts_with_text(value) else None)
    if array.dtype.kind in "SU":
        array = np.array(value, object)
    if array.dtype != object or all(isinstance(e, (str, bytes)) for e in array.flat):
        return array
    if any(isinstance(e, (list, tuple)) for e in array.flat):
        raise ValueError(f"the rows of {_short(value)} differ in length")
    numbers = np.array([_plain_number(element) for element in array.flat])
    if numbers.dtype.kind not in "biufc":
        raise TypeError(f"{_short(value)} cannot be converted to a tensor")
    return numbers.reshape(array.shape)


def _fits(array: NDArray[Any], dtype: DType) -> bool:
    return array.size == 0 or bool(dtype.min <= int(array.min()) and int(array.max()) <= dtype.max)


def _default_type(array: NDArray[Any]) -> DType:
    if array.dtype == np.int64 and _fits(array, dtypes.int32):
        return dtypes.int32
    if array.dtype == np.complex128:
        return dtypes.complex64
    return dtypes.float32 if array.dtype == np.float64 else dtypes.as_dtype(array.dtype)


def _takes(dtype: DType, array: NDArray[Any]) -> bool:
    kind = "f" if array.dtype.name == "bfloat16" else array.dtype.kind
    if array.size > 0 and kind not in _TAKES[dtype._kind]:
        return False
    return not dtype.is_integer or _fits(array, dtype)


def to_array(value: Any, dtype: DType | None, preferred: DType | None = None) -> NDArray[Any]:
    """`value` as an array of `dtype`; if that is None, of `preferred` or of its own type.

    A NumPy value is cast to `dtype` as NumPy would. A Python value must be of a kind that `dtype`
    can hold, and its own type is int32 or float32 where NumPy's would be wider.
    """
    if value is None:
        raise ValueError("None values not supported.")
    is_numpy = isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__array__")
    array = np.asarray(value) if is_numpy else _natural_array(value)
    if array.dtype.kind in "SU":
        array = array.astype(object)
    if dtype is None:
        if preferred is not None and _takes(preferred, array):
            dtype = preferred
        else:
            dtype = dtypes.as_dtype(array.dtype) if is_numpy else _default_type(array)
    elif not is_numpy and not _takes(dtype, array):
        raise TypeError(f"Expected {dtype.name}, got {_short(value)}, which it cannot hold.")
    if dtype._kind == "O" and not all(isinstance(element, (str, bytes)) for element in array.flat):
        raise TypeError(f"{_short(value)} holds something that is neither bytes nor str")
    with np.errstate(over="ignore"):
        return array.astype(dtype.as_numpy_dtype, copy=False)


def filled_to(array: NDArray[Any], shape: list[int]) -> NDArray[Any]:
    """The elements under `shape`; if they are too few, the last one repeats."""
    size = math.prod(shape)
    if array.size == size:
        return array.reshape(shape)
    if array.size > max(size, 1):
        raise ValueError(f"Too many elements provided: {array.size} for the shape {shape}.")
    blank = b"" if array.dtype == object else 0
    result = np.empty(size, array.dtype)
    result[:] = array.flat[-1] if array.size else blank
    result[: array.size] = array.ravel()[:size]
    return result.reshape(shape)
