"""Networks of dense layers over feature columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shoal._v1.estimator.canned.classification import Vocabulary
from shoal._v1.estimator.canned.head_functions import (
    _binary_logistic_or_multi_class_head,
    _regression_head,
)
from shoal._v1.estimator.canned.logits import Activation, Columns
from shoal._v1.estimator.canned.models import Deep, single_model
from shoal._v1.estimator.canned.optimizers import OptimizerSpec
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.nn.activations import relu
from shoal._v1.nn.losses import Reduction
from shoal._v1.variables.partitioners import Partitioner


class DNNClassifier(Estimator):
    """Classifies with a network."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Columns,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: OptimizerSpec = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = _binary_logistic_or_multi_class_head(
            n_classes, weight_column, label_vocabulary, loss_reduction
        )
        layout = list(hidden_units), activation_fn, dropout, batch_norm
        deep = Deep(list(feature_columns), optimizer, input_layer_partitioner, *layout)
        super().__init__(
            single_model(head, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNRegressor(Estimator):
    """Predicts numbers with a network."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Columns,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerSpec = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        layout = list(hidden_units), activation_fn, dropout, batch_norm
        deep = Deep(list(feature_columns), optimizer, input_layer_partitioner, *layout)
        super().__init__(
            single_model(head, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNEstimator(Estimator):
    """A network under any head."""

    def __init__(
        self,
        head: Any,
        hidden_units: Iterable[int],
        feature_columns: Columns,
        model_dir: Any = None,
        optimizer: OptimizerSpec = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        layout = list(hidden_units), activation_fn, dropout, batch_norm
        deep = Deep(list(feature_columns), optimizer, input_layer_partitioner, *layout)
        super().__init__(
            single_model(head, deep), model_dir, config, warm_start_from=warm_start_from
        )
