"""What all metrics share: lining up their operands, and the variables that hold their sums."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import add_to_collections, control_dependencies
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.weights import drop_spare_axis, match_rank, spread_weights
from shoal._v1.ops import arrays, elementwise
from shoal._v1.variables.scope import variable_scope
from shoal._v1.variables.updates import assign_add
from shoal._v1.variables.variable import Variable

Metric = tuple[Tensor, Tensor]
Collections = Sequence[str] | None


class Listing(NamedTuple):
    """The collections that a metric's two tensors join."""

    values: Collections
    updates: Collections


def running(
    batch_sums: dict[str, Tensor],
    result: Callable[..., Tensor],
    listing: Listing,
    dtype: dtypes.DType = dtypes.float32,
    progress: Callable[..., Tensor] | None = None,
) -> Metric:
    """Adds each of `batch_sums` to a variable of its name. `result` takes the totals in order.

    So does `progress`, for a metric whose update gives something other than its value.
    """
    kinds = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    totals, updated = [], []
    for name, amount in batch_sums.items():
        zeros = np.zeros(amount.shape.as_list(), np.float64)
        totals.append(Variable(zeros, trainable=False, collections=kinds, name=name))
        # A count may need no input, yet must not grow in a step whose input fails or has ended.
        with control_dependencies(list(batch_sums.values())):
            updated.append(assign_add(totals[-1], amount))
    value = arrays.identity(elementwise.cast(result(*totals), dtype), name="value")
    with control_dependencies(updated):
        after = progress(*updated) if progress else elementwise.cast(result(*updated), dtype)
        update = arrays.identity(after, name="update_op")
    for tensor, collections in zip((value, update), listing, strict=True):
        add_to_collections(collections or (), tensor)
    return value, update


def aligned(labels: TensorLike, predictions: TensorLike) -> tuple[Tensor, Tensor]:
    """Both in one shape, once a spare last axis of size 1 is gone."""
    labels, predictions = convert_to_tensor(labels), convert_to_tensor(predictions)
    labels, predictions = drop_spare_axis(labels, predictions), drop_spare_axis(predictions, labels)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def weights_for(values: Tensor, weights: TensorLike) -> Tensor:
    """A float64 weight for each of `values`."""
    weights = elementwise.cast(convert_to_tensor(1 if weights is None else weights), dtypes.float64)
    return spread_weights(match_rank(weights, values), values)


def comparison(
    default_name: str,
    doc: str,
    build: Callable[[Tensor, Tensor, Any, Listing], Metric],
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name):
            listing = Listing(metrics_collections, updates_collections)
            return build(*aligned(labels, predictions), weights, listing)

    metric.__name__ = metric.__qualname__ = default_name
    metric.__doc__ = doc
    return metric
