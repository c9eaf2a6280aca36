"""Computations, and the values inside one that is being built."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from shoal import _core
from shoal._remote.types import Type, element_type, expect

Core = _core.RemoteOperand
# A Python number takes the element type of the operands beside it; NumPy's values keep their own.
OperandLike: TypeAlias = "Operand | bool | int | float | np.generic | npt.NDArray[Any]"


def _unwrap_one(value: object, builder: _core.RemoteBuilder) -> Core:
    if isinstance(value, Operand):
        return value._core
    if isinstance(value, (np.ndarray, np.generic)):
        return builder.constant(value)
    if isinstance(value, bool):
        return Core.of_bool(value)
    if isinstance(value, float):
        return Core.of_float(value)
    if not isinstance(value, int):
        raise TypeError(f"expected an Operand, a number or an array, not {type(value).__name__}")
    if not -(2**63) <= value < 2**64:
        raise TypeError(f"{value} does not fit in 64 bits")
    return Core.of_signed(value) if value < 2**63 else Core.of_unsigned(value)


def unwrap(*values: OperandLike) -> list[Core]:
    """The operands of one operation, for the builder of the first that has one."""
    for value in values:
        if isinstance(value, Operand):
            return [_unwrap_one(each, value._core.builder) for each in values]
    raise ValueError("an operation needs at least one operand that comes from a builder")


def _true_divide(x: Core, y: Core) -> Core:
    quotient = x.div(y)
    if quotient.type.dtype.is_integer:
        raise TypeError("/ takes no integers: convert them, or use div(), which rounds towards 0")
    return quotient


def _operator(
    function: Callable[[Core, Core], Core], *, reflected: bool = False
) -> Callable[[Operand, OperandLike], Operand]:
    def method(self: Operand, other: OperandLike) -> Operand:
        x, y = unwrap(other, self) if reflected else unwrap(self, other)
        return Operand(function(x, y))

    return method


class Operand:
    """A value inside a computation that is being built.

    It has the operators `+ - * / ** @ & | ^ ~ < <= > >=`. `==` compares the objects; `equal`
    compares elements. A tuple can be indexed and unpacked.
    """

    __slots__ = ("_core",)
    # Makes NumPy leave `array + operand` to this class.
    __array_ufunc__ = None

    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def type(self) -> Type:
        return Type._wrap(self._core.type)

    def __repr__(self) -> str:
        return f"<Operand {self.type}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("an Operand has no value yet; use select, conditional or while_loop")

    def __getitem__(self, index: int) -> Operand:
        position = range(len(self._core.type.elements))[operator.index(index)]
        return Operand(self._core.get_element(position))

    def __neg__(self) -> Operand:
        return Operand(self._core.neg())

    def __abs__(self) -> Operand:
        return Operand(self._core.abs())

    def __invert__(self) -> Operand:
        return Operand(self._core.not_())

    __add__, __radd__ = _operator(Core.add), _operator(Core.add, reflected=True)
    __sub__, __rsub__ = _operator(Core.sub), _operator(Core.sub, reflected=True)
    __mul__, __rmul__ = _operator(Core.mul), _operator(Core.mul, reflected=True)
    __truediv__, __rtruediv__ = _operator(_true_divide), _operator(_true_divide, reflected=True)
    __pow__, __rpow__ = _operator(Core.pow), _operator(Core.pow, reflected=True)
    __matmul__, __rmatmul__ = _operator(Core.dot), _operator(Core.dot, reflected=True)
    __and__, __rand__ = _operator(Core.and_), _operator(Core.and_, reflected=True)
    __or__, __ror__ = _operator(Core.or_), _operator(Core.or_, reflected=True)
    __xor__, __rxor__ = _operator(Core.xor), _operator(Core.xor, reflected=True)
    __lt__, __le__ = _operator(Core.less), _operator(Core.less_equal)
    __gt__, __ge__ = _operator(Core.greater), _operator(Core.greater_equal)


class Computation:
    """A finished function, tied to no server. `str` lists its operations."""

    __slots__ = ("_core",)

    def __init__(self, core: _core.RemoteComputation) -> None:
        self._core = core

    @property
    def name(self) -> str:
        return self._core.name

    @property
    def parameter_types(self) -> tuple[Type, ...]:
        return tuple(map(Type._wrap, self._core.parameter_types))

    @property
    def result_type(self) -> Type:
        return Type._wrap(self._core.result_type)

    def __str__(self) -> str:
        return str(self._core)

    def __repr__(self) -> str:
        return f"<Computation {str(self).splitlines()[0]}>"


class Builder:
    """Collects the operations of one computation, whose name appears in messages.

    A wrong element type raises TypeError, and a wrong shape ValueError, at the call that has it.
    """

    __slots__ = ("_core",)

    def __init__(self, name: str) -> None:
        self._core = _core.RemoteBuilder(name)

    def parameter(self, type: Type, position: int | None = None) -> Operand:
        """Without `position`, parameters are numbered in the order of the calls."""
        return Operand(self._core.parameter(expect(type, Type)._core, position))

    def constant(self, value: Any) -> Operand:
        """A copy of what `np.asarray(value)` gives, or of nested tuples of such values."""
        return Operand(self._core.constant(value))

    def iota(self, dtype: npt.DTypeLike, size: int) -> Operand:
        """0, 1, ... up to `size` - 1."""
        return Operand(self._core.iota(element_type(dtype), size))

    def make_tuple(self, elements: Iterable[OperandLike]) -> Operand:
        return Operand(self._core.make_tuple([_unwrap_one(e, self._core) for e in elements]))

    def call(self, callee: Computation, *arguments: OperandLike) -> Operand:
        """The result of `callee` for these arguments."""
        operands = [_unwrap_one(argument, self._core) for argument in arguments]
        return Operand(self._core.call(expect(callee, Computation)._core, operands))

    def build(self, result: OperandLike | None = None) -> Computation:
        """The function that gives `result`, or by default the operand that was made last."""
        return Computation(
            self._core.build(None if result is None else _unwrap_one(result, self._core))
        )
