"""Some rows of a larger tensor, which is how the gradient of a lookup stays sparse."""

from __future__ import annotations

from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor

# A gradient as the builder takes and gives it: values, indices and dense shape.
GradientParts = tuple[Tensor | None, Tensor | None, Tensor | None]


class IndexedSlicesValue(NamedTuple):
    """The value of an IndexedSlices, for feeding and fetching."""

    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices:
    """A tensor of `dense_shape` that is zero, but that `values[i]` adds to its row `indices[i]`."""

    def __init__(
        self, values: TensorLike, indices: TensorLike, dense_shape: TensorLike = None
    ) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def op(self) -> Operation:
        op: Operation = self.values.op
        return op

    @property
    def name(self) -> str:
        return str(self.values.name)

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def dtype(self) -> DType:
        dtype: DType = self.values.dtype
        return dtype

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def shape(self) -> TensorShape:
        if self.dense_shape is None:
            return TensorShape(None)
        return _core.constant_value_as_shape(convert_to_tensor(self.dense_shape))

    def _parts(self) -> list[Tensor]:
        parts = (self.values, self.indices, self.dense_shape)
        return [convert_to_tensor(part) for part in parts if part is not None]

    def _assemble(self, values: list[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(*[*values, None][:3])

    def _split(self, value: Any) -> list[Any]:
        return list(value)[: 2 if self.dense_shape is None else 3]

    def _to_tensor(self, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
        with name_scope(name or "dense", values=[self.values]):
            return _core.dense_gradient(as_gradient_parts(self))

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"


def sparse_mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """The slices whose indices are not among `mask_indices`."""
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = apply_many("ListDiff", a.indices, mask_indices)
        return IndexedSlices(
            apply("GatherV2", a.values, kept, 0, name=scope), indices, a.dense_shape
        )


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    if not isinstance(value, IndexedSlices):
        return convert_to_tensor(value, dtype, name)
    convert_to_tensor(value.values, dtype)
    return value


def as_gradient_parts(gradient: Tensor | IndexedSlices | None) -> GradientParts:
    if not isinstance(gradient, IndexedSlices):
        return gradient, None, None
    values, indices, *dense_shape = gradient._parts()
    return values, indices, dense_shape[0] if dense_shape else None


def from_gradient_parts(parts: GradientParts) -> Tensor | IndexedSlices | None:
    return parts[0] if parts[1] is None else IndexedSlices(*parts)
