"""Models that ignore the features, and so show what any other must beat."""

from __future__ import annotations

from typing import Any

from shoal._v1.estimator.canned.classification import Vocabulary
from shoal._v1.estimator.canned.head_functions import (
    _binary_logistic_or_multi_class_head,
    _regression_head,
)
from shoal._v1.estimator.canned.models import baseline_model
from shoal._v1.estimator.canned.optimizers import OptimizerSpec
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.nn.losses import Reduction


class BaselineClassifier(Estimator):
    """Classifies with a constant."""

    def __init__(
        self,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: OptimizerSpec = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = _binary_logistic_or_multi_class_head(
            n_classes, weight_column, label_vocabulary, loss_reduction
        )
        super().__init__(baseline_model(head, optimizer), model_dir, config)


class BaselineRegressor(Estimator):
    """Predicts numbers with a constant."""

    def __init__(
        self,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerSpec = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        super().__init__(baseline_model(head, optimizer), model_dir, config)


class BaselineEstimator(Estimator):
    """A constant under any head."""

    def __init__(
        self,
        head: Any,
        model_dir: Any = None,
        optimizer: OptimizerSpec = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(baseline_model(head, optimizer), model_dir, config)
