"""Turning whatever a program passes into tensors.

A class stands for a tensor if it has `_to_tensor(dtype, name, as_ref)`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from shoal import _core
from shoal._v1.framework import dtypes, literals
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.shapes import Dimension, TensorShape, as_shape
from shoal._v1.framework.tensor import Tensor, tensor_proto

__all__ = [
    "constant", "convert_to_tensor", "get_static_value", "is_tensor", "make_ndarray",
    "make_tensor_proto", "register_tensor_conversion_function",
]  # fmt: skip

# A tensor, a variable, a NumPy array, a number, a string, or a nested list of those.
TensorLike: TypeAlias = Any

_SCALARS = (int, float, str, bytes)
_registered: list[tuple[int, Any, Callable[..., Any]]] = []


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Has `conversion_func(value, dtype=, name=, as_ref=)` convert instances of `base_type`."""
    _registered.append((priority, base_type, conversion_func))
    _registered.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, or stands for one, as a variable or a SparseTensor does."""
    return isinstance(x, Tensor) or hasattr(x, "_to_tensor") or hasattr(x, "_parts")


def symbolic_dtype(value: Any) -> DType | None:
    """The type of the first tensor in `value`; None if it holds only plain values."""
    if isinstance(value, _SCALARS):
        return None
    if isinstance(value, (list, tuple)):
        return next(filter(None, map(symbolic_dtype, value)), None)
    return dtypes.as_base_dtype(value.dtype) if is_tensor(value) else None


def _literal(value: Any, dtype: Any, shape: Any, verify_shape: bool) -> Any:
    if symbolic_dtype(value) is not None:
        raise TypeError(f"a constant is made from values, not from the tensors in {value!r}")
    array = literals.to_array(value, dtypes.optional_dtype(dtype))
    if shape is None:
        return array
    wanted = as_shape(shape)
    wanted.assert_is_fully_defined()
    if verify_shape and wanted != array.shape:
        raise TypeError(f"expected a value of shape {wanted}, not {array.shape}")
    return literals.filled_to(array, wanted.as_list())


def _add_constant(array: Any, name: str | None) -> Tensor:
    return get_default_graph()._add_constant(array, name or "Const")


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A constant. If `shape` has more elements than `value`, the last one repeats."""
    return _add_constant(_literal(value, dtype, shape, verify_shape), name)


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False
) -> Any:
    """What `constant` would hold, as a TensorProto message."""
    return tensor_proto(_literal(values, dtype, shape, verify_shape))


def make_ndarray(tensor: Any) -> Any:
    """The array in a TensorProto message."""
    return _core.decode_tensor(tensor.SerializeToString())


def _pack(values: Any, dtype: DType, name: str) -> Tensor:
    """Stacks a list that holds tensors, casting those of another type."""
    with name_scope(name, values=values) as scope:
        graph, rows = get_default_graph(), []
        for index, value in enumerate(values):
            own = dtype if isinstance(value, (list, tuple)) else symbolic_dtype(value) or dtype
            row = convert(value, own, str(index))
            if own is not dtype:
                row = graph._add_op("Cast", [row], {"DstT": dtype}, "")._outputs[0]
            rows.append(row)
        return graph._add_op("Pack", rows, {}, scope)._outputs[0]


def _symbol(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor | None:
    """The tensor that `value` stands for; None if it is a plain value."""
    if isinstance(value, Tensor):
        return value
    for _, base_type, function in _registered:
        if isinstance(value, base_type):
            result = function(value, dtype=dtype, name=name, as_ref=as_ref)
            if result is not NotImplemented:
                return convert(result)
    if hasattr(value, "_to_tensor"):
        return convert(value._to_tensor(dtype, name, as_ref))
    found = symbolic_dtype(value)
    if found is None:
        return None
    if not isinstance(value, (list, tuple)):
        raise TypeError(f"{value!r} cannot be converted to a dense tensor")
    if dtype is None and len(kinds := _dtypes_in(value)) > 1:
        raise TypeError(f"a list cannot be stacked from tensors of the types {sorted(kinds)}")
    return _pack(value, dtype or found, name or "packed")


def _dtypes_in(value: Any) -> set[str]:
    if isinstance(value, (list, tuple)):
        return set().union(*map(_dtypes_in, value))
    return {value.dtype.base_dtype.name} if is_tensor(value) else set()


def convert(
    value: Any,
    dtype: DType | None = None,
    name: str | None = None,
    preferred: DType | None = None,
    as_ref: bool = False,
) -> Tensor:
    """Like convert_to_tensor, but a tensor of another type is left for the op to refuse."""
    tensor = _symbol(value, dtype, name, as_ref)
    if tensor is not None:
        return tensor
    if name is None and isinstance(value, (TensorShape, Dimension)):
        name = "shape_as_tensor"
    return _add_constant(literals.to_array(value, dtype, preferred), name)


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """`value` as a tensor: itself, a variable's value, a new constant, or a stack of those."""
    wanted = dtypes.optional_dtype(dtype)
    preferred = dtypes.optional_dtype(dtype_hint if preferred_dtype is None else preferred_dtype)
    tensor = convert(value, wanted, name, preferred)
    if wanted is not None and tensor.dtype.base_dtype is not wanted:
        raise ValueError(f"Tensor conversion requested dtype {wanted.name} for {tensor!r}")
    return tensor


def operand(value: TensorLike, dtype: DType | None = None, name: str | None = None) -> Any:
    """`value` as the builder takes it: a tensor, or an array that it will give a node and name."""
    tensor = _symbol(value, dtype, name, False)
    return literals.to_array(value, dtype) if tensor is None else tensor


def index_operand(value: TensorLike) -> Any:
    """Like operand, for sizes and axes: an empty list is int32 too."""
    tensor = _symbol(value, None, None, False)
    return literals.to_array(value, None, dtypes.int32) if tensor is None else tensor


def constant_value(tensor: Any, partial: bool = False) -> Any:
    """The value of `tensor` if it is known while the graph is built, and otherwise None."""
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    value = _core.constant_value(tensor)
    if value is None:
        return _partial_value(tensor) if partial else None
    tensor.graph.prevent_feeding(tensor)  # The caller will build on this value.
    return value if value.ndim else value[()]


def _partial_value(tensor: Tensor) -> Any:
    if tensor.op.type != "Pack" or tensor.op.get_attr("axis") != 0:
        return None
    return np.array([constant_value(row, partial=True) for row in tensor.op.inputs], object)


get_static_value = constant_value
