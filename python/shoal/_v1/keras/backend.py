"""Keras's spellings of the usual ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal._v1.flow.gradients import gradients
from shoal._v1.framework import convert, dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, is_tensor
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import state
from shoal._v1.keras.activations import elu, hard_sigmoid, relu, sigmoid, softmax, softplus, tanh
from shoal._v1.keras.products import batch_dot, dot
from shoal._v1.keras.standard import checked_format
from shoal._v1.nn import activations, cross_entropy, normalization
from shoal._v1.ops import arrays, binning, elementwise, random, reductions, slicing, sources
from shoal._v1.ops.arrays import reshape, shape, stack, transpose
from shoal._v1.ops.elementwise import (
    abs,
    cast,
    cos,
    equal,
    exp,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    maximum,
    minimum,
    not_equal,
    round,
    sign,
    sin,
    softsign,
    square,
)
from shoal._v1.ops.reductions import cumprod, cumsum
from shoal._v1.ops.sources import ones_like, zeros_like
from shoal._v1.variables.variable import Variable

__all__ = [
    "abs", "all", "any", "arange", "argmax", "argmin", "backend", "batch_dot", "batch_flatten",
    "bias_add", "binary_crossentropy", "cast", "cast_to_floatx", "clip", "concatenate", "constant",
    "cos", "cumprod", "cumsum", "dot", "dropout", "dtype", "elu", "equal", "eval", "exp",
    "expand_dims", "flatten", "gather", "get_value", "gradients", "greater", "greater_equal",
    "hard_sigmoid", "image_data_format", "in_train_phase", "int_shape", "is_sparse", "l2_normalize",
    "less", "less_equal", "log", "max", "maximum", "mean", "min", "minimum", "name_scope", "ndim",
    "not_equal", "one_hot", "ones", "ones_like", "permute_dimensions", "placeholder", "pow", "prod",
    "random_normal", "random_uniform", "relu", "repeat", "repeat_elements", "reshape", "reverse",
    "round", "set_value", "shape", "sigmoid", "sign", "sin", "softmax", "softplus", "softsign",
    "sqrt", "square", "squeeze", "stack", "std", "stop_gradient", "sum", "switch", "tanh", "tile",
    "transpose", "var", "variable", "zeros", "zeros_like",
]  # fmt: skip


def backend() -> str:
    return "tensorflow"


def image_data_format() -> str:
    return checked_format(None)


# What is known of a tensor.


def int_shape(x: TensorLike) -> tuple[int | None, ...] | None:
    if isinstance(x.shape, tuple):
        return x.shape
    return None if x.shape.rank is None else tuple(x.shape.as_list())


def ndim(x: TensorLike) -> int | None:
    sizes = int_shape(x)
    return None if sizes is None else len(sizes)


def dtype(x: TensorLike) -> str:
    return dtypes.as_base_dtype(x.dtype).name


def is_sparse(tensor: TensorLike) -> bool:
    return isinstance(tensor, SparseTensor)


def get_value(x: TensorLike) -> Any:
    """Its value in Keras's session."""
    return state.get_session().run(x) if is_tensor(x) else x


eval = get_value


def set_value(x: Variable, value: Any) -> None:
    x.load(value, state.get_session())


# Sources. Their type is floatx() by default.


def cast_to_floatx(x: TensorLike) -> Any:
    return cast(x, state.floatx()) if is_tensor(x) else np.asarray(x, state.floatx())


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    return convert.constant(value, dtype or state.floatx(), shape, name)


def placeholder(
    shape: Any = None, ndim: int | None = None, dtype: Any = None, name: str | None = None
) -> Tensor:
    return sources.placeholder(dtype or state.floatx(), shape or (ndim and [None] * ndim), name)


def variable(
    value: TensorLike, dtype: Any = None, name: str | None = None, constraint: Any = None
) -> Variable:
    dtype = dtype or state.floatx()
    return Variable(value, name=name, dtype=dtype, constraint=constraint, use_resource=True)


def _filled(fill: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
        """As in Keras, it is a variable if the shape is known."""
        value = fill(shape, dtype or state.floatx(), name)
        return variable(value, dtype, name) if value.shape.num_elements() else value

    return function


zeros, ones = _filled(sources.zeros), _filled(sources.ones)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Any:
    if stop is None:
        start, stop = 0, maximum(start, 0)
    return cast(sources.range(start, stop, step), dtype)


def random_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return random.random_normal(shape, mean, stddev, dtype or state.floatx(), seed)


def random_uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return random.random_uniform(shape, minval, maxval, dtype or state.floatx(), seed)


# Reductions.


def _reduction(
    reduce: Callable[..., Tensor], prepare: Callable[[Tensor], Tensor] = lambda x: x
) -> Callable[..., Tensor]:
    def function(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
        return reduce(prepare(convert.convert(x)), axis, keepdims)

    return function


def _as_numbers(x: Tensor) -> Any:
    return cast_to_floatx(x) if x.dtype.is_bool else x


def _as_flags(x: Tensor) -> Any:
    return cast(x, dtypes.bool)


sum, prod = _reduction(reductions.reduce_sum), _reduction(reductions.reduce_prod)
max, min = _reduction(reductions.reduce_max), _reduction(reductions.reduce_min)
mean = _reduction(reductions.reduce_mean, _as_numbers)
var = _reduction(reductions.reduce_variance, _as_numbers)
std = _reduction(reductions.reduce_std, _as_numbers)
all = _reduction(reductions.reduce_all, _as_flags)
any = _reduction(reductions.reduce_any, _as_flags)


def argmax(x: TensorLike, axis: int = -1) -> Tensor:
    return reductions.argmax(x, axis)


def argmin(x: TensorLike, axis: int = -1) -> Tensor:
    return reductions.argmin(x, axis)


# Element by element.


def sqrt(x: TensorLike) -> Tensor:
    """That of a negative number is 0."""
    return elementwise.sqrt(maximum(x, 0))


def pow(x: TensorLike, a: TensorLike) -> Tensor:
    return elementwise.pow(x, a)


def clip(x: TensorLike, min_value: TensorLike, max_value: TensorLike) -> TensorLike:
    x = x if max_value is None else minimum(x, max_value)
    return x if min_value is None else maximum(x, min_value)


def l2_normalize(x: TensorLike, axis: Any = None) -> Tensor:
    return normalization.l2_normalize(x, axis)


def bias_add(x: TensorLike, bias: TensorLike, data_format: str | None = None) -> Tensor:
    """`bias` has an element for each channel, or the shape of an example with its channels last."""
    if checked_format(data_format) == "channels_last":
        return elementwise.add(x, bias)
    if ndim(bias) != 1:
        raise NotImplementedError("with channels first, Shoal adds only a bias for each channel")
    return activations.bias_add(x, bias, "NCHW")


def dropout(x: TensorLike, level: TensorLike, noise_shape: Any = None, seed: Any = None) -> Tensor:
    return activations.dropout(x, noise_shape=noise_shape, seed=seed, rate=level)


def binary_crossentropy(target: TensorLike, output: TensorLike, from_logits: bool = False) -> Any:
    """Of a sigmoid's output, it is computed from the logits, which is more exact."""
    output, tiny = convert.convert(output), state.epsilon()
    if from_logits or output.op.type == "Sigmoid":
        logits = output if from_logits else output.op.inputs[0]
        return cross_entropy.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    output = clip(output, tiny, 1 - tiny)
    return -(target * log(output + tiny) + (1 - target) * log(1 - output + tiny))


def stop_gradient(variables: Any) -> Any:
    if isinstance(variables, (list, tuple)):
        return [arrays.stop_gradient(x) for x in variables]
    return arrays.stop_gradient(variables)


def _as_branch(expression: Any) -> Callable[[], Any]:
    return expression if callable(expression) else lambda: expression


def switch(condition: TensorLike, then_expression: Any, else_expression: Any) -> Any:
    """Either may be a function. A condition with axes chooses along the first axes."""
    then, otherwise = _as_branch(then_expression), _as_branch(else_expression)
    if not is_tensor(condition) or not ndim(condition):
        return state.by_mode(condition, then, otherwise)
    chosen, condition = convert.convert(then()), _as_flags(condition)
    for _ in range(len(chosen.shape) - len(condition.shape)):
        condition = expand_dims(condition)
    return arrays.where_v2(condition, chosen, otherwise())


def in_train_phase(x: Any, alt: Any, training: TensorLike = None) -> Any:
    return switch(state.learning_phase() if training is None else training, x, alt)


# Moving elements about.


def expand_dims(x: TensorLike, axis: int = -1) -> Tensor:
    return arrays.expand_dims(x, axis)


def squeeze(x: TensorLike, axis: int) -> Tensor:
    return arrays.squeeze(x, [axis])


def flatten(x: TensorLike) -> Tensor:
    return reshape(x, [-1])


def batch_flatten(x: TensorLike) -> Tensor:
    return reshape(x, [-1, prod(shape(x)[1:])])


def concatenate(tensors: Sequence[TensorLike], axis: int = -1) -> Tensor:
    return arrays.concat(list(tensors), axis)


def permute_dimensions(x: TensorLike, pattern: Sequence[int]) -> Tensor:
    return transpose(x, pattern)


def reverse(x: TensorLike, axes: Any) -> Tensor:
    return arrays.reverse(x, [axes] if isinstance(axes, int) else axes)


def tile(x: TensorLike, n: Any) -> Tensor:
    return arrays.tile(x, [n] if isinstance(n, int) else n)


def repeat(x: TensorLike, n: Any) -> Tensor:
    """Makes [batch, n, features] of [batch, features]."""
    return tile(expand_dims(x, 1), [1, n, 1])


def repeat_elements(x: TensorLike, rep: Any, axis: int) -> Tensor:
    x = convert.convert(x)
    if x.shape[axis].value != 1:
        return binning.repeat(x, rep, axis)
    # The usual case, which needs no indices.
    rank = len(x.shape)
    return tile(x, [rep if i == axis % rank else 1 for i in range(rank)])


def gather(reference: TensorLike, indices: TensorLike) -> Tensor:
    return slicing.gather(reference, indices)


def one_hot(indices: TensorLike, num_classes: Any) -> Tensor:
    return arrays.one_hot(indices, num_classes)
