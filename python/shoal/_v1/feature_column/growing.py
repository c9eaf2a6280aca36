"""The column whose ids are keys of a growing table, under DeepRec's names."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from shoal._v1.feature_column import base, builtin, tensors
from shoal._v1.feature_column.categorical import OfCategories
from shoal._v1.framework import dtypes
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.ops import elementwise, strings
from shoal._v1.storage.embedding_getter import get_embedding_variable
from shoal._v1.variables.embedding_options import EmbeddingVariableOption
from shoal._v1.variables.partitioners import fixed_size_partitioner
from shoal._v1.variables.scope import get_variable


class _KeysFields(NamedTuple):
    key: str
    dtype: dtypes.DType
    partition_num: int | None
    ev_option: EmbeddingVariableOption


class EmbeddingCategoricalColumn(OfCategories, _KeysFields):
    @property
    def num_buckets(self) -> int:
        return int(dtypes.int64.max)

    def _ids_of(self, entries: SparseTensor) -> SparseTensor:
        if self.dtype.is_integer:
            return tensors.Entries(entries, elementwise.cast(entries.values, dtypes.int64), None)
        keys = strings.string_to_hash_bucket_fast(entries.values, self.num_buckets, name="lookup")
        return tensors.Entries(entries, keys, self.num_buckets)


def categorical_column_with_embedding(
    key: str,
    dtype: Any = dtypes.string,
    partition_num: int | None = None,
    ev_option: EmbeddingVariableOption | None = None,
) -> EmbeddingCategoricalColumn:
    """An embedding column or a linear model keeps a growing table for it.

    A string's key is its hash. An integer is its own key, but for -1, which is a missing value.
    """
    builtin.check_key(key)
    if partition_num is not None:
        builtin.check_count(partition_num, "partition_num", key)
    option = ev_option or EmbeddingVariableOption()
    return EmbeddingCategoricalColumn(
        key, builtin.category_dtype(dtype, key), partition_num, option
    )


def group_embedding_column_scope(name: str | None = None) -> AbstractContextManager[None]:
    """Has nothing to do, since the planner joins the look-ups of any columns."""
    return contextlib.nullcontext()


def _get_table(
    keys: EmbeddingCategoricalColumn,
    name: str,
    shape: Any,
    dtype: Any,
    initializer: Any,
    trainable: bool,
    collections: Any = None,
    **_unset: Any,
) -> Any:
    return get_embedding_variable(
        name,
        int(shape[-1]),
        value_dtype=dtype,
        initializer=initializer,
        trainable=trainable,
        collections=collections,
        partitioner=keys.partition_num and fixed_size_partitioner(keys.partition_num),
        ev_option=keys.ev_option,
    )


def keys_in(column: base.AnyCategorical) -> EmbeddingCategoricalColumn | None:
    """The column of keys that `column` is, or gives weights or steps to."""
    inner: Any = column
    while isinstance(inner, builtin.AroundCategorical):
        inner = inner.categorical_column
    return inner if isinstance(inner, EmbeddingCategoricalColumn) else None


def table_getter(column: base.AnyCategorical) -> Callable[..., Any]:
    """What makes a table with a row for each of the column's ids. It is called as get_variable."""
    keys = keys_in(column)
    return get_variable if keys is None else functools.partial(_get_table, keys)


def table_shape(column: base.AnyCategorical, width: int) -> list[int]:
    return [width] if keys_in(column) else [base.num_buckets_of(column), width]
