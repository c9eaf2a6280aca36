"""Assertions on values. One that is seen to fail while the graph is built raises at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, symbolic_dtype
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, reductions

__all__ = [
    "assert_equal", "assert_greater", "assert_greater_equal", "assert_less", "assert_less_equal",
    "assert_negative", "assert_non_negative", "assert_non_positive", "assert_none_equal",
    "assert_positive", "assert_rank", "assert_type",
]  # fmt: skip


def _require(holds: Tensor, text: str, data: Any, summarize: int | None) -> Operation:
    condition = reductions.reduce_all(holds)
    known = _core.constant_value(condition)
    if known is not None and not known:
        raise errors.InvalidArgumentError(None, None, text)
    return checks.Assert(condition, data, summarize)


def _comparison(op: str, symbol: str, default_name: str) -> Callable[..., Operation]:
    def function(
        x: TensorLike,
        y: TensorLike,
        data: Any = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, y, data]):
            x = convert(x, symbolic_dtype([x, y]), "x")
            y = convert(y, x.dtype.base_dtype, "y")
            text = f"{message or ''} Condition x {symbol} y did not hold element-wise:".strip()
            shown = [text, f"x ({x.name}) = ", x, f"y ({y.name}) = ", y] if data is None else data
            return _require(
                apply(op, x, y), f"{text} x is {x.name}, y is {y.name}", shown, summarize
            )

    return function


def _against_zero(compare: Callable[..., Operation], default_name: str) -> Callable[..., Operation]:
    return lambda x, data=None, summarize=None, message=None, name=None: compare(
        x, 0, data, summarize, message, name or default_name
    )


assert_equal = _comparison("Equal", "==", "assert_equal")
assert_none_equal = _comparison("NotEqual", "!=", "assert_none_equal")
assert_less = _comparison("Less", "<", "assert_less")
assert_less_equal = _comparison("LessEqual", "<=", "assert_less_equal")
assert_greater = _comparison("Greater", ">", "assert_greater")
assert_greater_equal = _comparison("GreaterEqual", ">=", "assert_greater_equal")
assert_positive = _against_zero(assert_greater, "assert_positive")
assert_negative = _against_zero(assert_less, "assert_negative")
assert_non_negative = _against_zero(assert_greater_equal, "assert_non_negative")
assert_non_positive = _against_zero(assert_less_equal, "assert_non_positive")


def assert_rank(
    x: TensorLike,
    rank: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "assert_rank", [x, rank, data]):
        x = convert_to_tensor_or_sparse_tensor(x, name="x")
        wanted = convert(rank, name="rank")
        wanted.shape.assert_has_rank(0)
        known = _core.constant_value(wanted)
        label = "" if isinstance(x, SparseTensor) else f" {x.name}"
        text = f"{message or ''} Tensor{label} must have rank {rank if known is None else known}."
        if known is not None and x.shape.rank not in (None, known):
            raise ValueError(f"{text.strip()} Its shape is {x.shape}.")
        shown = [text.strip(), "Its shape is", arrays.shape(x)] if data is None else data
        holds = apply("Equal", arrays.rank(x), arrays.ensure_shape(wanted, []))
        return _require(holds, text.strip(), shown, summarize)


def assert_type(
    tensor: TensorLike, tf_type: Any, message: str | None = None, name: str | None = None
) -> Operation:
    with name_scope(name, "assert_type", [tensor]):
        tensor = convert(tensor.values if isinstance(tensor, SparseTensor) else tensor)
        if tensor.dtype.base_dtype != tf_type:
            raise TypeError(f"{message or ''} {tensor.name} must be of type {tf_type!r}".strip())
        return checks.no_op()
