"""Activations, and the other functions that go between layers."""

from __future__ import annotations

from typing import NamedTuple

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.spellings import either
from shoal._v1.ops import arrays, elementwise, linalg, random, reductions, sources


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Relu", features, name=name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Relu6", features, name=name)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Elu", features, name=name)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    return apply("Selu", features, name=name)


def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    x = convert_to_tensor(features)
    if x.dtype.is_integer:
        x = elementwise.cast(x, dtypes.float32)
    if is_tensor(alpha):
        return arrays.where_v2(x > 0, x, alpha * x, name=name or "LeakyRelu")
    return apply("LeakyRelu", x, alpha=float(alpha), name=name)


def swish(features: TensorLike, name: str | None = None) -> Tensor:
    x = convert_to_tensor(features)
    return elementwise.multiply(x, elementwise.sigmoid(x), name=name or "swish")


def crelu(features: TensorLike, name: str | None = None, axis: int = -1) -> Tensor:
    """The positive parts and then the negative parts, joined along `axis`."""
    x = convert_to_tensor(features)
    return relu(arrays.concat([x, -x], axis), name=name or "CRelu")


def is_last_axis(x: Tensor, axis: int) -> bool:
    rank = x.shape.ndims
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for the shape {x.shape}")
    return bool(axis == -1 or axis + 1 == rank)


def _swapped_with_last(x: Tensor, axis: int) -> Tensor:
    count = arrays.rank(x)
    axes, chosen = sources.range(count), axis % count
    # Adds the distance between the two to one of them, and takes it from the other.
    shift = elementwise.cast(elementwise.equal(axes, chosen), dtypes.int32) - elementwise.cast(
        elementwise.equal(axes, count - 1), dtypes.int32
    )
    swapped = arrays.transpose(x, axes + shift * (count - 1 - chosen))
    if x.shape.ndims is not None:
        dims = x.shape.as_list()
        dims[axis], dims[-1] = dims[-1], dims[axis]
        swapped.set_shape(dims)
    return swapped


def _along(op: str, logits: TensorLike, axis: int, name: str | None) -> Tensor:
    x = convert_to_tensor(logits)
    if is_last_axis(x, axis):
        return apply(op, x, name=name)
    return arrays.identity(
        _swapped_with_last(apply(op, _swapped_with_last(x, axis)), axis), name=name
    )


def softmax(
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    return _along("Softmax", logits, either(-1, axis=axis, dim=dim), name)


def log_softmax(
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    return _along("LogSoftmax", logits, either(-1, axis=axis, dim=dim), name)


def bias_add(
    value: TensorLike,
    bias: TensorLike,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    channels_first = data_format is not None and data_format.startswith("NC")
    return apply(
        "BiasAdd",
        value,
        bias,
        data_format="NCHW" if channels_first else None,
        name=name,
    )


def xw_plus_b(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(linalg.matmul(x, weights), biases, name=scope)


def relu_layer(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return relu(bias_add(linalg.matmul(x, weights), biases), name=scope)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: TensorLike = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Zeroes each element with the chance `rate`, and scales the others to keep the mean.

    Elements along an axis whose size in `noise_shape` is 1 are kept or dropped together.
    """
    with name_scope(name, "dropout", [x]):
        rate = either(rate=rate, keep_prob=None if keep_prob is None else 1.0 - keep_prob)
        if rate is None:
            raise ValueError("dropout needs a rate, or a keep_prob")
        x = convert_to_tensor(x, name="x")
        dtype = x.dtype.base_dtype
        if not dtype.is_floating:
            raise ValueError(f"dropout scales its input, so that must be a float, not {dtype.name}")
        if not is_tensor(rate):
            if not 0 <= rate < 1:
                raise ValueError(f"rate must be at least 0 and less than 1, not {rate}")
            if rate == 0:
                return convert_to_tensor(x)
        rate = convert_to_tensor(rate, dtype, name="rate")
        rate.shape.assert_is_compatible_with([])
        noise = random.random_uniform(_noise_shape(x, noise_shape), seed=seed, dtype=dtype)
        dropped = elementwise.multiply(x * (1 / (1 - rate)), elementwise.cast(noise >= rate, dtype))
        dropped.set_shape(x.shape)
        return dropped


def _noise_shape(x: Tensor, wanted: TensorLike) -> TensorLike:
    """A size of None in `wanted` stands for that of `x`."""
    if wanted is None:
        return arrays.shape(x)
    if isinstance(wanted, TensorShape):
        wanted = wanted.as_list()
    if not isinstance(wanted, (list, tuple)):
        return wanted
    if x.shape.ndims not in (None, len(wanted)) and any(size is None for size in wanted):
        raise ValueError(f"noise_shape {wanted} has a None, so it needs the rank of {x.shape}")
    numbered = enumerate(wanted, -len(wanted))
    return [arrays.shape(x)[axis] if size is None else size for axis, size in numbered]


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(
    input: TensorLike, k: TensorLike = 1, sorted: bool = True, name: str | None = None
) -> TopK:
    """The `k` largest elements along the last axis; of equal ones, the earlier first."""
    return TopK(*apply_many("TopKV2", input, k, sorted=sorted, name=name))


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: TensorLike, name: str | None = None
) -> Tensor:
    """For each row, whether its target class is among the `k` with the highest scores."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        return apply("InTopKV2", predictions, targets, k)


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of the elements that are zero; NaN if there are none."""
    with name_scope(name, "zero_fraction", [value]):
        x = convert_to_tensor(value, name="value")
        zeros = reductions.reduce_sum(
            elementwise.cast(
                elementwise.equal(x, sources.zeros([], x.dtype.base_dtype)), dtypes.int64
            )
        )
        size = arrays.size(x, out_type=dtypes.int64)
        return elementwise.truediv(
            elementwise.cast(zeros, dtypes.float32),
            elementwise.cast(size, dtypes.float32),
            name="fraction",
        )
