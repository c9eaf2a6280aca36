"""What is known of a value while the graph is built."""

from __future__ import annotations

from typing import Any, Self

from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.sparse import SparseTensor, SparseTensorValue
from shoal._v1.framework.tensor import Tensor


class TypeSpec:
    """Two specs are equal if their classes and their fields are."""

    value_type: Any
    shape: TensorShape
    dtype: dtypes.DType

    def _key(self) -> tuple[Any, ...]:
        return self.shape._sizes, self.dtype

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((type(self), self.shape._sizes, self.dtype))


class _ArraySpec(TypeSpec):
    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_base_dtype(dtype)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = spec_or_value
        return (
            isinstance(other, (type(self), self.value_type))
            and self.dtype is other.dtype.base_dtype
            and self.shape.is_compatible_with(other.shape)
        )

    def most_specific_compatible_type(self, other: Self) -> Self:
        if type(other) is not type(self) or other.dtype is not self.dtype:
            raise ValueError(f"{self!r} and {other!r} have no type in common")
        return type(self)(self.shape.most_specific_compatible_shape(other.shape), self.dtype)


class TensorSpec(_ArraySpec):
    """The shape and the type of a dense tensor."""

    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype)
        self.name = name

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> Self:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"expected a Tensor, not {tensor!r}")
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    def _key(self) -> tuple[Any, ...]:
        return *super()._key(), self.name

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class SparseTensorSpec(_ArraySpec):
    """The dense shape and the type of a sparse tensor."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(shape, dtype)

    @classmethod
    def from_value(cls, value: SparseTensor | SparseTensorValue) -> Self:
        if isinstance(value, SparseTensorValue):
            return cls(value.dense_shape, value.values.dtype)
        return cls(value.shape, value.dtype)

    def __repr__(self) -> str:
        return f"SparseTensorSpec({self.shape!r}, {self.dtype!r})"


class DatasetSpec(TypeSpec):
    """A dataset that is itself a component of an element."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec = element_spec
        self.shape = as_shape(dataset_shape)
        self.dtype = dtypes.variant

    @property
    def value_type(self) -> Any:
        from shoal._v1.data.dataset import Dataset

        return Dataset

    def _key(self) -> tuple[Any, ...]:
        return self.shape._sizes, self.element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, {self.shape!r})"


class NoneTensorSpec(TypeSpec):
    """A None among the components of an element. No tensor stands for it."""

    value_type = type(None)
    shape = TensorShape(None)
    dtype = dtypes.variant

    def __repr__(self) -> str:
        return "NoneTensorSpec()"
