"""Lining labels and weights up with the values that they go with.

What static shapes settle is settled while the graph is built. The rest is left to the step, which
fails with InvalidArgumentError if the shapes do not fit.
"""

from __future__ import annotations

import shoal.v1 as tf


def drop_spare_axis(x: tf.Tensor, other: tf.Tensor, surplus: int = 1) -> tf.Tensor:
    """Drops the last axis, of size 1, of an `x` that has `surplus` more axes than `other`."""
    if x.shape.ndims == 0 or (x.shape.ndims and x.shape.as_list()[-1] not in (1, None)):
        return x
    if x.shape.ndims is not None and other.shape.ndims is not None:
        return tf.squeeze(x, [-1]) if x.shape.ndims - other.shape.ndims == surplus else x
    shape = tf.shape(x)
    kept = tf.rank(x) - tf.cast(tf.equal(tf.rank(x) - tf.rank(other), surplus), tf.int32)
    complaint = ["The shape", shape, "can not be lined up with", tf.shape(other)]
    with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.equal(shape[kept:], 1)), complaint)]):
        return tf.reshape(x, shape[:kept])


def match_rank(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Drops or adds a last axis of size 1, if that gives `weights` the rank of `values`."""
    weights = drop_spare_axis(weights, values)
    rank = weights.shape.ndims
    if rank == 0:
        return weights
    if rank is not None and values.shape.ndims is not None:
        return tf.expand_dims(weights, -1) if rank + 1 == values.shape.ndims else weights
    is_short = tf.equal(tf.rank(weights) + 1, tf.rank(values)) & (tf.rank(weights) > 0)
    added = tf.ones([tf.cast(is_short, tf.int32)], tf.int32)
    return tf.reshape(weights, tf.concat([tf.shape(weights), added], 0))


def spread_weights(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """A weight for each of `values`.

    `weights` must be a scalar or have the values' rank, so that none meets the wrong axis.
    """
    own, theirs = weights.shape, values.shape
    checks = []
    if own.ndims == 0:
        pass
    elif own.ndims is None or theirs.ndims is None:
        rank = tf.rank(weights)
        complaint = [
            *("weights of shape", tf.shape(weights)),
            *("can not be broadcast to values of shape", tf.shape(values)),
        ]
        checks.append(tf.Assert(tf.equal(rank, 0) | tf.equal(rank, tf.rank(values)), complaint))
    elif own.ndims != theirs.ndims or any(
        None not in pair and pair[0] not in (1, pair[1])
        for pair in zip(own.as_list(), theirs.as_list(), strict=True)
    ):
        raise ValueError(f"weights of shape {own} can not be broadcast to values of shape {theirs}")
    with tf.control_dependencies(checks):
        return tf.broadcast_to(weights, tf.shape(values), name="broadcast_weights")
