"""The operations of a computation. Each joins the builder of its operands."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy.typing as npt

from shoal._remote.builder import Computation, Core, Operand, OperandLike, unwrap
from shoal._remote.types import element_type, expect, integers

Ints = int | Iterable[int]
F = TypeVar("F", bound=Callable[..., Operand])


class _Reduction(Protocol):
    def __call__(self, x: Operand, axes: Ints | None = None) -> Operand: ...


def _named(function: F, name: str, doc: str) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _only(x: Operand) -> Core:
    return expect(x, Operand)._core


def _axes(axes: Ints | None) -> list[int] | None:
    return None if axes is None else integers(axes)


def _unary(name: str, doc: str) -> Callable[[Operand], Operand]:
    def operation(x: Operand) -> Operand:
        return Operand(getattr(Core, name)(_only(x)))

    return _named(operation, name, doc)


def _binary(name: str, doc: str) -> Callable[[OperandLike, OperandLike], Operand]:
    def operation(x: OperandLike, y: OperandLike) -> Operand:
        return Operand(getattr(Core, name)(*unwrap(x, y)))

    return _named(operation, name, doc)


def _reduction(name: str, doc: str) -> _Reduction:
    def operation(x: Operand, axes: Ints | None = None) -> Operand:
        return Operand(getattr(Core, name)(_only(x), _axes(axes)))

    return _named(operation, name, doc)


neg = _unary("neg", "-x.")
abs = _unary("abs", "The magnitude of each element.")
sign = _unary("sign", "-1, 0 or 1; NaN stays NaN.")
sqrt = _unary("sqrt", "The square root of each element.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
exp = _unary("exp", "e to the power of each element.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
log = _unary("log", "The natural logarithm of each element.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
sin = _unary("sin", "The sine of each element, in radians.")
cos = _unary("cos", "The cosine of each element, in radians.")
tanh = _unary("tanh", "The hyperbolic tangent of each element.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
erf = _unary("erf", "The error function of each element.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
round = _unary("round", "Rounds to the nearest integer, ties to even.")
is_finite = _unary("is_finite", "Whether each element is neither infinite nor NaN.")
not_ = _unary("not_", "Logical for bools, and bit by bit for integers.")

add = _binary("add", "x + y.")
sub = _binary("sub", "x - y.")
mul = _binary("mul", "x * y.")
div = _binary("div", "x / y. Integers round towards 0, and their division by 0 fails.")
rem = _binary("rem", "What `div` of integers leaves over, with the sign of x.")
pow = _binary("pow", "x to the power y. A negative integer exponent fails.")
maximum = _binary("maximum", "The greater, or NaN if either is.")
minimum = _binary("minimum", "The lesser, or NaN if either is.")
equal = _binary("equal", "x == y.")
not_equal = _binary("not_equal", "x != y.")
less = _binary("less", "x < y.")
less_equal = _binary("less_equal", "x <= y.")
greater = _binary("greater", "x > y.")
greater_equal = _binary("greater_equal", "x >= y.")
and_ = _binary("and_", "Logical for bools, and bit by bit for integers.")
or_ = _binary("or_", "Logical for bools, and bit by bit for integers.")
xor = _binary("xor", "Logical for bools, and bit by bit for integers.")
dot = _binary("dot", "The product of vectors or matrices.")

reduce_sum = _reduction("reduce_sum", "The sum along `axes`, or of all.")
reduce_prod = _reduction("reduce_prod", "The product along `axes`, or of all.")
reduce_max = _reduction("reduce_max", "The greatest along `axes`, or of all.")
reduce_min = _reduction("reduce_min", "The least along `axes`, or of all.")
reduce_all = _reduction("reduce_all", "Whether all are true, along `axes` if given.")
reduce_any = _reduction("reduce_any", "Whether any is true, along `axes` if given.")


def select(condition: OperandLike, if_true: OperandLike, if_false: OperandLike) -> Operand:
    """`if_true` where `condition` holds, and `if_false` elsewhere."""
    return Operand(Core.select(*unwrap(condition, if_true, if_false)))


def clamp(x: OperandLike, low: OperandLike, high: OperandLike) -> Operand:
    """minimum(maximum(x, low), high)."""
    return Operand(Core.clamp(*unwrap(x, low, high)))


def convert(x: Operand, dtype: npt.DTypeLike) -> Operand:
    """Integers wrap around. A float rounds towards 0, to an integer that fits; NaN gives 0."""
    return Operand(_only(x).convert(element_type(dtype)))


def map(function: Computation, *arrays: OperandLike) -> Operand:
    """Applies `function`, made of elementwise operations on scalars, to arrays of one shape."""
    return Operand(Core.map(expect(function, Computation)._core, unwrap(*arrays)))


def broadcast(x: Operand, shape: Ints) -> Operand:
    """As `np.broadcast_to`."""
    return Operand(_only(x).broadcast(integers(shape)))


def reshape(x: Operand, shape: Ints) -> Operand:
    """The same elements, in row-major order, under another shape."""
    return Operand(_only(x).reshape(integers(shape)))


def transpose(x: Operand, permutation: Ints) -> Operand:
    """Axis i of the result is axis `permutation[i]` of `x`."""
    return Operand(_only(x).transpose(integers(permutation)))


def reverse(x: Operand, axes: Ints) -> Operand:
    """As `np.flip`."""
    return Operand(_only(x).reverse(integers(axes)))


def slice(x: Operand, starts: Ints, limits: Ints, strides: Ints = ()) -> Operand:
    """x[start:limit:stride] along each axis, which must lie inside `x`."""
    return Operand(_only(x).slice(integers(starts), integers(limits), integers(strides)))


def dynamic_slice(x: Operand, starts: Iterable[OperandLike], shape: Ints) -> Operand:
    """The block at `starts`, an integer scalar for each axis, moved inside `x` if it sticks out."""
    array, *corner = unwrap(x, *starts)
    return Operand(array.dynamic_slice(corner, integers(shape)))


def dynamic_update_slice(
    x: OperandLike, block: OperandLike, starts: Iterable[OperandLike]
) -> Operand:
    """`x`, with `block` in the place that `dynamic_slice` would read."""
    array, update, *corner = unwrap(x, block, *starts)
    return Operand(array.dynamic_update_slice(update, corner))


def concatenate(arrays: Iterable[OperandLike], axis: int = 0) -> Operand:
    """Joins arrays that differ at most in the size of `axis`."""
    return Operand(Core.concatenate(unwrap(*arrays), axis))


def dot_general(
    x: OperandLike, y: OperandLike, summed: tuple[Ints, Ints], batch: tuple[Ints, Ints] = ((), ())
) -> Operand:
    """Sums products over pairs of axes; `summed` and `batch` each hold those of `x` and of `y`.

    The result has the batch axes, then the other axes of `x`, then those of `y`.
    """
    (x_summed, y_summed), (x_batch, y_batch) = summed, batch
    left, right = unwrap(x, y)
    axes = (integers(each) for each in (x_summed, y_summed, x_batch, y_batch))
    return Operand(left.dot_general(right, *axes))


def reduce(
    x: Operand, initial: OperandLike, combine: Computation, axes: Ints | None = None
) -> Operand:
    """Folds the scalar `initial`, once, and then the elements along `axes`, in order.

    `combine` is an associative function of two scalars, made of elementwise operations.
    """
    array, first = unwrap(x, initial)
    return Operand(array.reduce(first, expect(combine, Computation)._core, _axes(axes)))


def conditional(
    predicate: OperandLike,
    if_true: Computation,
    true_argument: OperandLike,
    if_false: Computation,
    false_argument: OperandLike,
) -> Operand:
    """if_true(true_argument) or if_false(false_argument), by a bool scalar. Only that one runs."""
    choice, for_true, for_false = unwrap(predicate, true_argument, false_argument)
    yes, no = expect(if_true, Computation)._core, expect(if_false, Computation)._core
    return Operand(choice.conditional(yes, for_true, no, for_false))


def while_loop(condition: Computation, body: Computation, initial: Operand) -> Operand:
    """Replaces the state by body(state) while condition(state) holds, and gives the last."""
    test, step = expect(condition, Computation)._core, expect(body, Computation)._core
    return Operand(Core.while_loop(test, step, _only(initial)))
