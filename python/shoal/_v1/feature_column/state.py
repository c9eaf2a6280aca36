"""Who keeps the variables of columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from shoal._v1.feature_column.base import FeatureColumn
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.variables.scope import get_variable


class StateManager:
    """Variables and other resources, by column and name. A subclass says how variables are made."""

    def __init__(self) -> None:
        self._held: dict[tuple[FeatureColumn, str], Any] = {}

    def create_variable(
        self,
        feature_column: FeatureColumn,
        name: str,
        shape: Any,
        dtype: Any = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
        getter: Callable[..., Any] = get_variable,
    ) -> Any:
        if self.has_resource(feature_column, name):
            raise ValueError(f"the column '{feature_column.name}' already has a variable '{name}'")
        request = {"name": name, "shape": shape, "dtype": dtype, "initializer": initializer}
        variable = self._make_variable(trainable, use_resource, getter=getter, **request)
        self.add_resource(feature_column, name, variable)
        return variable

    def _make_variable(self, trainable: bool, use_resource: bool, **request: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot make variables")

    def add_resource(self, feature_column: FeatureColumn, name: str, resource: Any) -> None:
        self._held[feature_column, name] = resource

    def has_resource(self, feature_column: FeatureColumn, name: str) -> bool:
        return (feature_column, name) in self._held

    def get_resource(self, feature_column: FeatureColumn, name: str) -> Any:
        if not self.has_resource(feature_column, name):
            raise ValueError(f"the column '{feature_column.name}' has no '{name}' yet")
        return self._held[feature_column, name]

    def get_variable(self, feature_column: FeatureColumn, name: str) -> Any:
        return self.get_resource(feature_column, name)


class ScopeState(StateManager):
    """Makes variables in the current variable scope, which decides whether they are resources."""

    def __init__(self, collections: Iterable[str] | None = None, trainable: bool | None = True):
        super().__init__()
        self.collections = list(dict.fromkeys([*(collections or ()), GraphKeys.GLOBAL_VARIABLES]))
        self.trainable = trainable is None or bool(trainable)

    def _make_variable(self, trainable: bool, use_resource: bool, **request: Any) -> Any:
        trains = self.trainable and trainable
        return request.pop("getter")(trainable=trains, collections=self.collections, **request)


class LayerState(StateManager):
    """Makes variables as the weights of a Keras layer."""

    def __init__(self, layer: Any, trainable: bool) -> None:
        super().__init__()
        self._layer, self._trainable = layer, trainable

    def _make_variable(self, trainable: bool, use_resource: bool, **request: Any) -> Any:
        return self._layer.add_weight(
            trainable=self._trainable and trainable,
            use_resource=use_resource,
            **request,
        )
