"""The heads that functions make: those of tf.contrib.estimator, and those of the canned models."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from shoal._v1.estimator.canned.classification import Binary, MultiClass, MultiLabel, Vocabulary
from shoal._v1.estimator.canned.head import HeadV1
from shoal._v1.estimator.canned.objective import LossFn
from shoal._v1.estimator.canned.regression import LogisticRegression, PoissonRegression, Regression
from shoal._v1.estimator.canned.single_head import SingleHeadV1
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.losses import Reduction


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    name: str | None = None,
) -> HeadV1:
    """One logit for two classes, with the sigmoid's cross-entropy."""
    objective = Binary(label_vocabulary, thresholds)
    return SingleHeadV1(objective, weight_column, loss_reduction, loss_fn, name)


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    name: str | None = None,
) -> HeadV1:
    """A logit for each of three or more classes, with the softmax's cross-entropy."""
    objective = MultiClass(n_classes, label_vocabulary)
    return SingleHeadV1(objective, weight_column, loss_reduction, loss_fn, name)


def multi_label_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> HeadV1:
    """A logit for each class, of which an example has any number."""
    objective = MultiLabel(n_classes, label_vocabulary, thresholds, classes_for_class_based_metrics)
    return SingleHeadV1(objective, weight_column, loss_reduction, loss_fn, name)


def regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    inverse_link_fn: Callable[[Tensor], Tensor] | None = None,
    name: str | None = None,
) -> HeadV1:
    """A logit for each number of a label, with squared errors."""
    objective = Regression(label_dimension, inverse_link_fn)
    return SingleHeadV1(objective, weight_column, loss_reduction, loss_fn, name)


def poisson_regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> HeadV1:
    """For labels that are counts."""
    objective = PoissonRegression(label_dimension, compute_full_loss)
    return SingleHeadV1(objective, weight_column, loss_reduction, None, name)


def logistic_regression_head(
    weight_column: WeightColumn = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    name: str | None = None,
) -> HeadV1:
    """For labels that are chances."""
    objective = LogisticRegression()
    return SingleHeadV1(objective, weight_column, loss_reduction, None, name)


def _summing(factory: Callable[..., HeadV1]) -> Callable[..., HeadV1]:
    """The same function with Reduction.SUM as its default."""
    signature = inspect.signature(factory)

    def make(*args: Any, **kwargs: Any) -> HeadV1:
        given = signature.bind(*args, **kwargs).arguments
        return factory(**{"loss_reduction": Reduction.SUM, **given})

    return make


# The heads of the canned models, which programs import by these names.
_Head = HeadV1
_binary_logistic_head_with_sigmoid_cross_entropy_loss = _summing(binary_classification_head)
_multi_class_head_with_softmax_cross_entropy_loss = _summing(multi_class_head)
_regression_head = _summing(regression_head)


def _binary_logistic_or_multi_class_head(
    n_classes: int, weight_column: WeightColumn, label_vocabulary: Vocabulary, loss_reduction: str
) -> HeadV1:
    if n_classes == 2:
        return binary_classification_head(weight_column, None, label_vocabulary, loss_reduction)
    return multi_class_head(n_classes, weight_column, label_vocabulary, loss_reduction)
