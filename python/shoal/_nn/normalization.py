"""Scaling activations by their own statistics."""

from __future__ import annotations

import shoal.v1 as tf
from shoal._framework.apply import apply, apply_many
from shoal._framework.convert import TensorLike
from shoal._nn.spellings import either
from shoal._ops.numerics import is_half, rounded_like, widened

# TensorFlow raises a smaller epsilon to this, the least that its GPU library takes.
_LEAST_FUSED_EPSILON = 1.001e-5


def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: TensorLike = None,
) -> tf.Tensor:
    """x / sqrt(max(sum(x ** 2), epsilon)), the sum being along `axis`."""
    with tf.name_scope(name, "l2_normalize", [x]) as scope:
        x = tf.convert_to_tensor(x, name="x")
        axis, wide = either(axis=axis, dim=dim), widened(x)
        # The result is the same in any unit, and in this one no square overflows.
        largest = tf.reduce_max(tf.abs(wide), axis, keepdims=True)
        unit = tf.stop_gradient(tf.maximum(largest, 1))
        scaled = wide / unit
        squares = tf.reduce_sum(tf.square(scaled), axis, keepdims=True)
        normalized = scaled * tf.rsqrt(tf.maximum(squares, widened(epsilon) / unit / unit))
        return tf.identity(rounded_like(normalized, x), name=scope)


def moments(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and the variance along `axes`. They are centred anyway, so `shift` is not needed."""
    keep = either(False, keep_dims=keep_dims, keepdims=keepdims)
    with tf.name_scope(name, "moments", [x]):
        x = tf.convert_to_tensor(x)
        dtype, wide = x.dtype.base_dtype, widened(x)
        mean = tf.reduce_mean(wide, axes, keepdims=True, name="mean")
        # The path through the mean adds nothing to the first derivative, but does to the second.
        squares = tf.squared_difference(wide, mean)
        variance = tf.reduce_mean(squares, axes, keepdims=keep, name="variance")
        if not keep:
            mean = tf.reduce_sum(mean, axes)  # Only drops those axes, which have one element.
        return tf.cast(mean, dtype), tf.cast(variance, dtype)


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> tf.Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. The last two may be None."""
    with tf.name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = tf.convert_to_tensor(x)
        wide, mean, offset = widened(x), widened(mean), widened(offset)
        factor = tf.rsqrt(widened(variance) + widened(variance_epsilon))
        if scale is not None:
            factor *= widened(scale)
        shift = -mean * factor if offset is None else offset - mean * factor
        dtype = wide.dtype.base_dtype
        outputs = tf.add(wide * tf.cast(factor, dtype), tf.cast(shift, dtype))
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
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the normalised images, and in training the batch's mean and unbiased variance.

    With 16-bit images, all the other tensors are float32.
    """
    if (mean is None or variance is None) and not is_training:
        raise ValueError("Outside training, fused_batch_norm needs both mean and variance")
    x = tf.convert_to_tensor(x, name="input")
    known = [tf.constant([]) if given is None else given for given in (mean, variance)]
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
) -> tf.Tensor:
    """Divides each element by (bias + alpha * its neighbouring channels' squares) ** beta."""
    settings = {"bias": float(bias), "alpha": float(alpha), "beta": float(beta)}
    return apply("LRN", input, depth_radius=depth_radius, name=name, **settings)
