"""Python's operators on tensors and variables."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

if TYPE_CHECKING:
    from shoal._v1.framework.tensor import Tensor

_Class = TypeVar("_Class", bound=type)


@functools.cache
def _function(path: str) -> Callable[..., Tensor]:
    """Found on first use, since the functions that add ops are built on Tensor itself."""
    module, _, name = path.partition(".")
    function: Callable[..., Tensor] = getattr(
        importlib.import_module(f"shoal._v1.ops.{module}"), name
    )
    return function


def _unary(path: str) -> Callable[[Any], Tensor]:
    return lambda x: _function(path)(x._as_operand())


def binary_operator(path: str, name: str | None = None) -> Callable[[Any, Any], Tensor]:
    return lambda x, y: _function(path)(x._as_operand(), y, name=name)


def _swapped(path: str, name: str) -> Callable[[Any, Any], Tensor]:
    return lambda y, x: _function(path)(x, y._as_operand(), name=name)


class Operators:
    """For a class whose `_as_operand()` gives a Tensor. `==` compares objects, not elements."""

    # Makes NumPy leave `array + tensor` to the tensor.
    __array_priority__ = 100

    __neg__ = _unary("elementwise.negative")
    __abs__ = _unary("elementwise.abs")
    __invert__ = _unary("elementwise.logical_not")
    __add__ = binary_operator("elementwise.add", "add")
    __radd__ = _swapped("elementwise.add", "add")
    __sub__ = binary_operator("elementwise.subtract", "sub")
    __rsub__ = _swapped("elementwise.subtract", "sub")
    __mul__ = binary_operator("elementwise.multiply", "mul")
    __rmul__ = _swapped("elementwise.multiply", "mul")
    __truediv__ = binary_operator("elementwise.truediv", "truediv")
    __rtruediv__ = _swapped("elementwise.truediv", "truediv")
    __floordiv__ = binary_operator("elementwise.floordiv", "floordiv")
    __rfloordiv__ = _swapped("elementwise.floordiv", "floordiv")
    __mod__ = binary_operator("elementwise.mod", "mod")
    __rmod__ = _swapped("elementwise.mod", "mod")
    __pow__ = binary_operator("elementwise.pow", "pow")
    __rpow__ = _swapped("elementwise.pow", "pow")
    __matmul__ = binary_operator("linalg.matmul", "matmul")
    __rmatmul__ = _swapped("linalg.matmul", "matmul")
    __and__ = binary_operator("elementwise.logical_and", "and")
    __rand__ = _swapped("elementwise.logical_and", "and")
    __or__ = binary_operator("elementwise.logical_or", "or")
    __ror__ = _swapped("elementwise.logical_or", "or")
    __xor__ = binary_operator("elementwise.logical_xor", "xor")
    __rxor__ = _swapped("elementwise.logical_xor", "xor")
    __lt__ = binary_operator("elementwise.less")
    __le__ = binary_operator("elementwise.less_equal")
    __gt__ = binary_operator("elementwise.greater")
    __ge__ = binary_operator("elementwise.greater_equal")
    __getitem__ = binary_operator("slicing.get_item")

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be iterated over; use tf.unstack or tf.map_fn")

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(f"{self!r} has no value until a session runs it")


def with_operators(cls: _Class) -> _Class:
    """Gives Operators to a class of the bindings, which cannot have a second base."""
    own = vars(cls)
    for name, member in vars(Operators).items():
        if name not in own and name not in ("__dict__", "__weakref__"):
            setattr(cls, name, member)
    return cls
