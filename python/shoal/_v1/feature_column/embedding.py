"""Columns that make dense rows of a categorical column's ids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._v1.feature_column import base, builtin, growing, tensors
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.categorical import WeightedCategoricalColumn
from shoal._v1.feature_column.sequence import SequenceCategoricalColumn, sequence_lengths
from shoal._v1.feature_column.state import StateManager
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import add_to_collection, get_collection
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.storage.paths import Path
from shoal._v1.storage.warm_start import init_from_checkpoint
from shoal._v1.variables.initializers import TruncatedNormal
from shoal._v1.variables.partitioned import parts_of

_TABLE = "embedding_weights"


class _OfIds(builtin.AroundCategorical, builtin.Dense, builtin.SequenceDense):
    """It gives a row for each example or, around a sequence column, for each step."""

    def _rows(self, pair: base.Pair, state: StateManager) -> Tensor:
        raise NotImplementedError

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        return transformation_cache.get(self.categorical_column, state_manager)

    def get_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Tensor:
        if isinstance(self.categorical_column, SequenceCategoricalColumn):
            raise ValueError(
                f"the column '{self.name}' is of a sequence: give it to sequence_input_layer or "
                "SequenceFeatures, or make it from a categorical_column_with_*"
            )
        pair = transformation_cache.sparse_tensors(self.categorical_column, state_manager)
        return self._rows(pair, state_manager)

    def get_sequence_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Steps:
        if not isinstance(self.categorical_column, SequenceCategoricalColumn):
            raise ValueError(
                f"the column '{self.name}' is not of a sequence: make it from a "
                "sequence_categorical_column_with_*"
            )
        pair = transformation_cache.sparse_tensors(self.categorical_column, state_manager)
        return base.Steps(self._rows(pair, state_manager), sequence_lengths(pair.id_tensor))


class _IndicatorFields(NamedTuple):
    categorical_column: base.AnyCategorical


class IndicatorColumn(_OfIds, _IndicatorFields):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([1, base.num_buckets_of(self.categorical_column)])

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        pair = transformation_cache.sparse_tensors(self.categorical_column, state_manager)
        return self._rows(pair, state_manager)

    def _rows(self, pair: base.Pair, state: StateManager) -> Tensor:
        return tensors.multi_hot(pair, base.num_buckets_of(self.categorical_column))


def indicator_column(categorical_column: base.AnyCategorical) -> IndicatorColumn:
    """How often each id appears, or the sum of its weights."""
    builtin.check_categorical(categorical_column, "indicator_column")
    if growing.keys_in(categorical_column):
        raise ValueError(f"'{categorical_column.name}' has any number of ids: embed it instead")
    return IndicatorColumn(categorical_column)


class _Embedded(_OfIds):
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: Path | None
    tensor_name_in_ckpt: str | None
    max_norm: Any
    trainable: bool
    use_safe_embedding_lookup: bool

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([self.dimension])

    def _table_shape(self) -> list[int]:
        return growing.table_shape(self.categorical_column, self.dimension)

    def create_state(self, state_manager: StateManager) -> None:
        table = state_manager.create_variable(
            self,
            name=_TABLE,
            shape=self._table_shape(),
            dtype=dtypes.float32,
            trainable=self.trainable,
            initializer=self.initializer,
            getter=growing.table_getter(self.categorical_column),
        )
        if self.ckpt_to_load_from is not None and self.tensor_name_in_ckpt is not None:
            init_from_checkpoint(
                self.ckpt_to_load_from, {self.tensor_name_in_ckpt: parts_of(table)}
            )

    def _rows(self, pair: base.Pair, state: StateManager) -> Tensor:
        return self._get_dense_tensor_internal_helper(pair, state.get_variable(self, _TABLE))

    def _get_dense_tensor_internal_helper(
        self, sparse_tensors: base.Pair, embedding_weights: Any
    ) -> Tensor:
        """Programs override it, under this name, to look rows up in their own way."""
        return tensors.combined_rows(
            embedding_weights,
            sparse_tensors,
            self.combiner,
            self.max_norm,
            is_safe=self.use_safe_embedding_lookup,
        )


class _EmbeddingFields(NamedTuple):
    categorical_column: base.AnyCategorical
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: Path | None
    tensor_name_in_ckpt: str | None
    max_norm: Any
    trainable: bool
    use_safe_embedding_lookup: bool = True


class EmbeddingColumn(_Embedded, _EmbeddingFields):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_embedding"


def embedding_column(
    categorical_column: base.AnyCategorical,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: Path | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
    use_safe_embedding_lookup: bool = True,
) -> EmbeddingColumn:
    """The "mean", "sum" or "sqrtn" of the ids' rows in a table, or zeros if there is no id."""
    builtin.check_categorical(categorical_column, "embedding_column")
    name = categorical_column.name
    builtin.check_count(dimension, "the embedding's dimension", name)
    if (ckpt_to_load_from is None) != (tensor_name_in_ckpt is None):
        raise ValueError(
            f"'{name}' needs both ckpt_to_load_from and tensor_name_in_ckpt, or neither"
        )
    if initializer is None:
        initializer = TruncatedNormal(stddev=1 / math.sqrt(dimension))
    if not callable(initializer):
        raise ValueError(f"the initializer of '{name}' must be callable, not {initializer!r}")
    return EmbeddingColumn(
        categorical_column,
        dimension,
        combiner,
        initializer,
        ckpt_to_load_from,
        tensor_name_in_ckpt,
        max_norm,
        trainable,
        use_safe_embedding_lookup,
    )


class _SharedFields(NamedTuple):
    categorical_column: base.AnyCategorical
    dimension: int
    combiner: str
    initializer: Any
    shared_embedding_collection_name: str
    ckpt_to_load_from: Path | None
    tensor_name_in_ckpt: str | None
    max_norm: Any
    trainable: bool
    use_safe_embedding_lookup: bool = True


class SharedEmbeddingColumn(_Embedded, _SharedFields):
    """The first of the columns to be used makes the table, and leaves it in a collection."""

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_shared_embedding"

    @property
    def _var_scope_name(self) -> str:
        return self.shared_embedding_collection_name

    def create_state(self, state_manager: StateManager) -> None:
        key = self.shared_embedding_collection_name
        if not (tables := get_collection(key)):
            super().create_state(state_manager)
            add_to_collection(key, state_manager.get_variable(self, _TABLE))
        elif len(tables) == 1 and tables[0].shape == self._table_shape():
            state_manager.add_resource(self, _TABLE, tables[0])
        else:
            raise ValueError(
                f"the column '{self.name}' needs one table of shape {self._table_shape()} in the "
                f"collection '{key}', which has {tables}; give it another "
                "shared_embedding_collection_name"
            )


def _innermost(column: base.AnyCategorical) -> base.AnyCategorical:
    while isinstance(column, (WeightedCategoricalColumn, SequenceCategoricalColumn)):
        column = column.categorical_column
    return column


def shared_embedding_columns(
    categorical_columns: Sequence[base.AnyCategorical],
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: Path | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
    use_safe_embedding_lookup: bool = True,
) -> list[SharedEmbeddingColumn]:
    """An embedding column for each of the columns, in their order, all with one table."""
    options = ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable, use_safe_embedding_lookup
    columns = list(categorical_columns)
    if not columns:
        raise ValueError("shared_embedding_columns needs at least one column")
    first = embedding_column(columns[0], dimension, combiner, initializer, *options)
    for column in columns[1:]:
        builtin.check_categorical(column, "shared_embedding_columns")
        is_alike = type(_innermost(column)) is type(_innermost(columns[0]))
        if not is_alike or base.num_buckets_of(column) != base.num_buckets_of(columns[0]):
            raise ValueError(
                f"the columns '{columns[0].name}' and '{column.name}' must be of one kind, and "
                "have as many buckets, to share a table"
            )
    names = sorted(column.name for column in columns)
    key = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    return [
        SharedEmbeddingColumn(column, dimension, combiner, first.initializer, key, *options)
        for column in columns
    ]
