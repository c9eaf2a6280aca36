"""Sums, extremes and the like, along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, numerics, sources
from shoal._v1.ops.arguments import either

__all__ = [
    "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def _with_old_names(reduce: Callable[[Any, Any, bool, str | None], Tensor]) -> _Reduction:
    def function(
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        """Reduces along `axis`, which is a number, a list of them, or None for every axis."""
        axes = either(axis=axis, reduction_indices=reduction_indices)
        return reduce(
            input_tensor, axes, bool(either(keepdims=keepdims, keep_dims=keep_dims)), name
        )

    return function


def _reduction(op: str) -> _Reduction:
    def reduce(x: TensorLike, axes: Any, keep: bool, name: str | None) -> Tensor:
        if axes is not None:
            return apply(op, x, axes, keep_dims=keep, name=name)
        with name_scope(name, op, [x]) as scope:
            x = convert(x, name="input")
        result = apply(op, x, _core.all_axes(x), keep_dims=keep, name=scope)
        result.set_shape(None if keep else [])
        return result

    return _with_old_names(reduce)


reduce_sum = _reduction("Sum")
reduce_mean = _reduction("Mean")
reduce_prod = _reduction("Prod")
reduce_max = _reduction("Max")
reduce_min = _reduction("Min")
reduce_all = _reduction("All")
reduce_any = _reduction("Any")


@_with_old_names
def reduce_logsumexp(x: TensorLike, axes: Any, keep: bool, name: str | None) -> Tensor:
    with name_scope(name, "ReduceLogSumExp", [x]):
        x = convert(x)
        wide = numerics.widened(x)
        largest = reduce_max(wide, axes, True)
        shift = arrays.stop_gradient(arrays.where_v2(elementwise.is_finite(largest), largest, 0))
        result = elementwise.log(reduce_sum(elementwise.exp(wide - shift), axes, keep))
        result += shift if keep else arrays.reshape(shift, arrays.shape(result))
        return numerics.rounded_like(result, x)


def _wide_variance(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    wide = numerics.widened(x)
    squares = elementwise.squared_difference(wide, reduce_mean(wide, axis, True))
    return reduce_mean(squares, axis, keepdims)


def reduce_variance(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "reduce_variance", [input_tensor]):
        x = convert(input_tensor)
        return numerics.rounded_like(_wide_variance(x, axis, keepdims), x)


def reduce_std(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "reduce_std", [input_tensor]):
        x = convert(input_tensor)
        return numerics.rounded_like(numerics.power(_wide_variance(x, axis, keepdims), 0.5), x)


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Any:
    x = either(input_tensor=input_tensor, input=input)
    with name_scope(name, "count_nonzero", [x]):
        x = convert(x, name="input")
        flags = elementwise.cast(elementwise.not_equal(x, sources.zeros([], x.dtype)), dtypes.int64)
        count = reduce_sum(flags, axis, keepdims, None, reduction_indices, keep_dims)
        return elementwise.cast(count, dtype)


def _position_of(op: str) -> Callable[..., Tensor]:
    def function(
        input: TensorLike,
        axis: Any = None,
        name: str | None = None,
        dimension: Any = None,
        output_type: Any = dtypes.int64,
    ) -> Tensor:
        axis = either(axis=axis, dimension=dimension)
        return apply(op, input, 0 if axis is None else axis, output_type=output_type, name=name)

    return function


argmax = _position_of("ArgMax")
argmin = _position_of("ArgMin")


def arg_max(
    input: TensorLike, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return argmax(input, dimension, name, output_type=output_type)


def arg_min(
    input: TensorLike, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return argmin(input, dimension, name, output_type=output_type)


def _running(op: str) -> Callable[..., Tensor]:
    def function(
        x: TensorLike,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return apply(op, x, axis, exclusive=exclusive, reverse=reverse, name=name)

    return function


cumsum = _running("Cumsum")
cumprod = _running("Cumprod")
