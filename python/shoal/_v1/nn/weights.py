"""Lining labels and weights up with the values that they go with.

What static shapes settle is settled while the graph is built. The rest is left to the step, which
fails with InvalidArgumentError if the shapes do not fit.
"""

from __future__ import annotations

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import control_dependencies
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, reductions, sources
from shoal._v1.ops import checks as checks_ops


def drop_spare_axis(x: Tensor, other: Tensor, surplus: int = 1) -> Tensor:
    """Drops the last axis, of size 1, of an `x` that has `surplus` more axes than `other`."""
    if x.shape.ndims == 0 or (x.shape.ndims and x.shape.as_list()[-1] not in (1, None)):
        return x
    if x.shape.ndims is not None and other.shape.ndims is not None:
        return arrays.squeeze(x, [-1]) if x.shape.ndims - other.shape.ndims == surplus else x
    shape = arrays.shape(x)
    kept = arrays.rank(x) - elementwise.cast(
        elementwise.equal(arrays.rank(x) - arrays.rank(other), surplus), dtypes.int32
    )
    complaint = ["The shape", shape, "can not be lined up with", arrays.shape(other)]
    with control_dependencies(
        [checks_ops.Assert(reductions.reduce_all(elementwise.equal(shape[kept:], 1)), complaint)]
    ):
        return arrays.reshape(x, shape[:kept])


def match_rank(weights: Tensor, values: Tensor) -> Tensor:
    """Drops or adds a last axis of size 1, if that gives `weights` the rank of `values`."""
    weights = drop_spare_axis(weights, values)
    rank = weights.shape.ndims
    if rank == 0:
        return weights
    if rank is not None and values.shape.ndims is not None:
        return arrays.expand_dims(weights, -1) if rank + 1 == values.shape.ndims else weights
    is_short = elementwise.equal(arrays.rank(weights) + 1, arrays.rank(values)) & (
        arrays.rank(weights) > 0
    )
    added = sources.ones([elementwise.cast(is_short, dtypes.int32)], dtypes.int32)
    return arrays.reshape(weights, arrays.concat([arrays.shape(weights), added], 0))


def spread_weights(weights: Tensor, values: Tensor) -> Tensor:
    """A weight for each of `values`.

    `weights` must be a scalar or have the values' rank, so that none meets the wrong axis.
    """
    own, theirs = weights.shape, values.shape
    checks = []
    if own.ndims == 0:
        pass
    elif own.ndims is None or theirs.ndims is None:
        rank = arrays.rank(weights)
        complaint = [
            *("weights of shape", arrays.shape(weights)),
            *("can not be broadcast to values of shape", arrays.shape(values)),
        ]
        checks.append(
            checks_ops.Assert(
                elementwise.equal(rank, 0) | elementwise.equal(rank, arrays.rank(values)), complaint
            )
        )
    elif own.ndims != theirs.ndims or any(
        None not in pair and pair[0] not in (1, pair[1])
        for pair in zip(own.as_list(), theirs.as_list(), strict=True)
    ):
        raise ValueError(f"weights of shape {own} can not be broadcast to values of shape {theirs}")
    with control_dependencies(checks):
        return arrays.broadcast_to(weights, arrays.shape(values), name="broadcast_weights")
