"""The heads of tf.estimator."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from shoal._v1.estimator.canned.classification import Binary, MultiClass, MultiLabel, Vocabulary
from shoal._v1.estimator.canned.objective import LossFn
from shoal._v1.estimator.canned.regression import LogisticRegression, PoissonRegression, Regression
from shoal._v1.estimator.canned.single_head import SingleHead
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.framework.tensor import Tensor

_BY_BATCH = "sum_over_batch_size"


class BinaryClassHead(SingleHead):
    """One logit for two classes, with the sigmoid's cross-entropy."""

    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: LossFn = None,
        name: str | None = None,
    ) -> None:
        objective = Binary(label_vocabulary, thresholds)
        super().__init__(objective, weight_column, loss_reduction, loss_fn, name)


class MultiClassHead(SingleHead):
    """A logit for each of three or more classes, with the softmax's cross-entropy."""

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: LossFn = None,
        name: str | None = None,
    ) -> None:
        objective = MultiClass(n_classes, label_vocabulary)
        super().__init__(objective, weight_column, loss_reduction, loss_fn, name)


class MultiLabelHead(SingleHead):
    """A logit for each class, of which an example has any number."""

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: LossFn = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        objective = MultiLabel(
            n_classes, label_vocabulary, thresholds, classes_for_class_based_metrics
        )
        super().__init__(objective, weight_column, loss_reduction, loss_fn, name)


class RegressionHead(SingleHead):
    """A logit for each number of a label, with squared errors."""

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: LossFn = None,
        inverse_link_fn: Callable[[Tensor], Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        objective = Regression(label_dimension, inverse_link_fn)
        super().__init__(objective, weight_column, loss_reduction, loss_fn, name)


class PoissonRegressionHead(SingleHead):
    """For labels that are counts."""

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = _BY_BATCH,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        objective = PoissonRegression(label_dimension, compute_full_loss)
        super().__init__(objective, weight_column, loss_reduction, None, name)


class LogisticRegressionHead(SingleHead):
    """For labels that are chances."""

    def __init__(
        self,
        weight_column: WeightColumn = None,
        loss_reduction: str = _BY_BATCH,
        name: str | None = None,
    ) -> None:
        objective = LogisticRegression()
        super().__init__(objective, weight_column, loss_reduction, None, name)
