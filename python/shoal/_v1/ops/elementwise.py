"""Arithmetic, comparisons and logic, element by element and with broadcasting."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, Protocol

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor, symbolic_dtype
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor

# The names that both tf and tf.math have.
__all__ = [
    "abs", "accumulate_n", "add", "add_n", "ceil", "cos", "divide", "equal", "erf", "exp", "expm1",
    "floor", "floordiv", "floormod", "greater", "greater_equal", "is_finite", "is_inf", "is_nan",
    "less", "less_equal", "log", "log1p", "log_sigmoid", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "mod", "multiply", "negative", "not_equal", "pow",
    "reciprocal", "rint", "round", "rsqrt", "scalar_mul", "sigmoid", "sign", "sin", "sqrt",
    "square", "squared_difference", "subtract", "tanh", "truediv",
]  # fmt: skip


class _Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def _unary(op: str, keeps_zeros: bool = False) -> _Unary:
    """An op that `keeps_zeros` takes a SparseTensor too."""

    def function(x: TensorLike, name: str | None = None) -> Any:
        if keeps_zeros and isinstance(x, SparseTensor):
            return x.with_values(function(x.values, name))
        return apply(op, x, name=name)

    return function


def _binary(op: str) -> _Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return apply(op, x, y, name=name)

    return function


abs = _unary("Abs", keeps_zeros=True)
negative = _unary("Neg", keeps_zeros=True)
sign = _unary("Sign", keeps_zeros=True)
square = _unary("Square", keeps_zeros=True)
sqrt = _unary("Sqrt", keeps_zeros=True)
tanh = _unary("Tanh", keeps_zeros=True)
erf = _unary("Erf", keeps_zeros=True)
ceil = _unary("Ceil")
cos = _unary("Cos")
exp = _unary("Exp")
expm1 = _unary("Expm1")
floor = _unary("Floor")
is_finite = _unary("IsFinite")
is_inf = _unary("IsInf")
is_nan = _unary("IsNan")
log = _unary("Log")
log1p = _unary("Log1p")
logical_not = _unary("LogicalNot")
reciprocal = _unary("Reciprocal")
rint = _unary("Rint")
rsqrt = _unary("Rsqrt")
sigmoid = _unary("Sigmoid")
sin = _unary("Sin")

add = _binary("Add")
subtract = _binary("Sub")
multiply = _binary("Mul")
realdiv = _binary("RealDiv")
floor_div = _binary("FloorDiv")
truncatediv = _binary("TruncateDiv")
mod = floormod = _binary("FloorMod")
truncatemod = _binary("TruncateMod")
pow = _binary("Pow")
maximum = _binary("Maximum")
minimum = _binary("Minimum")
squared_difference = _binary("SquaredDifference")
equal = _binary("Equal")
not_equal = _binary("NotEqual")
less = _binary("Less")
less_equal = _binary("LessEqual")
greater = _binary("Greater")
greater_equal = _binary("GreaterEqual")
logical_and = _binary("LogicalAnd")
logical_or = _binary("LogicalOr")


def round(x: TensorLike, name: str | None = None) -> Tensor:
    """To the nearest integer; halves go to the even one."""
    x = convert(x, name="x")
    return x if x.dtype.is_integer else apply("Round", x, name=name)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Softplus", features, name=name)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Softsign", features, name=name)


def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return negative(softplus(-convert(x, name="x")), name=scope)


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name=name)


def _pair(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    first = convert(x, symbolic_dtype([x, y]), "x")
    second = convert(y, first.dtype.base_dtype, "y")
    if first.dtype.base_dtype is not second.dtype.base_dtype:
        raise TypeError(
            f"x and y must have the same dtype, not {first.dtype!r} and {second.dtype!r}"
        )
    return first, second


def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 3's `/`: integers are first cast to a float type that holds them."""
    with name_scope(name, "truediv", [x, y]) as scope:
        x, y = _pair(x, y)
        if x.dtype.is_integer:
            wide = dtypes.float64 if x.dtype.size >= 4 else dtypes.float32
            x, y = cast(x, wide), cast(y, wide)
        return realdiv(x, y, name=scope)


divide = truediv


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's `/`: the quotient of integers is rounded down."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = _pair(x, y)
        return (floor_div if x.dtype.is_integer else realdiv)(x, y, name=scope)


def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return floor_div(x, y, name=name or "floordiv")


def div_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Zero wherever `y` is."""
    return apply("DivNoNan", x, y, name=name or "div_no_nan")


def scalar_mul(scalar: TensorLike, x: Any, name: str | None = None) -> Any:
    """`x` may be an IndexedSlices."""
    factor = convert_to_tensor(scalar, dtypes.as_base_dtype(x.dtype), "scalar")
    factor.shape.assert_has_rank(0)
    if hasattr(x, "indices"):
        return type(x)(multiply(factor, x.values, name), x.indices, x.dense_shape)
    return multiply(factor, x, name)


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise ValueError("inputs must be a list of at least one tensor")
    terms = [convert(term, symbolic_dtype(inputs)) for term in inputs]
    if len(terms) > 1:
        return apply("AddN", terms, name=name)
    return apply("Identity", terms[0], name=name) if name else terms[0]


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    total = add_n(inputs, name)
    total.set_shape(shape)
    if tensor_dtype is not None and total.dtype.base_dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype!r}, but the inputs are {total.dtype!r}")
    return total


def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Any:
    """`x` itself if it has that type. A SparseTensor or an IndexedSlices stays one."""
    wanted = dtypes.as_base_dtype(dtype)
    if isinstance(x, Tensor) and x.dtype.base_dtype is wanted:
        return x
    if isinstance(x, SparseTensor):
        return x.with_values(cast(x.values, wanted, name))
    if hasattr(x, "dense_shape"):
        values = cast(x.values, wanted, name)
        return type(x)(values=values, indices=x.indices, dense_shape=x.dense_shape)
    with name_scope(name, "Cast", [x]) as scope:
        x = convert(x, name="x")
        return x if x.dtype.base_dtype is wanted else apply("Cast", x, DstT=wanted, name=scope)


def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Any:
    """Like cast, but a value out of range becomes the nearest one in range."""
    wanted = dtypes.as_base_dtype(dtype)
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert(value, name="value")
        own = value.dtype.base_dtype
        plain = float if own.is_floating else int
        if float(own.min) < float(wanted.min):
            value = maximum(value, plain(wanted.min))
        if float(own.max) > float(wanted.max):
            value = minimum(value, plain(_largest_within(own, wanted)))
        return cast(value, wanted, scope)


def _largest_within(own: dtypes.DType, wanted: dtypes.DType) -> Any:
    """A float type may round an integer type's maximum up, and so out of range."""
    if not (own.is_floating and wanted.is_integer):
        return wanted.max
    step = builtins.max(1, (int(wanted.max) + 1) >> _SIGNIFICAND_BITS[own])
    return int(wanted.max) + 1 - step


_SIGNIFICAND_BITS = {dtypes.bfloat16: 8, dtypes.float16: 11, dtypes.float32: 24, dtypes.float64: 53}


def _cast_to(dtype: dtypes.DType, default_name: str) -> Callable[..., Tensor]:
    return lambda x, name=default_name: cast(x, dtype, name)


to_float = _cast_to(dtypes.float32, "ToFloat")
to_double = _cast_to(dtypes.float64, "ToDouble")
to_int32 = _cast_to(dtypes.int32, "ToInt32")
to_int64 = _cast_to(dtypes.int64, "ToInt64")
to_bfloat16 = _cast_to(dtypes.bfloat16, "ToBFloat16")
to_complex64 = _cast_to(dtypes.complex64, "ToComplex64")
