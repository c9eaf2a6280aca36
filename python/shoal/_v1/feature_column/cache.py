"""The features of one batch, and what columns have made of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from shoal._v1.feature_column import base
from shoal._v1.feature_column.state import ScopeState, StateManager
from shoal._v1.feature_column.tensors import with_two_axes
from shoal._v1.framework.sparse import convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor

_Result = TypeVar("_Result")


def call_with_training(method: Callable[..., _Result], *args: Any, training: Any) -> _Result:
    """Passes `training` only to a method that takes it."""
    if training is not None and "training" in inspect.signature(method).parameters:
        return method(*args, training=training)
    return method(*args)


def _old_arguments(state: StateManager | None) -> dict[str, Any]:
    if isinstance(state, ScopeState):
        return {"weight_collections": state.collections, "trainable": state.trainable}
    return {}


class FeatureTransformationCache:
    """Transforms each column once, through the second interface if it has that."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        self._features = dict(features)
        self._results: dict[Any, Any] = {}

    def get(self, key: Any, state_manager: Any = None, training: Any = None) -> Any:
        """A raw feature, with at least two axes, or what a column makes of the raw ones."""
        if key not in self._results:
            self._results[key] = self._compute(key, state_manager, training)
        return self._results[key]

    def _compute(self, key: Any, state: Any, training: Any) -> Any:
        if key in self._features:
            return with_two_axes(convert_to_tensor_or_sparse_tensor(self._features[key]), key)
        if isinstance(key, str):
            known = ", ".join(sorted(map(str, self._features)))
            raise ValueError(f"Feature {key} is not in features dictionary, which has: {known}")
        if not isinstance(key, base.AnyColumn):
            raise TypeError(f"a key is a string or a feature column, not {key!r}")
        column: Any = key
        if self._asks_as_v1(column):
            return column._transform_feature(self)
        return call_with_training(column.transform_feature, self, state, training=training)

    def _asks_as_v1(self, column: base.AnyColumn) -> bool:
        return not isinstance(column, base.FeatureColumn)

    # These three call a column of either interface.

    def sparse_tensors(self, column: Any, state: StateManager | None) -> base.IdWeightPair:
        if self._asks_as_v1(column):
            return base.IdWeightPair(*column._get_sparse_tensors(self, **_old_arguments(state)))
        return base.IdWeightPair(*column.get_sparse_tensors(self, state))

    def dense_tensor(self, column: Any, state: StateManager, training: Any = None) -> Tensor:
        if self._asks_as_v1(column):
            tensor: Tensor = column._get_dense_tensor(self, **_old_arguments(state))
        else:
            self._prepare(column, state)
            tensor = call_with_training(column.get_dense_tensor, self, state, training=training)
        return tensor

    def sequence(self, column: Any, state: StateManager, training: Any = None) -> base.Steps:
        if self._asks_as_v1(column):
            return base.Steps(*column._get_sequence_dense_tensor(self, **_old_arguments(state)))
        self._prepare(column, state)
        method = column.get_sequence_dense_tensor
        return base.Steps(*call_with_training(method, self, state, training=training))

    def _prepare(self, column: base.FeatureColumn, state: StateManager) -> None:
        """A layer has made its columns' variables when it was built."""


class LazyBuilder(FeatureTransformationCache):
    """The same, through the first interface wherever a column has that."""

    def _asks_as_v1(self, column: base.AnyColumn) -> bool:
        return isinstance(column, base.FeatureColumnV1)

    def _prepare(self, column: base.FeatureColumn, state: StateManager) -> None:
        column.create_state(state)
