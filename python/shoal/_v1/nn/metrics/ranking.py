"""Metrics that compare each example's best k classes with its set of labels. They give float64.

Scores have the shape [..., classes]. Labels, dense or sparse, have [..., labels] or just [...].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.activations import top_k
from shoal._v1.nn.metrics.totals import (
    Collections,
    Listing,
    Metric,
    running,
)
from shoal._v1.nn.weights import spread_weights
from shoal._v1.ops import arrays, checks, elementwise, reductions, segments, slicing, sources


class _Members(NamedTuple):
    """Some classes, and the example that each belongs to, counted through all batch axes."""

    examples: Tensor
    classes: Tensor

    def where(self, mask: Tensor) -> _Members:
        kept = arrays.where(arrays.reshape(mask, [-1]))[:, 0]
        return _Members(*(slicing.gather(x, kept) for x in self))


def _dense_members(classes: Tensor, per_example: Tensor) -> _Members:
    flat = arrays.reshape(elementwise.cast(classes, dtypes.int64), [-1])
    places = sources.range(arrays.size(flat, out_type=dtypes.int64))
    return _Members(places // elementwise.maximum(per_example, 1), flat)


class _Ranking:
    """The classes chosen for a batch, best first, beside its labels."""

    def __init__(self, labels: Tensor | SparseTensor, chosen: TensorLike) -> None:
        chosen = convert_to_tensor(chosen)
        shape = arrays.shape(chosen, out_type=dtypes.int64)
        self._chosen_shape, self._batch_shape = chosen.shape, shape[:-1]
        self.size = reductions.reduce_prod(self._batch_shape)
        self.choices = _dense_members(chosen, shape[-1])
        self.labels = self._lined_up(labels)

    def _lined_up(self, labels: Tensor | SparseTensor) -> _Members:
        if isinstance(labels, SparseTensor):
            shape = labels.dense_shape
        else:
            shape = arrays.shape(labels, out_type=dtypes.int64)
        axes = arrays.size(self._batch_shape)
        surplus = arrays.size(shape) - axes
        fits = reductions.reduce_all(elementwise.equal(shape[:axes], self._batch_shape))
        complaint = ["labels of shape", shape, "do not fit a batch of shape", self._batch_shape]
        with control_dependencies(
            [checks.Assert(fits & (surplus >= 0) & (surplus <= 1), complaint)]
        ):
            if not isinstance(labels, SparseTensor):
                return _dense_members(labels, reductions.reduce_prod(shape[axes:]))
            strides = reductions.cumprod(self._batch_shape, exclusive=True, reverse=True)
            return _Members(
                reductions.reduce_sum(labels.indices[:, :axes] * strides, 1),
                elementwise.cast(labels.values, dtypes.int64),
            )

    def weights(self, weights: TensorLike) -> Tensor:
        """One for each example."""
        batch = sources.zeros(self._batch_shape, dtypes.bool)
        batch.set_shape(self._chosen_shape[:-1])
        weights = elementwise.cast(1 if weights is None else weights, dtypes.float64)
        return arrays.reshape(spread_weights(weights, batch), [-1])


class _Pairs:
    """Each pair of an example and a class that is a label or a choice, once."""

    def __init__(self, labels: _Members, choices: _Members) -> None:
        examples, classes = (arrays.concat(x, 0) for x in zip(labels, choices, strict=True))
        distinct, numbers = arrays.unique(classes, dtypes.int64)
        width = elementwise.maximum(arrays.size(distinct, out_type=dtypes.int64), 1)
        keys, places = arrays.unique(examples * width + numbers)
        split = arrays.size(labels.classes)
        self.examples = keys // width
        self.places_of_choices = places[split:]
        # These two are 0 or 1.
        self.is_label, self.is_choice = (
            elementwise.sign(_counts(some, arrays.size(keys)))
            for some in (places[:split], self.places_of_choices)
        )


def _counts(ids: Tensor, size: Tensor) -> Tensor:
    return segments.unsorted_segment_sum(sources.ones_like(ids, dtypes.float64), ids, size)


def _suffix(k: int | None, class_id: int | None = None) -> str:
    return f"_at_{'k' if k is None else k}" + ("" if class_id is None else f"_class{class_id}")


def _of_choices(kind: str, doc: str, mistake: str) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions_idx: TensorLike,
        k: int | None = None,
        class_id: int | None = None,
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        suffix = _suffix(k, class_id)
        with name_scope(name, kind + suffix, [predictions_idx, weights]):
            ranking = _Ranking(convert_to_tensor_or_sparse_tensor(labels), predictions_idx)
            sets = [ranking.labels, ranking.choices]
            if class_id is not None:
                sets = [some.where(elementwise.equal(some.classes, class_id)) for some in sets]
            pairs = _Pairs(*sets)
            weights = slicing.gather(ranking.weights(weights), pairs.examples)
            hits = pairs.is_label * pairs.is_choice
            misses = (pairs.is_choice if kind == "precision" else pairs.is_label) - hits
            sums = {
                "true_positive" + suffix: reductions.reduce_sum(hits * weights),
                mistake + suffix: reductions.reduce_sum(misses * weights),
            }
            listing = Listing(metrics_collections, updates_collections)
            return running(sums, lambda hit, miss: hit / (hit + miss), listing, dtypes.float64)

    metric.__name__ = metric.__qualname__ = f"{kind}_at_top_k"
    metric.__doc__ = f"{doc} It is NaN until there is one. `class_id` leaves out all other classes."
    return metric


def _of_scores(of_choices: Callable[..., Metric]) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions: TensorLike,
        k: int,
        class_id: int | None = None,
        weights: TensorLike = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        listing = metrics_collections, updates_collections
        return of_choices(labels, top_k(predictions, k)[1], k, class_id, weights, *listing, name)

    metric.__name__ = metric.__qualname__ = of_choices.__name__.replace("_top", "")
    metric.__doc__ = of_choices.__doc__
    return metric


precision_at_top_k = _of_choices(
    "precision", "The share of the chosen classes that are labels.", "false_positive"
)
recall_at_top_k = _of_choices(
    "recall", "The share of the labels that are chosen.", "false_negative"
)
precision_at_k = sparse_precision_at_k = _of_scores(precision_at_top_k)
recall_at_k = _of_scores(recall_at_top_k)


def average_precision_at_k(
    labels: Any,
    predictions: TensorLike,
    k: int,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean, over examples, of the precision at each rank up to `k` that holds a label.

    As in TensorFlow, dense labels that are no class are padding, and sparse ones are a set. An
    example with no labels makes the result NaN.
    """
    if k < 1:
        raise ValueError(f"k must be 1 or more, not {k}")
    with name_scope(name, "average_precision" + _suffix(k), [predictions, weights]):
        labels, scores = convert_to_tensor_or_sparse_tensor(labels), convert_to_tensor(predictions)
        ranking = _Ranking(labels, top_k(scores, k)[1])
        examples, classes = ranking.labels
        is_known = classes < arrays.shape(scores, out_type=dtypes.int64)[-1]
        classes = arrays.where(is_known, classes, -sources.ones_like(classes))
        pairs = _Pairs(_Members(examples, classes), ranking.choices)
        if isinstance(labels, SparseTensor):
            wanted = segments.unsorted_segment_sum(pairs.is_label, pairs.examples, ranking.size)
        else:
            wanted = _counts(ranking.labels.where(classes >= 0).examples, ranking.size)
        hits = arrays.reshape(slicing.gather(pairs.is_label, pairs.places_of_choices), [-1, k])
        precisions = reductions.cumsum(hits, 1) / np.arange(1.0, k + 1)
        averages = reductions.reduce_sum(precisions * hits, 1) / elementwise.minimum(wanted, k)
        weights = ranking.weights(weights)
        sums = {
            "max_1": reductions.reduce_sum(weights),
            "total": reductions.reduce_sum(averages * weights),
        }
        return running(
            sums,
            lambda most, total: elementwise.div_no_nan(total, most),
            Listing(metrics_collections, updates_collections),
            dtypes.float64,
        )


sparse_average_precision_at_k = average_precision_at_k
