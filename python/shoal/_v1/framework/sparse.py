"""A sparse tensor, as three dense ones."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from shoal import _core
from shoal._v1.framework import defaults, dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.operators import binary_operator
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor

__all__ = ["SparseTensor", "SparseTensorValue", "convert_to_tensor_or_sparse_tensor"]


class SparseTensorValue(NamedTuple):
    """The value of a SparseTensor, for feeding and fetching."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor:
    """Zero everywhere, but for `values[i]` at the position `indices[i]`."""

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        count, rank = self.indices.shape.with_rank(2)
        count.assert_is_compatible_with(self.values.shape.with_rank(1)[0])
        rank.assert_is_compatible_with(self.dense_shape.shape.with_rank(1)[0])
        # A placeholder may know some sizes of which `dense_shape` says nothing.
        self._declared_shape = TensorShape(None)

    @classmethod
    def from_value(cls, sparse_tensor_value: SparseTensor | SparseTensorValue) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, (SparseTensor, SparseTensorValue)):
            raise TypeError(f"expected a SparseTensor or a SparseTensorValue, not {value!r}")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def dtype(self) -> dtypes.DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.indices.graph

    @property
    def shape(self) -> TensorShape:
        return _core.constant_value_as_shape(self.dense_shape).merge_with(self._declared_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if the two disagree."""
        self._declared_shape = self.shape.merge_with(shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return defaults.session_for(self.values, session).run(self, feed_dict)

    def _with_entries(self, indices: Tensor, values: Tensor) -> SparseTensor:
        result = SparseTensor(indices, values, self.dense_shape)
        result._declared_shape = self._declared_shape
        return result

    def with_values(self, new_values: TensorLike) -> SparseTensor:
        return self._with_entries(self.indices, new_values)

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for part in self._parts() for op in part.consumers()))

    # The other operand is dense.
    __mul__ = binary_operator("sparse_math.cwise_mul", "mul")
    __div__ = binary_operator("sparse_math.cwise_div", "div")
    __truediv__ = binary_operator("sparse_math.cwise_truediv", "truediv")

    def _as_operand(self) -> SparseTensor:
        return self

    def _parts(self) -> list[Tensor]:
        return [self.indices, self.values, self.dense_shape]

    def _assemble(self, values: list[Any]) -> SparseTensorValue:
        return SparseTensorValue(*values)

    def _split(self, value: Any) -> list[Any]:
        indices, values, dense_shape = value
        return [indices, values, dense_shape]

    def __repr__(self) -> str:
        return "SparseTensor(indices={}, values={}, dense_shape={})".format(*self._parts())


SparseLike: TypeAlias = SparseTensor | SparseTensorValue


def as_sparse(value: SparseLike) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def convert_to_tensor_or_sparse_tensor(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    if isinstance(value, SparseTensorValue):
        value = SparseTensor.from_value(value)
    if not isinstance(value, SparseTensor):
        return convert_to_tensor(value, dtype, name)
    convert_to_tensor(value.values, dtype)
    return value
