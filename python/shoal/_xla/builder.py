"""XLA's names, orders of arguments and rules for the operations of a computation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from shoal import remote
from shoal._remote.types import expect
from shoal._xla.backend import Backend, Computation
from shoal._xla.shapes import PrimitiveType, Shape, numpy_type
from shoal.remote import Operand

Ints = Sequence[int]


def _sizes(operand: Operand) -> tuple[int, ...]:
    return expect(operand, Operand).type.shape


def _spread(operand: Operand, dimensions: Ints, rank: int) -> Operand:
    """`operand` at that rank: its axes become `dimensions`, and the others have size 1."""
    places, sizes = list(dimensions), _sizes(operand)
    if len(places) != len(sizes) or len(set(places) & set(range(rank))) != len(sizes):
        raise ValueError(
            f"broadcast_dimensions {places} must give each axis of {operand.type} "
            f"its own axis among {rank}"
        )
    size_at = dict(zip(places, sizes, strict=True))
    in_order = remote.transpose(operand, sorted(range(len(places)), key=places.__getitem__))
    return remote.reshape(in_order, [size_at.get(axis, 1) for axis in range(rank)])


def _align(lhs: Operand, rhs: Operand, dimensions: Ints) -> tuple[Operand, Operand]:
    """XLA adds axes to an operand only if it is a scalar, or if it is told where."""
    left, right = len(_sizes(lhs)), len(_sizes(rhs))
    if len(dimensions) == 0:
        if left != right and min(left, right) != 0:
            raise ValueError(f"{lhs.type} and {rhs.type} differ in rank; give broadcast_dimensions")
        return lhs, rhs
    if left < right:
        return _spread(lhs, dimensions, right), rhs
    return lhs, _spread(rhs, dimensions, left)


def _unary(function: Callable[[Operand], Operand]) -> Callable[..., Operand]:
    def method(self: ComputationBuilder, operand: Operand) -> Operand:
        return function(operand)

    return method


def _binary(function: Callable[[Operand, Operand], Operand]) -> Callable[..., Operand]:
    def method(
        self: ComputationBuilder, lhs: Operand, rhs: Operand, broadcast_dimensions: Ints = ()
    ) -> Operand:
        return function(*_align(lhs, rhs, broadcast_dimensions))

    return method


def _scalar_constant(dtype: npt.DTypeLike) -> Callable[..., Operand]:
    def method(self: ComputationBuilder, value: Any) -> Operand:
        return self.Constant(np.array(value, dtype))

    return method


def _round_half_away(x: Operand) -> Operand:
    nearest = remote.round(x)
    return remote.select(remote.equal(abs(x - nearest), 0.5), x + 0.5 * remote.sign(x), nearest)


def _scalars(starts: Operand | Iterable[Operand]) -> list[Operand]:
    """The older spelling has all starts in one vector."""
    if not isinstance(starts, Operand):
        return list(starts)
    count = math.prod(_sizes(starts))
    return [remote.reshape(remote.slice(starts, i, i + 1), ()) for i in range(count)]


class ComputationBuilder:
    def __init__(self, name: str) -> None:
        self._builder = remote.Builder(name)

    def Build(self, root: Operand | None = None, backend: Backend | None = None) -> Computation:
        return Computation(self._builder.build(root), backend)

    def GetShape(self, operand: Operand) -> Shape:
        return Shape(operand.type)

    def ParameterWithShape(
        self, shape: Shape, name: str | None = None, parameter_num: int | None = None
    ) -> Operand:
        return self._builder.parameter(shape._type, parameter_num)

    def ParameterFromNumpy(
        self, value: Any, name: str | None = None, parameter_num: int | None = None
    ) -> Operand:
        return self.ParameterWithShape(Shape.from_pyval(value), name, parameter_num)

    def Constant(self, value: Any) -> Operand:
        return self._builder.constant(value)

    ConstantF32Scalar = _scalar_constant(np.float32)
    ConstantF64Scalar = _scalar_constant(np.float64)
    ConstantS32Scalar = _scalar_constant(np.int32)
    ConstantS64Scalar = _scalar_constant(np.int64)
    ConstantPredScalar = _scalar_constant(np.bool_)

    def Iota(self, dtype: PrimitiveType | npt.DTypeLike, size: int) -> Operand:
        return self._builder.iota(numpy_type(dtype), size)

    Neg = _unary(remote.neg)
    Abs = _unary(remote.abs)
    Sign = _unary(remote.sign)
    Not = _unary(remote.not_)
    Sqrt = _unary(remote.sqrt)
    Rsqrt = _unary(remote.rsqrt)
    Square = _unary(lambda x: x * x)
    Reciprocal = _unary(lambda x: remote.div(1, x))
    Exp = _unary(remote.exp)
    Expm1 = _unary(remote.expm1)
    Log = _unary(remote.log)
    Log1p = _unary(remote.log1p)
    Sin = _unary(remote.sin)
    Cos = _unary(remote.cos)
    Tanh = _unary(remote.tanh)
    Erf = _unary(remote.erf)
    Floor = _unary(remote.floor)
    Ceil = _unary(remote.ceil)
    Round = _unary(_round_half_away)
    IsFinite = _unary(remote.is_finite)

    Add = _binary(remote.add)
    Sub = _binary(remote.sub)
    Mul = _binary(remote.mul)
    Div = _binary(remote.div)
    Rem = _binary(remote.rem)
    Pow = _binary(remote.pow)
    Max = _binary(remote.maximum)
    Min = _binary(remote.minimum)
    Eq = _binary(remote.equal)
    Ne = _binary(remote.not_equal)
    Lt = _binary(remote.less)
    Le = _binary(remote.less_equal)
    Gt = _binary(remote.greater)
    Ge = _binary(remote.greater_equal)
    And = _binary(remote.and_)
    Or = _binary(remote.or_)
    Xor = _binary(remote.xor)

    def Select(self, pred: Operand, on_true: Operand, on_false: Operand) -> Operand:
        return remote.select(pred, on_true, on_false)

    def Clamp(self, min: Operand, operand: Operand, max: Operand) -> Operand:
        return remote.clamp(operand, min, max)

    def ConvertElementType(
        self, operand: Operand, new_element_type: PrimitiveType | npt.DTypeLike
    ) -> Operand:
        return remote.convert(operand, numpy_type(new_element_type))

    def Broadcast(self, operand: Operand, sizes: Ints) -> Operand:
        """Adds axes of these sizes in front."""
        return remote.broadcast(operand, [*sizes, *_sizes(operand)])

    def BroadcastInDim(self, operand: Operand, shape: Ints, broadcast_dimensions: Ints) -> Operand:
        return remote.broadcast(_spread(operand, broadcast_dimensions, len(shape)), shape)

    def Reshape(self, operand: Operand, dimensions: Ints | None, new_sizes: Ints) -> Operand:
        """Transposes by `dimensions` first, unless that is None."""
        ordered = operand if dimensions is None else remote.transpose(operand, dimensions)
        return remote.reshape(ordered, new_sizes)

    def Collapse(self, operand: Operand, dimensions: Ints) -> Operand:
        """Makes neighbouring axes into one."""
        sizes = _sizes(operand)
        first = dimensions[0] if len(dimensions) else 0
        end = first + len(dimensions)
        if list(dimensions) != list(range(len(sizes))[first:end]):
            raise ValueError(f"{list(dimensions)} are not neighbouring axes of {operand.type}")
        joined = [math.prod(sizes[first:end])] if end > first else []
        return remote.reshape(operand, [*sizes[:first], *joined, *sizes[end:]])

    def Transpose(self, operand: Operand, permutation: Ints) -> Operand:
        return remote.transpose(operand, permutation)

    def Trans(self, operand: Operand) -> Operand:
        return remote.transpose(operand, [1, 0])

    def Rev(self, operand: Operand, dimensions: Ints) -> Operand:
        return remote.reverse(operand, dimensions)

    def Slice(
        self,
        operand: Operand,
        start_indices: Ints,
        limit_indices: Ints,
        strides: Ints | None = None,
    ) -> Operand:
        return remote.slice(
            operand, start_indices, limit_indices, () if strides is None else strides
        )

    def SliceInDim(
        self, operand: Operand, start_index: int, limit_index: int, stride: int, dimno: int
    ) -> Operand:
        ranges = [(0, size, 1) for size in _sizes(operand)]
        if not 0 <= dimno < len(ranges):
            raise ValueError(f"{operand.type} has no axis {dimno}")
        ranges[dimno] = (start_index, limit_index, stride)
        return remote.slice(operand, *zip(*ranges, strict=True))

    def DynamicSlice(
        self, operand: Operand, start_indices: Operand | Iterable[Operand], slice_sizes: Ints
    ) -> Operand:
        return remote.dynamic_slice(operand, _scalars(start_indices), slice_sizes)

    def DynamicUpdateSlice(
        self, operand: Operand, update: Operand, start_indices: Operand | Iterable[Operand]
    ) -> Operand:
        return remote.dynamic_update_slice(operand, update, _scalars(start_indices))

    def Concatenate(self, operands: Iterable[Operand], dimension: int) -> Operand:
        return remote.concatenate(operands, dimension)

    def Dot(self, lhs: Operand, rhs: Operand) -> Operand:
        return remote.dot(lhs, rhs)

    def DotGeneral(
        self,
        lhs: Operand,
        rhs: Operand,
        dimension_numbers: tuple[tuple[Ints, Ints], tuple[Ints, Ints]],
    ) -> Operand:
        """`dimension_numbers` holds the pair of summed axes, and the pair of batch axes."""
        return remote.dot_general(lhs, rhs, *dimension_numbers)

    def Reduce(
        self,
        operand: Operand,
        init_value: Operand,
        computation_to_apply: Computation,
        dimensions: Ints,
    ) -> Operand:
        return remote.reduce(operand, init_value, computation_to_apply._built, dimensions)

    def Map(
        self, operands: Sequence[Operand], computation_to_apply: Computation, dimensions: Ints
    ) -> Operand:
        mapped = remote.map(computation_to_apply._built, *operands)
        if list(dimensions) != list(range(len(_sizes(mapped)))):
            raise ValueError(f"dimensions must list every axis of {mapped.type}, in order")
        return mapped

    def Tuple(self, *elems: Operand) -> Operand:
        return self._builder.make_tuple(elems)

    def GetTupleElement(self, tup: Operand, index: int) -> Operand:
        return tup[index]

    def Call(self, computation_to_apply: Computation, operands: Iterable[Operand]) -> Operand:
        return self._builder.call(computation_to_apply._built, *operands)

    def Conditional(
        self,
        pred: Operand,
        true_operand: Operand,
        true_computation: Computation,
        false_operand: Operand,
        false_computation: Computation,
    ) -> Operand:
        return remote.conditional(
            pred, true_computation._built, true_operand, false_computation._built, false_operand
        )

    def While(self, cond: Computation, body: Computation, init: Operand) -> Operand:
        return remote.while_loop(cond._built, body._built, init)
