"""The model_fn of each canned estimator."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shoal._v1.estimator.canned.head import Head
from shoal._v1.estimator.canned.logits import (
    Activation,
    dnn_logit_fn_builder,
    linear_logit_fn_builder,
    summarize_layer,
)
from shoal._v1.estimator.canned.optimizers import OptimizerSpec, get_optimizer_instance
from shoal._v1.estimator.canned.targets import Features
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.estimator.spec import EstimatorSpec
from shoal._v1.feature_column.base import AnyColumn
from shoal._v1.framework.context import control_dependencies, get_collection
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, sources
from shoal._v1.train.optimizer import Optimizer
from shoal._v1.train.step import get_global_step
from shoal._v1.train.sync_replicas import SyncReplicasOptimizer
from shoal._v1.variables.initializers import Zeros
from shoal._v1.variables.partitioners import Partitioner, min_max_variable_partitioner
from shoal._v1.variables.scope import get_variable, variable_scope
from shoal._v1.variables.updates import assign_add

ModelFn = Callable[[Features, Any, str, RunConfig], EstimatorSpec]

# A table is spread over the ps tasks in parts of at least this size.
_TABLE_PART_BYTES = 64 << 20


def _by_ps(config: RunConfig | None, **options: int) -> Partitioner:
    """Even one part gives variables the names and slots that TensorFlow's checkpoints have."""
    return min_max_variable_partitioner(max(config.num_ps_replicas if config else 0, 1), **options)


class Wide(NamedTuple):
    """A linear model."""

    columns: list[AnyColumn]
    optimizer: OptimizerSpec | None
    partitioner: Partitioner | None
    sparse_combiner: str

    def scope(self, config: RunConfig) -> Any:
        partitioner = self.partitioner or _by_ps(config, min_slice_size=_TABLE_PART_BYTES)
        return variable_scope("linear", partitioner=partitioner)

    def logits(self, features: Features, mode: str, config: RunConfig, units: int) -> Tensor:
        return linear_logit_fn_builder(units, self.columns, self.sparse_combiner)(features)

    def make_optimizer(self, is_alone: bool) -> Optimizer:
        capped = min(0.2 if is_alone else 0.005, 1 / math.sqrt(len(self.columns)))
        if self.optimizer is None:
            return get_optimizer_instance("Ftrl", capped)
        return get_optimizer_instance(self.optimizer, 0.2 if is_alone else capped)


class Deep(NamedTuple):
    """A network of dense layers."""

    columns: list[AnyColumn]
    optimizer: OptimizerSpec
    partitioner: Partitioner | None
    hidden_units: list[int]
    activation: Activation
    dropout: float | None
    batch_norm: bool

    def scope(self, config: RunConfig) -> Any:
        return variable_scope("dnn", partitioner=_by_ps(config))

    def logits(self, features: Features, mode: str, config: RunConfig, units: int) -> Tensor:
        partitioner = self.partitioner or _by_ps(config, min_slice_size=_TABLE_PART_BYTES)
        layout = self.hidden_units, self.columns, self.activation, self.dropout
        return dnn_logit_fn_builder(units, *layout, partitioner, self.batch_norm)(features, mode)

    def make_optimizer(self, is_alone: bool) -> Optimizer:
        return get_optimizer_instance(self.optimizer, 0.05 if is_alone else 0.001)


def _check_features(features: Features) -> None:
    if not isinstance(features, Mapping):
        raise ValueError(f"features must be a dict of tensors, not {type(features).__name__}")


def _finish(
    head: Any, features: Features, labels: Any, mode: str, logits: Tensor, **training: Any
) -> EstimatorSpec:
    if isinstance(head, Head):
        training["update_ops"] = get_collection(GraphKeys.UPDATE_OPS)
    spec: EstimatorSpec = head.create_estimator_spec(
        features=features, mode=mode, logits=logits, labels=labels, **training
    )
    return spec


def single_model(head: Any, body: Wide | Deep) -> ModelFn:
    def model_fn(features: Features, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        _check_features(features)
        # The optimizer's slots have this scope in their names.
        with body.scope(config):
            logits = body.logits(features, mode, config, head.logits_dimension)
            optimizer = body.make_optimizer(is_alone=True)
            return _finish(head, features, labels, mode, logits, optimizer=optimizer)

    return model_fn


def combined_model(head: Any, wide: Wide, deep: Deep) -> ModelFn:
    """The sum of both models' logits. Each has its own optimizer, and one may have no columns."""
    bodies: list[Wide | Deep] = [body for body in (deep, wide) if body.columns]
    if not bodies:
        raise ValueError("Either linear_feature_columns or dnn_feature_columns must be defined")
    if deep.columns and not deep.hidden_units:
        raise ValueError("dnn_hidden_units must be defined when dnn_feature_columns is")

    def model_fn(features: Features, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        _check_features(features)
        terms, trainers = [], []
        for body in bodies:
            optimizer = body.make_optimizer(is_alone=False)
            if isinstance(optimizer, SyncReplicasOptimizer):
                raise ValueError("SyncReplicasOptimizer cannot be one of a model's two optimizers")
            with body.scope(config) as scope:
                terms.append(body.logits(features, mode, config, head.logits_dimension))
                if body is wide:
                    summarize_layer(terms[-1], scope.name)
            trainers.append(
                (optimizer, get_collection(GraphKeys.TRAINABLE_VARIABLES, scope.name + "/"))
            )

        def train(loss: Tensor) -> Tensor:
            updates = [optimizer.minimize(loss, var_list=own) for optimizer, own in trainers]
            with control_dependencies(updates):
                step: Tensor = assign_add(get_global_step(), 1)
            return step

        logits = functools.reduce(elementwise.add, terms)
        return _finish(head, features, labels, mode, logits, train_op_fn=train)

    return model_fn


def _batch_size(features: Features) -> Tensor:
    if not features:
        raise ValueError("A baseline model needs a feature, to know the size of the batch")
    first = convert_to_tensor_or_sparse_tensor(next(iter(features.values())))
    shape = first.dense_shape if isinstance(first, SparseTensor) else arrays.shape(first)
    return elementwise.to_int32(shape[0])


def baseline_model(head: Any, optimizer: OptimizerSpec) -> ModelFn:
    """The same logits for every example."""

    def model_fn(features: Features, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        _check_features(features)
        with variable_scope("baseline"):
            bias = get_variable("bias", [head.logits_dimension], initializer=Zeros())
            logits = bias * sources.ones([_batch_size(features), 1])
        made = get_optimizer_instance(optimizer, 0.3)
        return _finish(head, features, labels, mode, logits, optimizer=made)

    return model_fn
