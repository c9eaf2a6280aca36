"""The shapes and the values of padded_batch, as the builder takes them."""

from typing import Any

import numpy as np

from shoal._v1.data import structure
from shoal._v1.data.specs import TensorSpec
from shoal._v1.data.structure import Nested
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import convert, is_tensor, operand, symbolic_dtype
from shoal._v1.framework.shapes import as_shape


def _shape(shape: Any) -> Any:
    if is_tensor(shape):
        return shape
    if isinstance(shape, (list, tuple, np.ndarray)):
        shape = [-1 if size is None else size for size in shape]
        if symbolic_dtype(shape) is not None:
            return convert(shape, dtypes.int64)
        shape = [None if size == -1 else size for size in shape]
    return np.array([-1 if size is None else size for size in as_shape(shape).as_list()], np.int64)


def _value(value: Any, spec: TensorSpec) -> Any:
    if value is None:
        value = b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.as_numpy_dtype)
    return operand(value, spec.dtype)


def padded_shapes(element_spec: Nested, shapes: Nested) -> list[Any]:
    return (
        [] if shapes is None else list(map(_shape, structure.flatten_up_to(element_spec, shapes)))
    )


def padding_values(element_spec: Nested, values: Nested) -> list[Any]:
    """One value stands for that of every component."""
    if values is None:
        return []
    specs = structure.flatten(element_spec)
    is_nested = structure.is_nested(values)
    each = structure.flatten_up_to(element_spec, values) if is_nested else [values] * len(specs)
    return list(map(_value, each, specs))
