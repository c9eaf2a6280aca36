"""Accumulators, which gather gradients from many workers and drop the stale ones."""

from __future__ import annotations

from typing import Any, NamedTuple

from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many, apply_op
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import elementwise


class ConditionalAccumulatorBase:
    """Holds a sum, a count and a step number, which each take_grad raises by one."""

    def __init__(self, dtype: dtypes.DType, shape: Any, accumulator_ref: Tensor) -> None:
        self.dtype = dtypes.as_dtype(dtype)
        self.accumulator_ref = accumulator_ref
        self.name = accumulator_ref.op.name.rpartition("/")[2]
        self._shape = TensorShape(shape)

    def num_accumulated(self, name: str | None = None) -> Tensor:
        name = name or f"{self.name}_NumAccumulated"
        return apply("AccumulatorNumAccumulated", self.accumulator_ref, name=name)

    def set_global_step(self, new_global_step: TensorLike, name: str | None = None) -> Operation:
        """From then on, gradients whose `local_step` is below this are dropped."""
        step = elementwise.cast(new_global_step, dtypes.int64)
        return apply_op("AccumulatorSetGlobalStep", self.accumulator_ref, step, name=name)


def _handle(
    op: str,
    dtype: dtypes.DType,
    shape: Any,
    shared_name: str | None,
    name: str,
    reduction_type: str,
) -> Tensor:
    return apply(
        op,
        dtype=dtypes.as_dtype(dtype),
        shape=TensorShape(shape),
        shared_name=shared_name,
        name=name,
        reduction_type=reduction_type,
    )


class ConditionalAccumulator(ConditionalAccumulatorBase):
    """For dense gradients. `reduction_type` is "MEAN" or "SUM"."""

    def __init__(
        self,
        dtype: dtypes.DType,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = _handle("ConditionalAccumulator", dtype, shape, shared_name, name, reduction_type)
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self, grad: TensorLike, local_step: TensorLike = 0, name: str | None = None
    ) -> Operation:
        grad = convert_to_tensor(grad, self.dtype)
        grad.shape.assert_is_compatible_with(self._shape)
        step = elementwise.cast(local_step, dtypes.int64)
        return apply_op("AccumulatorApplyGradient", self.accumulator_ref, step, grad, name=name)

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> Tensor:
        """Waits for `num_required` gradients, and takes all that there are by then."""
        taken = apply(
            "AccumulatorTakeGradient",
            self.accumulator_ref,
            num_required,
            dtype=self.dtype,
            name=name,
        )
        taken.set_shape(self._shape)
        return taken


class SparseGradient(NamedTuple):
    indices: Tensor
    values: Tensor
    shape: Tensor


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """For gradients of some rows. A row's mean is over the gradients that held it."""

    def __init__(
        self,
        dtype: dtypes.DType,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        op = "SparseConditionalAccumulator"
        handle = _handle(op, dtype, shape, shared_name, name, reduction_type)
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self,
        grad_indices: TensorLike,
        grad_values: TensorLike,
        grad_shape: TensorLike = None,
        local_step: TensorLike = 0,
        name: str | None = None,
    ) -> Operation:
        return apply_op(
            "SparseAccumulatorApplyGradient",
            self.accumulator_ref,
            elementwise.cast(local_step, dtypes.int64),
            elementwise.cast(grad_indices, dtypes.int64),
            convert_to_tensor(grad_values, self.dtype),
            constant([], dtypes.int64)
            if grad_shape is None
            else elementwise.cast(grad_shape, dtypes.int64),
            has_known_shape=grad_shape is not None,
            name=name,
        )

    def apply_indexed_slices_grad(
        self,
        grad: IndexedSlices,
        local_step: TensorLike = 0,
        name: str | None = None,
    ) -> Operation:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> SparseGradient:
        """Waits for `num_required` gradients, and takes all that there are by then."""
        op, handle = "SparseAccumulatorTakeGradient", self.accumulator_ref
        return SparseGradient(*apply_many(op, handle, num_required, dtype=self.dtype, name=name))

    def take_indexed_slices_grad(
        self, num_required: TensorLike, name: str | None = None
    ) -> IndexedSlices:
        taken = self.take_grad(num_required, name)
        return IndexedSlices(taken.values, taken.indices, taken.shape)
