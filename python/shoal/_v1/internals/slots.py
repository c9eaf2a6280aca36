"""Makes the variables that an optimizer keeps beside the one that it trains."""

from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.variables.initializers import Zeros
from shoal._v1.variables.variable import Variable


def create_slot_with_initializer(
    primary: Variable,
    initializer: Callable[..., Any],
    shape: Any,
    dtype: Any,
    name: str,
    colocate_with_primary: bool = True,
) -> Variable:
    """A variable "<primary>/<name>" that is not trained. It is always placed with `primary`."""
    sizes, base_dtype = TensorShape(shape), dtypes.as_base_dtype(dtype)
    slot: Variable = _core.create_slot(
        primary, name, lambda: convert_to_tensor(initializer(sizes, base_dtype)), base_dtype, sizes
    )
    return slot


def create_slot(
    primary: Variable, val: Any, name: str, colocate_with_primary: bool = True
) -> Variable:
    value = convert_to_tensor(val)
    return create_slot_with_initializer(primary, lambda *_: value, value.shape, value.dtype, name)


def create_zeros_slot(
    primary: Variable, name: str, dtype: Any = None, colocate_with_primary: bool = True
) -> Variable:
    return create_slot_with_initializer(
        primary, Zeros(), primary.shape, dtype or primary.dtype, name
    )
