"""XLA's names for types."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shoal._remote.types import Type, element_type
from shoal._v1.framework import dtypes


class PrimitiveType(enum.Enum):
    PRED = dtypes.bool
    S8 = dtypes.int8
    S16 = dtypes.int16
    S32 = dtypes.int32
    S64 = dtypes.int64
    U8 = dtypes.uint8
    U16 = dtypes.uint16
    U32 = dtypes.uint32
    U64 = dtypes.uint64
    F16 = dtypes.float16
    BF16 = dtypes.bfloat16
    F32 = dtypes.float32
    F64 = dtypes.float64
    C64 = dtypes.complex64


def dtype_to_etype(dtype: npt.DTypeLike) -> PrimitiveType:
    return PrimitiveType(element_type(dtype))


def numpy_type(dtype: PrimitiveType | npt.DTypeLike) -> Any:
    return dtype.value.as_numpy_dtype if isinstance(dtype, PrimitiveType) else dtype


class Shape:
    """An array's element type and dimensions, or a tuple of shapes."""

    def __init__(self, type: Type) -> None:
        self._type = type

    @staticmethod
    def array_shape(
        element_type: PrimitiveType | npt.DTypeLike,
        dimensions: Iterable[int],
        minor_to_major: Sequence[int] | None = None,
    ) -> Shape:
        shape = Shape(Type(numpy_type(element_type), dimensions))
        row_major = list(reversed(range(shape.rank())))
        if minor_to_major is not None and list(minor_to_major) != row_major:
            raise NotImplementedError(
                f"arrays are row-major, so minor_to_major must be {row_major}"
            )
        return shape

    @staticmethod
    def tuple_shape(tuple_shapes: Iterable[Shape]) -> Shape:
        return Shape(Type.of_elements(shape._type for shape in tuple_shapes))

    @staticmethod
    def from_pyval(pyval: Any) -> Shape:
        return Shape(Type.of(pyval))

    def is_tuple(self) -> bool:
        return self._type.is_tuple

    def is_array(self) -> bool:
        return not self._type.is_tuple

    def element_type(self) -> np.dtype[Any]:
        return self._type.dtype

    def numpy_dtype(self) -> np.dtype[Any]:
        """Like `element_type`, but `object` for a tuple."""
        return np.dtype(object) if self.is_tuple() else self._type.dtype

    def xla_element_type(self) -> PrimitiveType:
        return dtype_to_etype(self._type.dtype)

    def dimensions(self) -> tuple[int, ...]:
        return self._type.shape

    def rank(self) -> int:
        return len(self._type.shape)

    def tuple_shapes(self) -> tuple[Shape, ...]:
        return tuple(map(Shape, self._type.elements))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._type == other._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        return str(self._type)


class ProgramShape(NamedTuple):
    parameter_shapes: tuple[Shape, ...]
    result_shape: Shape
