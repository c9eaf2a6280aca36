"""What a value on a server is like."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from shoal import _core
from shoal._v1.framework import dtypes

T = TypeVar("T")


def expect(value: object, cls: type[T]) -> T:
    """`value`, which must be of that class of shoal.remote."""
    if not isinstance(value, cls):
        raise TypeError(f"expected a shoal.remote.{cls.__name__}, not {type(value).__name__}")
    return value


def element_type(dtype: npt.DTypeLike | dtypes.DType) -> dtypes.DType:
    """Reads `dtype` as NumPy does, for which `float` is float64."""
    return dtypes.as_base_dtype(dtype if isinstance(dtype, dtypes.DType) else np.dtype(dtype))


def integers(values: int | Iterable[int]) -> list[int]:
    """A list of sizes or axes. One integer stands for a list of one."""
    if isinstance(values, (int, np.integer)):
        values = [values]
    return [operator.index(value) for value in values]


class Type:
    """An array's element type and shape, or a tuple of types."""

    __slots__ = ("_core",)

    def __init__(self, dtype: npt.DTypeLike, shape: int | Iterable[int] = ()) -> None:
        self._core = _core.RemoteType.array(element_type(dtype), integers(shape))

    @staticmethod
    def _wrap(core: _core.RemoteType) -> Type:
        wrapped = object.__new__(Type)
        wrapped._core = core
        return wrapped

    @staticmethod
    def of_elements(elements: Iterable[Type]) -> Type:
        """The type of a tuple."""
        return Type._wrap(_core.RemoteType.of_elements([expect(e, Type)._core for e in elements]))

    @staticmethod
    def of(value: Any) -> Type:
        """The type that `value` has once it is uploaded."""
        if isinstance(value, tuple):
            return Type.of_elements(Type.of(element) for element in value)
        array = np.asarray(value)
        return Type(array.dtype, array.shape)

    @property
    def is_tuple(self) -> bool:
        return self._core.is_tuple

    @property
    def dtype(self) -> np.dtype[Any]:
        """Raises TypeError for a tuple."""
        dtype: np.dtype[Any] = np.dtype(self._core.dtype.as_numpy_dtype)
        return dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Raises TypeError for a tuple."""
        return tuple(self._core.sizes)

    @property
    def elements(self) -> tuple[Type, ...]:
        """Raises TypeError for an array."""
        return tuple(map(Type._wrap, self._core.elements))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return str(self._core)

    def __repr__(self) -> str:
        return f"<Type {self}>"
