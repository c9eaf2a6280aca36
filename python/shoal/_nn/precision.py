"""Arithmetic on 16-bit floats is done in float32, and its result is rounded once."""

from __future__ import annotations

import shoal.v1 as tf
from shoal._framework.convert import TensorLike


def is_half(dtype: tf.DType) -> bool:
    return dtype.base_dtype in (tf.float16, tf.bfloat16)


def rounded_like(result: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """`result` in the type of `x`."""
    rounded: tf.Tensor = tf.cast(result, x.dtype.base_dtype)
    return rounded


def widened(x: TensorLike) -> TensorLike:
    """`x` in float32 if it has a 16-bit float type, and otherwise `x` itself."""
    return tf.cast(x, tf.float32) if hasattr(x, "dtype") and is_half(tf.as_dtype(x.dtype)) else x
