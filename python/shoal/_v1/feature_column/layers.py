"""The Keras layers that are made of columns."""

from __future__ import annotations

from collections.abc import Mapping
from types import UnionType
from typing import Any

from shoal._v1.feature_column import base, joining, tensors
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.state import LayerState
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.layer import Layer
from shoal._v1.variables.scope import variable_scope


class _FeaturesLayer(Layer):
    _kind: type | UnionType

    def __init__(
        self,
        feature_columns: Any,
        trainable: bool = True,
        name: str | None = None,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable=trainable, name=name, **kwargs)
        self._feature_columns = joining.sorted_columns(feature_columns, self._kind)
        self._partitioner = partitioner
        self._state_manager = LayerState(self, trainable)

    def build(self, input_shape: Any) -> None:
        for column in self._feature_columns:
            with (
                variable_scope(self.name, partitioner=self._partitioner),
                variable_scope(base.scope_name_of(column)),
            ):
                column.create_state(self._state_manager)
        self.built = True

    def _width(self) -> int:
        return sum(map(base.width_of, self._feature_columns))

    def _cache_of(self, features: Any) -> FeatureTransformationCache:
        if not isinstance(features, Mapping):
            raise ValueError(f"the layer '{self.name}' takes a dict of features, not {features!r}")
        return FeatureTransformationCache(features)


class DenseFeatures(_FeaturesLayer):
    """input_layer as a layer, whose variables are resources."""

    _kind = base.DenseColumn

    def call(
        self,
        features: Mapping[str, Any],
        cols_to_output_tensors: dict[Any, Tensor] | None = None,
        training: Any = None,
    ) -> Tensor:
        cache, outputs = self._cache_of(features), {}
        for column in self._feature_columns:
            with name_scope(column.name):
                tensor = cache.dense_tensor(column, self._state_manager, training)
                outputs[column] = tensors.as_matrix(tensor, base.width_of(column), column.name)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return joining.side_by_side(outputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], self._width()


class SequenceFeatures(_FeaturesLayer):
    """The same for sequence_input_layer."""

    _kind = base.SequenceDenseColumn

    def call(self, features: Mapping[str, Any], training: Any = None) -> tuple[Tensor, Tensor]:
        cache, outputs = self._cache_of(features), {}
        for column in self._feature_columns:
            with name_scope(column.name):
                outputs[column] = cache.sequence(column, self._state_manager, training)
        return joining.steps_side_by_side(outputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], input_shape[1], self._width()
