"""From features to logits: the linear model and the network, with their summaries."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shoal._v1.estimator.canned.targets import Features
from shoal._v1.estimator.spec import ModeKeys
from shoal._v1.feature_column.base import AnyColumn
from shoal._v1.feature_column.models import input_layer, linear_model
from shoal._v1.framework.context import colocate_with
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn import layers
from shoal._v1.nn.activations import zero_fraction
from shoal._v1.ops import arrays, elementwise, reductions
from shoal._v1.storage import summaries
from shoal._v1.variables.embedding_variable import is_growing
from shoal._v1.variables.initializers import GlorotUniform
from shoal._v1.variables.partitioned import all_parts
from shoal._v1.variables.partitioners import Partitioner
from shoal._v1.variables.scope import get_variable_scope, variable_scope
from shoal._v1.variables.variable import Variable

Columns = Iterable[AnyColumn]
Activation = Callable[[Tensor], Tensor] | None

_BATCH_NORM_MOMENTUM = 0.999


def summarize_layer(outputs: Tensor, tag: str) -> None:
    summaries.scalar(f"{tag}/fraction_of_zero_values", zero_fraction(outputs))
    summaries.histogram(f"{tag}/activation", outputs)


def _share_of_zeros(parts: Sequence[Variable]) -> Tensor:
    counts = []
    for part in parts:
        # Only the count leaves the variable's task.
        with colocate_with(part):
            counts.append(reductions.count_nonzero(part))
    size = sum(math.prod(part.shape.as_list()) for part in parts)
    return elementwise.to_float(size - elementwise.add_n(counts)) / size


def linear_logit_fn_builder(
    units: int, feature_columns: Columns, sparse_combiner: str = "sum"
) -> Callable[[Features], Tensor]:
    """A function from features to `units` logits for each example."""

    def logits_of(features: Features) -> Tensor:
        made: dict[Any, Any] = {}
        with variable_scope(get_variable_scope(), use_resource=True, auxiliary_name_scope=False):
            logits = linear_model(
                features, feature_columns, units, sparse_combiner, cols_to_vars=made
            )
        bias = arrays.concat(all_parts(made.pop("bias")), 0)
        if units == 1:
            summaries.scalar("bias", bias[0])
        else:
            summaries.histogram("bias", bias)
        weights = all_parts([variable for own in made.values() for variable in own])
        if fixed := [part for part in weights if not is_growing(part)]:
            summaries.scalar("fraction_of_zero_weights", _share_of_zeros(fixed))
        return logits

    return logits_of


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Columns,
    activation_fn: Activation,
    dropout: float | None,
    input_layer_partitioner: Partitioner | None,
    batch_norm: bool,
) -> Callable[[Features, str], Tensor]:
    """A function from features and a mode to `units` logits for each example.

    A hidden layer is dense with `activation_fn`, then has dropout, and then batch normalization.
    """
    if not isinstance(units, int):
        raise ValueError(f"units must be an int, not {units!r}")
    widths = list(hidden_units)

    def dense(inputs: Tensor, width: int, activation: Activation, scope: Any) -> Tensor:
        layer = layers.Dense(width, activation, kernel_initializer=GlorotUniform(), _scope=scope)
        outputs: Tensor = layer(inputs)
        return outputs

    def network(features: Features, training: bool) -> Tensor:
        with variable_scope("input_from_feature_columns", partitioner=input_layer_partitioner):
            net = input_layer(features, feature_columns)
        for depth, width in enumerate(widths):
            with variable_scope(f"hiddenlayer_{depth}") as scope:
                net = dense(net, width, activation_fn, scope)
                if dropout is not None and training:
                    net = layers.dropout(net, dropout, training=True)
                if batch_norm:
                    net = layers.batch_normalization(
                        net,
                        momentum=_BATCH_NORM_MOMENTUM,
                        training=training,
                        name=f"batchnorm_{depth}",
                    )
            summarize_layer(net, scope.name)
        with variable_scope("logits") as scope:
            logits = dense(net, units, None, scope)
        summarize_layer(logits, scope.name)
        return logits

    def logits_of(features: Features, mode: str) -> Tensor:
        with variable_scope(get_variable_scope(), use_resource=True, auxiliary_name_scope=False):
            return network(features, mode == ModeKeys.TRAIN)

    return logits_of
