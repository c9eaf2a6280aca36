"""The bases of Shoal's own columns, which give the first interface in terms of the second.

Each column is also a named tuple of its arguments, as programs expect.
"""

from __future__ import annotations

from typing import Any

from shoal._v1.feature_column import base
from shoal._v1.feature_column.cache import FeatureTransformationCache, LazyBuilder
from shoal._v1.feature_column.state import ScopeState, StateManager
from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor


class Column(base.FeatureColumn, base.FeatureColumnV1):
    _is_v2_column = True

    def _transform_feature(self, inputs: LazyBuilder) -> Any:
        return self.transform_feature(inputs, ScopeState())

    @property
    def _parse_example_spec(self) -> dict[str, Any]:
        return self.parse_example_spec

    def _new_state(self, collections: Any, trainable: bool | None) -> StateManager:
        state = ScopeState(collections, trainable)
        self.create_state(state)
        return state

    # As plain tuples, two kinds of column around the same column would be equal.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()


class Dense(Column, base.DenseColumn, base.DenseColumnV1):
    @property
    def _variable_shape(self) -> TensorShape:
        return self.variable_shape

    def _get_dense_tensor(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> Tensor:
        return self.get_dense_tensor(inputs, self._new_state(weight_collections, trainable))


class Categorical(Column, base.CategoricalColumn, base.CategoricalColumnV1):
    """By default, its transformation gives its ids."""

    def get_sparse_tensors(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Pair:
        return base.Pair(transformation_cache.get(self, state_manager), None)

    @property
    def _num_buckets(self) -> int:
        return self.num_buckets

    def _get_sparse_tensors(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> base.Pair:
        return self.get_sparse_tensors(inputs, ScopeState(weight_collections, trainable))


class SequenceDense(Column, base.SequenceDenseColumn, base.SequenceDenseColumnV1):
    def _get_sequence_dense_tensor(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> base.Steps:
        state = self._new_state(weight_collections, trainable)
        return self.get_sequence_dense_tensor(inputs, state)


class OfOneFeature(Column):
    """A column that is named after the one raw feature that it reads."""

    key: str

    @property
    def name(self) -> str:
        return self.key

    @property
    def parents(self) -> list[Any]:
        return [self.key]


class AroundCategorical(Column):
    """A column that is made from a categorical one."""

    categorical_column: base.AnyCategorical

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return base.parse_spec_of(self.categorical_column)

    @property
    def parents(self) -> list[Any]:
        return [self.categorical_column]


# Checks of the arguments that several kinds of column take.


def check_key(key: object) -> None:
    if not isinstance(key, str):
        raise ValueError(f"the key of a feature must be a string, not {key!r}")


def check_count(count: int | None, what: str, name: str) -> None:
    if count is None or count < 1:
        raise ValueError(f"{what} of the column '{name}' must be at least 1, not {count}")


def check_categorical(column: object, user: str) -> None:
    if not isinstance(column, base.AnyCategorical):
        raise ValueError(f"{user} takes a categorical column, not {column!r}")


def number_dtype(dtype: Any, key: str) -> dtypes.DType:
    kind = dtypes.as_dtype(dtype)
    if not (kind.is_integer or kind.is_floating):
        raise ValueError(f"the feature '{key}' must have integers or floats, not {kind.name}")
    return kind


def category_dtype(dtype: Any, key: str) -> dtypes.DType:
    kind = dtypes.as_dtype(dtype)
    if not (kind.is_integer or kind is dtypes.string):
        raise ValueError(f"the feature '{key}' must have strings or integers, not {kind.name}")
    return kind
