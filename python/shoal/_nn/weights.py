"""Lining labels and weights up with the values that they go with."""

from __future__ import annotations

import shoal.v1 as tf
from shoal._framework.convert import TensorLike


def drop_spare_axis(x: tf.Tensor, rank: int | None) -> tf.Tensor:
    """Drops a last axis of size 1, if `x` is known to have one more than `rank`."""
    if rank is None or x.shape.ndims != rank + 1 or x.shape.as_list()[-1] not in (1, None):
        return x
    return tf.squeeze(x, [-1])


def check_weights(weights: tf.Tensor, values: tf.Tensor) -> None:
    """Weights are a scalar, or have the values' rank, so that none meets the wrong axis."""
    own, theirs = weights.shape, values.shape
    if own.ndims in (0, None) or theirs.ndims is None:
        return
    if own.ndims != theirs.ndims or any(
        None not in pair and pair[0] not in (1, pair[1])
        for pair in zip(own.as_list(), theirs.as_list(), strict=True)
    ):
        raise ValueError(f"weights of shape {own} can not be broadcast to values of shape {theirs}")


def spread_weights(weights: TensorLike, values: tf.Tensor) -> tf.Tensor:
    """A float32 weight for each of `values`."""
    weights = tf.cast(weights, tf.float32)
    check_weights(weights, values)
    return tf.broadcast_to(weights, tf.shape(values))
