"""Linear models of feature columns."""

from __future__ import annotations

from typing import Any

from shoal._v1.estimator.canned.classification import Vocabulary
from shoal._v1.estimator.canned.head_functions import (
    _binary_logistic_or_multi_class_head,
    _regression_head,
)
from shoal._v1.estimator.canned.logits import Columns
from shoal._v1.estimator.canned.models import Wide, single_model
from shoal._v1.estimator.canned.optimizers import OptimizerSpec
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.nn.losses import Reduction
from shoal._v1.variables.partitioners import Partitioner


class LinearClassifier(Estimator):
    """Classifies with a linear model."""

    def __init__(
        self,
        feature_columns: Columns,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: OptimizerSpec | None = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = _binary_logistic_or_multi_class_head(
            n_classes, weight_column, label_vocabulary, loss_reduction
        )
        wide = Wide(list(feature_columns), optimizer, partitioner, sparse_combiner)
        super().__init__(
            single_model(head, wide), model_dir, config, warm_start_from=warm_start_from
        )


class LinearRegressor(Estimator):
    """Predicts numbers with a linear model."""

    def __init__(
        self,
        feature_columns: Columns,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerSpec | None = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        wide = Wide(list(feature_columns), optimizer, partitioner, sparse_combiner)
        super().__init__(
            single_model(head, wide), model_dir, config, warm_start_from=warm_start_from
        )


class LinearEstimator(Estimator):
    """A linear model under any head."""

    def __init__(
        self,
        head: Any,
        feature_columns: Columns,
        model_dir: Any = None,
        optimizer: OptimizerSpec | None = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        wide = Wide(list(feature_columns), optimizer, partitioner, sparse_combiner)
        super().__init__(
            single_model(head, wide), model_dir, config, warm_start_from=warm_start_from
        )
