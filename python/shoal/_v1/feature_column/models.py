"""The functions that build a model's first layer from columns, in the current variable scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from shoal._v1.feature_column import base, growing, joining, tensors
from shoal._v1.feature_column.cache import LazyBuilder
from shoal._v1.feature_column.state import ScopeState
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise, linalg
from shoal._v1.variables.initializers import Zeros
from shoal._v1.variables.partitioned import parts_of
from shoal._v1.variables.scope import AUTO_REUSE, VariableScope, get_variable, variable_scope

Features = Mapping[str, Any]


def _model_state(collections: Iterable[str] | None, trainable: bool) -> ScopeState:
    usual = GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES
    return ScopeState([*(collections or ()), *usual], trainable)


def _new_scope(
    name: str, features: Features | None = None
) -> AbstractContextManager[VariableScope]:
    return variable_scope(None, name, features and list(features.values()))


def _dense_rows(column: Any, builder: LazyBuilder, state: ScopeState) -> Tensor:
    tensor = builder.dense_tensor(column, state)
    return tensors.as_matrix(tensor, base.width_of(column), column.name)


def input_layer(
    features: Features,
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
    cols_to_output_tensors: dict[Any, Tensor] | None = None,
    *,
    scope: str | VariableScope | None = None,
) -> Tensor:
    """A matrix with a row for each example: the dense columns, in the order of their names.

    The two dicts, if given, are filled with each column's variables and its part of the matrix.
    """
    columns = joining.sorted_columns(feature_columns, base.AnyDense)
    builder, state = LazyBuilder(features), _model_state(weight_collections, trainable)
    outputs = {}
    with variable_scope(scope, "input_layer", list(features.values())):
        for column in columns:
            with _new_scope(base.scope_name_of(column)) as own:
                outputs[column] = _dense_rows(column, builder, state)
            if cols_to_vars is not None:
                cols_to_vars[column] = own.global_variables()
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return joining.side_by_side(outputs)


def sequence_input_layer(
    features: Features,
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
) -> tuple[Tensor, Tensor]:
    """The same with a row for each step of each example, and the examples' lengths."""
    columns = joining.sorted_columns(feature_columns, base.AnySequenceDense)
    builder, state = LazyBuilder(features), ScopeState(weight_collections, trainable)
    outputs = {}
    with _new_scope("sequence_input_layer", features):
        for column in columns:
            with _new_scope(base.scope_name_of(column)):
                outputs[column] = builder.sequence(column, state)
        return joining.steps_side_by_side(outputs)


def _linear_scope_name(column: Any) -> str:
    """TensorFlow makes the name unique in the caller's scope, and checkpoints have the result."""
    with variable_scope(None, base.scope_name_of(column), auxiliary_name_scope=False) as scope:
        return scope.name.rpartition("/")[2]


def _zeros(
    name: str, shape: list[int], state: ScopeState, getter: Callable[..., Any] = get_variable
) -> Any:
    return getter(
        name,
        shape,
        dtypes.float32,
        Zeros(),
        trainable=state.trainable,
        collections=state.collections,
    )


def _weighted_sum(
    column: Any, builder: LazyBuilder, state: ScopeState, units: int, combiner: str
) -> Tensor:
    if isinstance(column, base.AnyCategorical):
        shape = growing.table_shape(column, units)
        weights = _zeros("weights", shape, state, growing.table_getter(column))
        pair = builder.sparse_tensors(column, state)
        return tensors.combined_rows(weights, pair, combiner, by_example=True)
    weights = _zeros("weights", [base.width_of(column), units], state)
    return linalg.matmul(_dense_rows(column, builder, state), weights, name="weighted_sum")


def linear_model(
    features: Features,
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
) -> Tensor:
    """`units` weighted sums of dense and categorical columns, plus a bias. All start at zero."""
    columns = joining.sorted_columns(feature_columns, base.AnyDense | base.AnyCategorical)
    builder, state = LazyBuilder(features), _model_state(weight_collections, trainable)
    names = {column: _linear_scope_name(column) for column in columns}
    sums = {}
    with _new_scope("linear_model", features):
        for column in sorted(columns, key=names.__getitem__):
            with _new_scope(names[column]) as own:
                sums[column] = _weighted_sum(column, builder, state, units, sparse_combiner)
            if cols_to_vars is not None:
                cols_to_vars[column] = own.global_variables()
        joining.check_batches(sums)
        total = elementwise.add_n(list(sums.values()), name="weighted_sum_no_bias")
        bias = _zeros("bias_weights", [units], state)
        if cols_to_vars is not None:
            cols_to_vars["bias"] = parts_of(bias)
        return apply("BiasAdd", total, bias, name="weighted_sum")


def transform_features(features: Features, feature_columns: Iterable[Any]) -> dict[Any, Any]:
    """What each column makes of the raw features, before any variable is applied."""
    builder, results = LazyBuilder(features), {}
    with name_scope(None, "transform_features", list(features.values())):
        for column in sorted(feature_columns, key=lambda column: column.name):
            with name_scope(column.name):
                results[column] = builder.get(column, ScopeState())
    return results


class InputLayer:
    """input_layer as an object, all of whose calls share their variables."""

    def __init__(
        self,
        feature_columns: Any,
        weight_collections: Iterable[str] | None = None,
        trainable: bool = True,
        cols_to_vars: dict[Any, Any] | None = None,
        name: str = "feature_column_input_layer",
        create_scope_now: bool = True,
    ) -> None:
        self.name = name
        self._arguments = feature_columns, weight_collections, trainable, cols_to_vars
        self._scope = self._open() if create_scope_now else None

    def _open(self) -> VariableScope:
        with variable_scope(None, self.name, auxiliary_name_scope=False) as scope:
            scope.reuse = scope.reuse or AUTO_REUSE
            return scope

    def __call__(self, features: Features) -> Tensor:
        self._scope = self._scope or self._open()
        return input_layer(features, *self._arguments, scope=self._scope)

    @property
    def variables(self) -> list[Any]:
        return self._scope.global_variables() if self._scope else []

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if not variable.trainable]

    weights = variables
    trainable_weights = trainable_variables
    non_trainable_weights = non_trainable_variables
