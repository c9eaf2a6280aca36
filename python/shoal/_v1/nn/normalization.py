"""Scaling activations by their own statistics."""

from __future__ import annotations

from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.spellings import either
from shoal._v1.ops import arrays, elementwise, reductions
from shoal._v1.ops.numerics import is_half, rounded_like, widened

# TensorFlow raises a smaller epsilon to this, the least that its GPU library takes.
_LEAST_FUSED_EPSILON = 1.001e-5


def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: TensorLike = None,
) -> Tensor:
    """x / sqrt(max(sum(x ** 2), epsilon)), the sum being along `axis`."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        axis, wide = either(axis=axis, dim=dim), widened(x)
        # The result is the same in any unit, and in this one no square overflows.
        largest = reductions.reduce_max(elementwise.abs(wide), axis, keepdims=True)
        unit = arrays.stop_gradient(elementwise.maximum(largest, 1))
        scaled = wide / unit
        squares = reductions.reduce_sum(elementwise.square(scaled), axis, keepdims=True)
        normalized = scaled * elementwise.rsqrt(
            elementwise.maximum(squares, widened(epsilon) / unit / unit)
        )
        return arrays.identity(rounded_like(normalized, x), name=scope)


def moments(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`. They are centred anyway, so `shift` is not needed."""
    keep = either(False, keep_dims=keep_dims, keepdims=keepdims)
    with name_scope(name, "moments", [x]):
        x = convert_to_tensor(x)
        dtype, wide = x.dtype.base_dtype, widened(x)
        mean = reductions.reduce_mean(wide, axes, keepdims=True, name="mean")
        # The path through the mean adds nothing to the first derivative, but does to the second.
        squares = elementwise.squared_difference(wide, mean)
        variance = reductions.reduce_mean(squares, axes, keepdims=keep, name="variance")
        if not keep:
            mean = reductions.reduce_sum(
                mean, axes
            )  # Only drops those axes, which have one element.
        return elementwise.cast(mean, dtype), elementwise.cast(variance, dtype)


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. The last two may be None."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert_to_tensor(x)
        wide, mean, offset = widened(x), widened(mean), widened(offset)
        factor = elementwise.rsqrt(widened(variance) + widened(variance_epsilon))
        if scale is not None:
            factor *= widened(scale)
        shift = -mean * factor if offset is None else offset - mean * factor
        dtype = wide.dtype.base_dtype
        outputs = elementwise.add(
            wide * elementwise.cast(factor, dtype), elementwise.cast(shift, dtype)
        )
        return rounded_like(outputs, x)


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the normalised images, and in training the batch's mean and unbiased variance.

    With 16-bit images, all the other tensors are float32.
    """
    if (mean is None or variance is None) and not is_training:
        raise ValueError("Outside training, fused_batch_norm needs both mean and variance")
    x = convert_to_tensor(x, name="input")
    known = [constant([]) if given is None else given for given in (mean, variance)]
    y, batch_mean, batch_variance, *_ = apply_many(
        "FusedBatchNormV2" if is_half(x.dtype) else "FusedBatchNorm",
        x,
        scale,
        offset,
        *known,
        epsilon=max(epsilon, _LEAST_FUSED_EPSILON),
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return y, batch_mean, batch_variance


def lrn(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides each element by (bias + alpha * its neighbouring channels' squares) ** beta."""
    settings = {"bias": float(bias), "alpha": float(alpha), "beta": float(beta)}
    return apply("LRN", input, depth_radius=depth_radius, name=name, **settings)
