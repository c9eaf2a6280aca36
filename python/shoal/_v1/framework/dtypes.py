"""The element types of tensors."""

from __future__ import annotations

import builtins
import importlib
from typing import Any

import numpy as np

__all__ = [
    "DType", "as_dtype", "bfloat16", "bool", "complex64", "double", "float16", "float32", "float64",
    "half", "int8", "int16", "int32", "int64", "resource", "string", "uint8", "uint16", "uint32",
    "uint64",
]  # fmt: skip

# The number of a variable's type is that of its elements plus this.
REF_OFFSET = 100

_KNOWN: dict[Any, DType] = {}


class DType:
    """An element type. There is one object for each; `DType(number)` finds it."""

    _number: int
    _base_number: int
    _name: str
    _kind: str  # NumPy's letter for it.

    def __new__(cls, type_enum: int) -> DType:
        return as_dtype(int(type_enum))

    @property
    def name(self) -> str:
        return self._name

    @property
    def as_datatype_enum(self) -> int:
        return self._number

    @property
    def base_dtype(self) -> DType:
        return _KNOWN[self._base_number]

    @property
    def real_dtype(self) -> DType:
        return float32 if self.is_complex else self

    @property
    def _is_ref_dtype(self) -> builtins.bool:
        return self._number != self._base_number

    @property
    def _as_ref(self) -> DType:
        return _KNOWN[self._base_number + REF_OFFSET]

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self.base_dtype not in (resource, variant)

    @property
    def as_numpy_dtype(self) -> Any:
        if self._kind == "O":
            return object
        if self.base_dtype is bfloat16:
            import ml_dtypes

            return ml_dtypes.bfloat16
        return np.dtype(self.base_dtype._name).type

    @property
    def is_bool(self) -> builtins.bool:
        return self._kind == "b"

    @property
    def is_integer(self) -> builtins.bool:
        return self._kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        return self._kind == "u"

    @property
    def is_floating(self) -> builtins.bool:
        return self._kind == "f"

    @property
    def is_complex(self) -> builtins.bool:
        return self._kind == "c"

    @property
    def is_quantized(self) -> builtins.bool:
        return False

    def _range(self) -> Any:
        if self.is_integer:
            return np.iinfo(self.as_numpy_dtype)
        if not self.is_floating:
            raise TypeError(f"{self._name} has no smallest or largest value")
        limits = importlib.import_module("ml_dtypes") if self.base_dtype is bfloat16 else np
        return limits.finfo(self.as_numpy_dtype)

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def size(self) -> int:
        """Bytes per element."""
        return 1 if self.base_dtype is resource else int(np.dtype(self.as_numpy_dtype).itemsize)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether a tensor of type `other` may stand where this type is wanted."""
        given = as_dtype(other)
        return self._number in (given._number, given._base_number)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is other or self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self._number

    def __int__(self) -> int:
        return self._number

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self._name,)

    def __repr__(self) -> str:
        return f"tf.{self._name}"

    def __str__(self) -> str:
        return f"<dtype: {self._name!r}>"


def _define(name: str, number: int, kind: str, *aliases: str) -> DType:
    for suffix, offset in (("", 0), ("_ref", REF_OFFSET)):
        dtype = object.__new__(DType)
        dtype._name, dtype._kind = name + suffix, kind
        dtype._number, dtype._base_number = number + offset, number
        _KNOWN[dtype._number] = dtype
        _KNOWN.update((spelling + suffix, dtype) for spelling in (name, *aliases))
    return _KNOWN[number]


bool = _define("bool", 10, "b")
int8 = _define("int8", 6, "i")
int16 = _define("int16", 5, "i")
int32 = _define("int32", 3, "i")
int64 = _define("int64", 9, "i")
uint8 = _define("uint8", 4, "u")
uint16 = _define("uint16", 17, "u")
uint32 = _define("uint32", 22, "u")
uint64 = _define("uint64", 23, "u")
float16 = half = _define("float16", 19, "f", "half")
bfloat16 = _define("bfloat16", 14, "f")
float32 = _define("float32", 1, "f", "float")
float64 = double = _define("float64", 2, "f", "double")
complex64 = _define("complex64", 8, "c")
string = _define("string", 7, "O")
resource = _define("resource", 20, "O")
variant = _define("variant", 21, "O")
_KNOWN.update({float: float32, builtins.bool: bool})


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a name, a number, or a type of NumPy or Python."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, (int, str, type, np.dtype)):
        found = _KNOWN.get(type_value)
    if found is None and isinstance(type_value, (type, np.dtype)):
        numpy_type = np.dtype(type_value)
        is_text = numpy_type.kind in "SU" or numpy_type.type is np.object_
        found = string if is_text else _KNOWN.get(numpy_type.name)
    if found is None:
        raise TypeError(f"Shoal has no element type {type_value!r}")
    return found


def as_base_dtype(type_value: Any) -> DType:
    """Like as_dtype, but never a variable's ref type."""
    return as_dtype(type_value).base_dtype


def optional_dtype(type_value: Any) -> DType | None:
    """Like as_base_dtype, but None stays None."""
    return None if type_value is None else as_base_dtype(type_value)
