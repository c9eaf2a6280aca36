"""Objectives whose labels are classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shoal._v1.estimator.canned.keys import MetricKeys, PredictionKeys
from shoal._v1.estimator.canned.objective import Objective, Scored, Tensors
from shoal._v1.estimator.canned.targets import checked_labels, within
from shoal._v1.estimator.export.outputs import ClassificationOutput, ExportOutput, RegressionOutput
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import constant
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.lookup.vocabularies import index_table_from_tensor
from shoal._v1.nn.activations import softmax
from shoal._v1.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from shoal._v1.nn.metrics.means import accuracy, mean
from shoal._v1.nn.metrics.outcomes import precision, recall
from shoal._v1.nn.metrics.thresholds import auc, precision_at_thresholds, recall_at_thresholds
from shoal._v1.nn.metrics.totals import Metric
from shoal._v1.ops import arrays, elementwise, reductions, slicing, sources
from shoal._v1.platform.text import as_str

Vocabulary = Sequence[str | bytes] | None


def _mapped(metric: Metric, function: Callable[[Tensor], Tensor]) -> Metric:
    return function(metric[0]), function(metric[1])


def _checked_thresholds(thresholds: Iterable[float] | None) -> tuple[float, ...]:
    checked = tuple(thresholds or ())
    if not all(0 < threshold < 1 for threshold in checked):
        raise ValueError(f"thresholds must lie between 0 and 1, but are {checked}")
    return checked


def _areas(batch: Scored, labels: Tensor, chances: Tensor) -> list[Metric]:
    """Under the ROC curve, and under the precision-recall curve."""
    return [
        auc(labels, chances, batch.weights),
        auc(labels, chances, batch.weights, curve="PR", summation_method=batch.pr_summation),
    ]


def _chance_metrics(
    batch: Scored, chances: Tensor, thresholds: Sequence[float]
) -> dict[str, Metric]:
    labels, weights = batch.labels, batch.weights
    keys = MetricKeys.AUC, MetricKeys.AUC_PR
    metrics = dict(zip(keys, _areas(batch, labels, chances), strict=True))
    for threshold in thresholds:
        verdicts = elementwise.to_float(chances > threshold)
        metrics[MetricKeys.ACCURACY_AT_THRESHOLD % threshold] = accuracy(labels, verdicts, weights)
        for key, metric in (
            (MetricKeys.PRECISION_AT_THRESHOLD, precision_at_thresholds),
            (MetricKeys.RECALL_AT_THRESHOLD, recall_at_thresholds),
        ):
            found = metric(labels, chances, [threshold], weights)
            metrics[key % threshold] = _mapped(found, arrays.squeeze)
    return metrics


class _Classes(Objective):
    """Classes are numbered from 0, and a vocabulary gives them names that the labels then use."""

    def __init__(self, count: int, vocabulary: Vocabulary) -> None:
        if vocabulary is not None and not isinstance(vocabulary, (list, tuple)):
            raise TypeError(f"label_vocabulary must be a list or a tuple, not {vocabulary!r}")
        if vocabulary is not None and len(vocabulary) != count:
            raise ValueError(f"label_vocabulary has {len(vocabulary)} names for {count} classes")
        self._count = count
        self._vocabulary = None if vocabulary is None else list(vocabulary)

    def _numbers(self, labels: Tensor) -> Tensor:
        """The labels as numbers of classes. The step fails on one that is no class."""
        if (labels.dtype == dtypes.string) != (self._vocabulary is not None):
            raise ValueError(
                "Labels must be strings if there is a label_vocabulary, and numbers if not, "
                f"but they are {labels.dtype.name}"
            )
        complaint = f"Labels must be <= n_classes - 1, which is {self._count - 1}, and not negative"
        if self._vocabulary is not None:
            labels = index_table_from_tensor(self._vocabulary, name="class_id_lookup").lookup(
                labels
            )
            complaint = "A label is not in label_vocabulary"
        elif labels.dtype == dtypes.bool:
            return elementwise.to_int64(labels)
        return within(labels, self._count - 1, complaint)

    def _whole_numbers(self, labels: Tensor) -> Tensor:
        if labels.dtype.is_floating:
            raise ValueError(f"Labels must be integers, not {labels.dtype.name}")
        return self._numbers(labels)

    def _names(self) -> Tensor:
        return constant(self._vocabulary or [str(number) for number in range(self._count)])

    @staticmethod
    def _for_each_example(row: Tensor, logits: Tensor) -> Tensor:
        rows = arrays.tile(arrays.expand_dims(row, 0), [arrays.shape(logits)[0], 1])
        rows.set_shape([None, *row.shape.as_list()])
        return rows

    def _choice(self, scores: Tensor) -> Tensors:
        """The predictions that follow from a logit for each class."""
        names = self._names()
        best = arrays.expand_dims(reductions.argmax(scores, -1), -1, name="class_ids")
        return {
            PredictionKeys.PROBABILITIES: softmax(scores, name="probabilities"),
            PredictionKeys.CLASS_IDS: best,
            PredictionKeys.CLASSES: slicing.gather(names, best, name="classes"),
            PredictionKeys.ALL_CLASS_IDS: self._for_each_example(
                sources.range(self._count), scores
            ),
            PredictionKeys.ALL_CLASSES: self._for_each_example(names, scores),
        }

    def signatures(self, predictions: Tensors) -> dict[str, ExportOutput]:
        chances = predictions[PredictionKeys.PROBABILITIES]
        names = self._for_each_example(self._names(), chances)
        return {"classification": ClassificationOutput(scores=chances, classes=names)}


class Binary(_Classes):
    """One logit for the second of two classes. A label may also be a chance."""

    logits_dimension = 1

    def __init__(self, vocabulary: Vocabulary, thresholds: Iterable[float] | None) -> None:
        super().__init__(2, vocabulary)
        self._thresholds = _checked_thresholds(thresholds)

    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        return elementwise.to_float(self._numbers(checked_labels(labels, logits, 1)))

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def predictions(self, logits: Tensor) -> Tensors:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: elementwise.sigmoid(logits, name="logistic"),
            **self._choice(arrays.concat([sources.zeros_like(logits), logits], -1)),
        }

    def signatures(self, predictions: Tensors) -> dict[str, ExportOutput]:
        chance = RegressionOutput(predictions[PredictionKeys.LOGISTIC])
        return {**super().signatures(predictions), "regression": chance}

    def metrics(self, batch: Scored) -> dict[str, Metric]:
        chances = batch.predictions[PredictionKeys.LOGISTIC]
        judged = batch.labels, batch.predictions[PredictionKeys.CLASS_IDS], batch.weights
        positives = mean(batch.labels, batch.weights)
        return {
            MetricKeys.ACCURACY: accuracy(*judged),
            MetricKeys.PRECISION: precision(*judged),
            MetricKeys.RECALL: recall(*judged),
            MetricKeys.PREDICTION_MEAN: mean(chances, batch.weights),
            MetricKeys.LABEL_MEAN: positives,
            # What always guessing the commoner class would get.
            MetricKeys.ACCURACY_BASELINE: _mapped(
                positives, lambda p: elementwise.maximum(p, 1 - p)
            ),
            **_chance_metrics(batch, chances, self._thresholds),
        }


class MultiClass(_Classes):
    """A logit for each class, of which an example has exactly one."""

    def __init__(self, count: int, vocabulary: Vocabulary) -> None:
        if count is None or count <= 2:
            raise ValueError(f"n_classes must be greater than 2, not {count}")
        super().__init__(count, vocabulary)
        self.logits_dimension = count

    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        return self._whole_numbers(checked_labels(labels, logits, 1))

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        classes = elementwise.to_int64(arrays.squeeze(labels, [-1]))
        losses = sparse_softmax_cross_entropy_with_logits(labels=classes, logits=logits)
        return arrays.expand_dims(losses, -1)

    def predictions(self, logits: Tensor) -> Tensors:
        return {PredictionKeys.LOGITS: logits, **self._choice(logits)}

    def metrics(self, batch: Scored) -> dict[str, Metric]:
        best = batch.predictions[PredictionKeys.CLASS_IDS]
        return {MetricKeys.ACCURACY: accuracy(batch.labels, best, batch.weights)}


class MultiLabel(_Classes):
    """A logit for each class, of which an example has any number.

    Labels are a 0 or a 1 for each class, or a sparse tensor that lists each example's classes.
    """

    def __init__(
        self,
        count: int,
        vocabulary: Vocabulary,
        thresholds: Iterable[float] | None,
        watched: Iterable[int | str] | None,
    ) -> None:
        if count is None or count < 2:
            raise ValueError(f"n_classes must be 2 or more, not {count}")
        super().__init__(count, vocabulary)
        self.logits_dimension = count
        self._thresholds = _checked_thresholds(thresholds)
        self._watched = [self._number_of(one) for one in watched or ()]

    def _number_of(self, watched: int | str) -> int:
        if self._vocabulary is not None and watched in self._vocabulary:
            return self._vocabulary.index(watched)
        if isinstance(watched, str) or not 0 <= watched < self._count:
            raise ValueError(f"classes_for_class_based_metrics has {watched!r}, which is no class")
        return watched

    def labels(self, labels: Any, logits: Tensor) -> Tensor:
        labels = None if labels is None else convert_to_tensor_or_sparse_tensor(labels)
        if isinstance(labels, SparseTensor):
            classes = elementwise.to_int64(self._whole_numbers(labels.values))
            places = arrays.concat([labels.indices[:, :-1], classes[:, None]], 1)
            shape = arrays.concat([labels.dense_shape[:-1], [self._count]], 0)
            labels = elementwise.sign(arrays.scatter_nd(places, sources.ones_like(classes), shape))
        flags = checked_labels(labels, logits, self._count)
        if flags.dtype == dtypes.string:
            raise ValueError("Labels that are names of classes must be a sparse tensor")
        return within(elementwise.to_float(flags), 1, "Dense labels must be 0 or 1 for each class")

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        losses = sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        return reductions.reduce_mean(losses, -1, keepdims=True)

    def predictions(self, logits: Tensor) -> Tensors:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: elementwise.sigmoid(logits, name="probabilities"),
            PredictionKeys.CLASSES: self._for_each_example(self._names(), logits),
        }

    def metrics(self, batch: Scored) -> dict[str, Metric]:
        chances = batch.predictions[PredictionKeys.PROBABILITIES]
        metrics = _chance_metrics(batch, chances, self._thresholds)
        for number in self._watched:
            name = (
                f"class{number}" if self._vocabulary is None else as_str(self._vocabulary[number])
            )
            labels, own = (x[..., number : number + 1] for x in (batch.labels, chances))
            roc, pr = _areas(batch, labels, own)
            metrics[MetricKeys.PROBABILITY_MEAN_AT_NAME % name] = mean(own, batch.weights)
            metrics[MetricKeys.AUC_AT_NAME % name] = roc
            metrics[MetricKeys.AUC_PR_AT_NAME % name] = pr
        return metrics
