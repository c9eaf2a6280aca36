"""Columns that keep the steps of a sequence apart, for a recurrent model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

from shoal._v1.feature_column import base, builtin, categorical, numeric, tensors, vocabulary
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.state import StateManager
from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, reductions, segments, sparse, sparse_layout
from shoal._v1.parsing.features import VarLenFeature

_Arguments = ParamSpec("_Arguments")


def sequence_lengths(entries: SparseTensor) -> Tensor:
    """For each example, one more than the greatest index that it has on the second axis."""
    ends = entries.indices[:, 1] + 1
    longest = segments.unsorted_segment_max(ends, entries.indices[:, 0], entries.dense_shape[0])
    return elementwise.maximum(longest, 0, name="sequence_length")


@tensors.once_per_graph
def _by_step(entries: SparseTensor) -> SparseTensor:
    """The same with three axes: the example, the step, and all that a step has."""
    sizes = entries.dense_shape
    steps = sparse_layout.reshape(entries, [sizes[0], sizes[1], reductions.reduce_prod(sizes[2:])])
    steps.set_shape(entries.shape[:2].concatenate([None]))
    if isinstance(entries, tensors.Entries):
        return tensors.Entries(steps, steps.values, entries.limit, entries.is_ordered)
    return steps


class _SequenceFields(NamedTuple):
    categorical_column: base.AnyCategorical


class SequenceCategoricalColumn(builtin.AroundCategorical, builtin.Categorical, _SequenceFields):
    @property
    def name(self) -> str:
        return self.categorical_column.name

    @property
    def num_buckets(self) -> int:
        return base.num_buckets_of(self.categorical_column)

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        return transformation_cache.get(self.categorical_column, state_manager)

    def get_sparse_tensors(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Pair:
        ids, weights = transformation_cache.sparse_tensors(self.categorical_column, state_manager)
        return base.Pair(_by_step(ids), weights and _by_step(weights))


def _as_sequence(
    make: Callable[_Arguments, base.AnyCategorical],
) -> Callable[_Arguments, SequenceCategoricalColumn]:
    @functools.wraps(make)
    def function(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> SequenceCategoricalColumn:
        return SequenceCategoricalColumn(make(*args, **kwargs))

    function.__name__ = function.__qualname__ = f"sequence_{make.__name__}"
    return function


sequence_categorical_column_with_hash_bucket = _as_sequence(
    categorical.categorical_column_with_hash_bucket
)
sequence_categorical_column_with_identity = _as_sequence(
    categorical.categorical_column_with_identity
)
sequence_categorical_column_with_vocabulary_file = _as_sequence(
    vocabulary.categorical_column_with_vocabulary_file
)
sequence_categorical_column_with_vocabulary_list = _as_sequence(
    vocabulary.categorical_column_with_vocabulary_list
)


class SequenceNumericColumn(builtin.OfOneFeature, builtin.SequenceDense, numeric.NumericFields):
    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape(self.shape)

    _variable_shape = variable_shape

    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        feature = transformation_cache.get(self.key, state_manager)
        return feature if self.normalizer_fn is None else self.normalizer_fn(feature)

    def get_sequence_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> base.Steps:
        entries = transformation_cache.get(self, state_manager)
        if not isinstance(entries, SparseTensor):
            raise TypeError(f"the sequence '{self.key}' must be a SparseTensor, not {entries!r}")
        dense = sparse.to_dense(elementwise.cast(entries, dtypes.float32), self.default_value)
        # A matrix has the numbers of its steps end to end.
        width = base.width_of(self)
        per_step = arrays.where_v2(elementwise.equal(arrays.rank(dense), 2), width, 1)
        batch, length = arrays.unstack(arrays.shape(dense)[:2], 2)
        steps = arrays.reshape(dense, [batch, length // per_step, *self.shape])
        lengths = -(-sequence_lengths(entries) // elementwise.cast(per_step, dtypes.int64))
        return base.Steps(steps, lengths)


def sequence_numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: float = 0.0,
    dtype: Any = dtypes.float32,
    normalizer_fn: Callable[[SparseTensor], SparseTensor] | None = None,
) -> SequenceNumericColumn:
    """Numbers of one shape for each step, from a sparse feature. The default pads short ones."""
    return SequenceNumericColumn(
        *numeric.numeric_fields(key, shape, default_value, dtype, normalizer_fn)
    )


def concatenate_context_input(context_input: Tensor, sequence_input: Tensor) -> Tensor:
    """Appends an example's context to each of its steps."""
    context = arrays.expand_dims(arrays.ensure_shape(context_input, [None, None]), 1)
    repeated = arrays.tile(context, [1, arrays.shape(sequence_input)[1], 1])
    return arrays.concat([sequence_input, repeated], 2)
