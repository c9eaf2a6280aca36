"""Columns of ids that need no table: hashed, given as they are, weighted and crossed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shoal._v1.feature_column import base, builtin, tensors
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.state import StateManager
from shoal._v1.framework import dtypes
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.ops import arrays, crosses, elementwise, slicing, strings
from shoal._v1.parsing.features import VarLenFeature


class OfCategories(builtin.OfOneFeature, builtin.Categorical):
    """A column that gives each string or integer of a raw feature an id."""

    dtype: dtypes.DType

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        feature = transformation_cache.get(self.key, state_manager)
        found = builtin.category_dtype(feature.dtype.base_dtype, self.key)
        if found.is_integer != self.dtype.is_integer:
            raise ValueError(
                f"the column '{self.key}' takes {self.dtype.name}, but its feature has {found.name}"
            )
        return _ids_by(self, tensors.present_entries(feature))

    def _ids_of(self, entries: SparseTensor) -> SparseTensor:
        raise NotImplementedError


@tensors.once_per_graph
def _ids_by(column: OfCategories, entries: SparseTensor) -> SparseTensor:
    return column._ids_of(entries)


class _HashedFields(NamedTuple):
    key: str
    hash_bucket_size: int
    dtype: dtypes.DType


class HashedCategoricalColumn(OfCategories, _HashedFields):
    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _ids_of(self, entries: SparseTensor) -> SparseTensor:
        text = strings.as_string(entries.values) if self.dtype.is_integer else entries.values
        ids = strings.string_to_hash_bucket_fast(text, self.hash_bucket_size, name="lookup")
        return tensors.Entries(entries, ids, self.num_buckets)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = dtypes.string
) -> HashedCategoricalColumn:
    """An id is the hash of a string, or of an integer's decimal text."""
    builtin.check_key(key)
    builtin.check_count(hash_bucket_size, "hash_bucket_size", key)
    return HashedCategoricalColumn(key, int(hash_bucket_size), builtin.category_dtype(dtype, key))


class _IdentityFields(NamedTuple):
    key: str
    number_buckets: int
    default_value: int | None


class IdentityCategoricalColumn(OfCategories, _IdentityFields):
    dtype = dtypes.int64

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _ids_of(self, entries: SparseTensor) -> SparseTensor:
        ids = elementwise.cast(entries.values, dtypes.int64)
        if self.default_value is None:
            return tensors.Entries(entries, ids, None)
        ids = arrays.where_v2((ids >= 0) & (ids < self.num_buckets), ids, self.default_value)
        return tensors.Entries(entries, ids, self.num_buckets)


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None
) -> IdentityCategoricalColumn:
    """The feature has the ids. One out of range becomes the default.

    Without a default, a negative id is dropped, and one too large fails a look-up.
    """
    builtin.check_key(key)
    builtin.check_count(num_buckets, "num_buckets", key)
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"the default {default_value} of '{key}' is not in [0, {num_buckets})")
    return IdentityCategoricalColumn(key, int(num_buckets), default_value)


class _WeightedFields(NamedTuple):
    categorical_column: base.AnyCategorical
    weight_feature_key: str
    dtype: dtypes.DType


class WeightedCategoricalColumn(builtin.AroundCategorical, builtin.Categorical, _WeightedFields):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec, key = super().parse_example_spec, self.weight_feature_key
        if key in spec:
            raise ValueError(f"the feature '{key}' cannot have both the ids and their weights")
        return {**spec, key: VarLenFeature(self.dtype)}

    @property
    def parents(self) -> list[Any]:
        return [self.categorical_column, self.weight_feature_key]

    @property
    def num_buckets(self) -> int:
        return base.num_buckets_of(self.categorical_column)

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        ids, _ = transformation_cache.sparse_tensors(self.categorical_column, state_manager)
        weights = transformation_cache.get(self.weight_feature_key, state_manager)
        if weights.dtype.base_dtype is not self.dtype:
            raise ValueError(
                f"the weights '{self.weight_feature_key}' must be {self.dtype.name}, but are "
                f"{weights.dtype.name}"
            )
        if not isinstance(weights, SparseTensor):
            weights = ids.with_values(slicing.gather_nd(weights, ids.indices))
        return ids, weights if self.dtype.is_floating else elementwise.cast(weights, dtypes.float32)

    def get_sparse_tensors(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Pair:
        return base.Pair(*transformation_cache.get(self, state_manager))


def weighted_categorical_column(
    categorical_column: base.AnyCategorical, weight_feature_key: str, dtype: Any = dtypes.float32
) -> WeightedCategoricalColumn:
    """Gives each id the weight that another feature has in the same place."""
    builtin.check_categorical(categorical_column, "weighted_categorical_column")
    kind = builtin.number_dtype(dtype, weight_feature_key)
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, kind)


class _CrossedFields(NamedTuple):
    keys: tuple[str | base.AnyCategorical, ...]
    hash_bucket_size: int
    hash_key: int | None


@tensors.once_per_graph
def _crossed_ids(size: int, hash_key: int | None, *inputs: Any) -> SparseTensor:
    ids = crosses.cross_hashed(list(inputs), size, hash_key)
    return tensors.Entries(ids, ids.values, size, is_ordered=True)


class CrossedColumn(builtin.Categorical, _CrossedFields):
    def _leaves(self) -> Iterator[str | base.AnyCategorical]:
        """The keys, with those of an inner cross in its place."""
        for key in self.keys:
            yield from key._leaves() if isinstance(key, CrossedColumn) else [key]

    @property
    def name(self) -> str:
        names = (key if isinstance(key, str) else key.name for key in self._leaves())
        return "_X_".join(sorted(names))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        for key in self._leaves():
            if isinstance(key, str):
                spec[key] = VarLenFeature(dtypes.string)
            else:
                spec |= base.parse_spec_of(key)
        return spec

    @property
    def parents(self) -> list[Any]:
        return list(self.keys)

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        inputs = []
        for key in self._leaves():
            if isinstance(key, str):
                inputs.append(transformation_cache.get(key, state_manager))
                continue
            ids, weights = transformation_cache.sparse_tensors(key, state_manager)
            if weights is not None:
                raise ValueError(f"the column '{key.name}' has weights, so it cannot be crossed")
            inputs.append(ids)
        return _crossed_ids(self.hash_bucket_size, self.hash_key, *inputs)


def crossed_column(
    keys: Sequence[str | base.AnyCategorical], hash_bucket_size: int, hash_key: int | None = None
) -> CrossedColumn:
    """Hashes every combination of the keys' values. A key is a raw feature's, or a column."""
    if isinstance(keys, str) or len(keys or ()) < 2:
        raise ValueError(f"a cross needs a list of at least two keys, not {keys!r}")
    for key in keys:
        if isinstance(key, HashedCategoricalColumn):
            raise ValueError(f"cross the raw feature '{key.name}': hashing twice adds collisions")
        if not isinstance(key, str):
            builtin.check_categorical(key, "besides the keys of features, crossed_column")
    column = CrossedColumn(tuple(keys), hash_bucket_size, hash_key)
    builtin.check_count(hash_bucket_size, "hash_bucket_size", column.name)
    return column._replace(hash_bucket_size=int(hash_bucket_size))
