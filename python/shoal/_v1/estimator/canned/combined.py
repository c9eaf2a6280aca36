"""Wide-and-deep models: a linear model and a network, whose logits add up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shoal._v1.estimator.canned.classification import Vocabulary
from shoal._v1.estimator.canned.head_functions import (
    _binary_logistic_or_multi_class_head,
    _regression_head,
)
from shoal._v1.estimator.canned.logits import Activation, Columns
from shoal._v1.estimator.canned.models import Deep, Wide, combined_model
from shoal._v1.estimator.canned.optimizers import OptimizerSpec
from shoal._v1.estimator.canned.targets import WeightColumn
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.nn.activations import relu
from shoal._v1.nn.losses import Reduction
from shoal._v1.variables.partitioners import Partitioner


class DNNLinearCombinedClassifier(Estimator):
    """Classifies with a wide-and-deep model."""

    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: OptimizerSpec = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: OptimizerSpec = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = _binary_logistic_or_multi_class_head(
            n_classes, weight_column, label_vocabulary, loss_reduction
        )
        linear_columns = list(linear_feature_columns or ())
        wide = Wide(
            linear_columns, linear_optimizer, input_layer_partitioner, linear_sparse_combiner
        )
        layout = list(dnn_hidden_units or ()), dnn_activation_fn, dnn_dropout, batch_norm
        deep = Deep(
            list(dnn_feature_columns or ()), dnn_optimizer, input_layer_partitioner, *layout
        )
        super().__init__(
            combined_model(head, wide, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNLinearCombinedRegressor(Estimator):
    """Predicts numbers with a wide-and-deep model."""

    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: OptimizerSpec = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: OptimizerSpec = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = _regression_head(weight_column, label_dimension, loss_reduction)
        linear_columns = list(linear_feature_columns or ())
        wide = Wide(
            linear_columns, linear_optimizer, input_layer_partitioner, linear_sparse_combiner
        )
        layout = list(dnn_hidden_units or ()), dnn_activation_fn, dnn_dropout, batch_norm
        deep = Deep(
            list(dnn_feature_columns or ()), dnn_optimizer, input_layer_partitioner, *layout
        )
        super().__init__(
            combined_model(head, wide, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNLinearCombinedEstimator(Estimator):
    """A wide-and-deep model under any head."""

    def __init__(
        self,
        head: Any,
        model_dir: Any = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: OptimizerSpec = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: OptimizerSpec = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        input_layer_partitioner: Partitioner | None = None,
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        linear_columns = list(linear_feature_columns or ())
        wide = Wide(
            linear_columns, linear_optimizer, input_layer_partitioner, linear_sparse_combiner
        )
        layout = list(dnn_hidden_units or ()), dnn_activation_fn, dnn_dropout, batch_norm
        deep = Deep(
            list(dnn_feature_columns or ()), dnn_optimizer, input_layer_partitioner, *layout
        )
        super().__init__(combined_model(head, wide, deep), model_dir, config)
