"""Columns of numbers, as they are or in buckets."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._v1.feature_column import base, builtin, tensors
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.state import StateManager
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise
from shoal._v1.parsing.features import FixedLenFeature


class NumericFields(NamedTuple):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: dtypes.DType
    normalizer_fn: Callable[[Any], Any] | None


class NumericColumn(builtin.OfOneFeature, builtin.Dense, NumericFields):
    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: FixedLenFeature(self.shape, self.dtype, self.default_value)}

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape(self.shape)

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        feature = transformation_cache.get(self.key, state_manager)
        if isinstance(feature, SparseTensor):
            raise ValueError(f"the numeric feature '{self.key}' must be dense, not a SparseTensor")
        if self.normalizer_fn is not None:
            feature = self.normalizer_fn(feature)
        return elementwise.cast(feature, dtypes.float32)

    def get_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Tensor:
        tensor: Tensor = transformation_cache.get(self, state_manager)
        return tensor


def numeric_fields(
    key: str, shape: Any, default_value: Any, dtype: Any, normalizer_fn: Any
) -> NumericFields:
    """The arguments, once all but the default are checked."""
    builtin.check_key(key)
    if isinstance(shape, TensorShape):
        shape = shape.as_list()
    sizes = tuple(shape) if isinstance(shape, (list, tuple, np.ndarray)) else (shape,)
    if not all(isinstance(size, numbers.Integral) for size in sizes):
        raise TypeError(f"the shape of the feature '{key}' must have integers, but is {shape!r}")
    for size in sizes:
        builtin.check_count(size, "each size in the shape", key)
    if normalizer_fn is not None and not callable(normalizer_fn):
        raise TypeError(f"normalizer_fn of '{key}' must be callable, not {normalizer_fn!r}")
    kind = builtin.number_dtype(dtype, key)
    return NumericFields(key, tuple(map(int, sizes)), default_value, kind, normalizer_fn)


def _nested_default(value: Any, shape: tuple[int, ...], fields: NumericFields) -> Any:
    """`value` as tuples of `shape`, which can be hashed."""
    if not shape and not isinstance(value, (list, tuple)):
        if isinstance(value, int) or (isinstance(value, float) and fields.dtype.is_floating):
            return value
        raise TypeError(f"the default {value!r} of '{fields.key}' is no {fields.dtype.name}")
    if not shape or not isinstance(value, (list, tuple)) or len(value) != shape[0]:
        raise ValueError(
            f"the default of '{fields.key}' must be a number or have shape {fields.shape}, but is "
            f"{fields.default_value!r}"
        )
    return tuple(_nested_default(member, shape[1:], fields) for member in value)


def numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: Any = None,
    dtype: Any = dtypes.float32,
    normalizer_fn: Callable[[Tensor], Tensor] | None = None,
) -> NumericColumn:
    """Numbers of one shape for each example. The default is only for parsing Examples."""
    fields = numeric_fields(key, shape, default_value, dtype, normalizer_fn)
    if default_value is not None:
        plain = default_value.tolist() if hasattr(default_value, "tolist") else default_value
        if not isinstance(plain, (list, tuple)):
            plain = np.full(fields.shape, plain, object).tolist()
        fields = fields._replace(default_value=_nested_default(plain, fields.shape, fields))
    return NumericColumn(*fields)


@tensors.once_per_graph
def _bucketize(values: Tensor, boundaries: tuple[float, ...]) -> Tensor:
    return apply("Bucketize", values, boundaries=[float(x) for x in boundaries])


@tensors.once_per_graph
def _bucket_ids(buckets: Tensor, column: BucketizedColumn) -> SparseTensor:
    """Each of an example's numbers has its own range of ids."""
    width = base.width_of(column.source_column)
    ids = tensors.as_matrix(buckets, width, column.name)
    if width > 1:
        ids += np.arange(width, dtype=np.int32) * (len(column.boundaries) + 1)
    return tensors.entries_where(ids >= 0, ids, column.num_buckets)


class _BucketizedFields(NamedTuple):
    source_column: NumericColumn
    boundaries: tuple[float, ...]


class BucketizedColumn(builtin.Dense, builtin.Categorical, _BucketizedFields):
    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    @property
    def parents(self) -> list[Any]:
        return [self.source_column]

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return base.width_of(self)

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        values = transformation_cache.get(self.source_column, state_manager)
        return _bucketize(values, self.boundaries)

    def get_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Tensor:
        buckets = transformation_cache.get(self, state_manager)
        return arrays.one_hot(buckets, len(self.boundaries) + 1)

    def get_sparse_tensors(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Pair:
        return base.Pair(_bucket_ids(transformation_cache.get(self, state_manager), self), None)


def bucketized_column(
    source_column: NumericColumn, boundaries: Sequence[float]
) -> BucketizedColumn:
    """The range that each number is in. One on a boundary goes to the upper bucket."""
    if not isinstance(source_column, NumericColumn) or len(source_column.shape) > 1:
        raise ValueError(f"only a numeric column of one axis has buckets, not {source_column!r}")
    edges = tuple(boundaries) if isinstance(boundaries, (list, tuple, np.ndarray)) else ()
    if not edges or not all(low < high for low, high in itertools.pairwise(edges)):
        raise ValueError(
            f"the boundaries of '{source_column.name}' must be a sorted list of distinct numbers, "
            f"not {boundaries!r}"
        )
    return BucketizedColumn(source_column, edges)
