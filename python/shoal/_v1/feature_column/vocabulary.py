"""Columns whose ids are positions in a vocabulary."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from shoal._v1.feature_column import builtin, tensors
from shoal._v1.feature_column.categorical import OfCategories
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import init_scope
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.lookup import vocabularies
from shoal._v1.ops import elementwise
from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path

_NO_ID = -1


class _WithVocabulary(OfCategories):
    num_oov_buckets: int
    default_value: int

    def _make_table(self, key_dtype: dtypes.DType) -> Any:
        raise NotImplementedError

    def _ids_of(self, entries: SparseTensor) -> SparseTensor:
        key_dtype = dtypes.int64 if self.dtype.is_integer else dtypes.string
        with init_scope():
            table = _table_of(self, key_dtype)
        ids = table.lookup(elementwise.cast(entries.values, key_dtype))
        has_id = self.num_oov_buckets > 0 or 0 <= self.default_value < self.num_buckets
        return tensors.Entries(entries, ids, self.num_buckets if has_id else None)


@tensors.once_per_graph
def _table_of(column: _WithVocabulary, key_dtype: dtypes.DType) -> Any:
    return column._make_table(key_dtype)


def _check_unknowns(key: str, num_oov_buckets: int, has_default: bool) -> None:
    if num_oov_buckets < 0:
        raise ValueError(f"num_oov_buckets of '{key}' must not be negative: {num_oov_buckets}")
    if num_oov_buckets and has_default:
        raise ValueError(f"the column '{key}' cannot have both num_oov_buckets and default_value")


class _ListFields(NamedTuple):
    key: str
    vocabulary_list: tuple[Any, ...]
    dtype: dtypes.DType
    default_value: int
    num_oov_buckets: int


class VocabularyListCategoricalColumn(_WithVocabulary, _ListFields):
    @property
    def num_buckets(self) -> int:
        return len(self.vocabulary_list) + self.num_oov_buckets

    def _make_table(self, key_dtype: dtypes.DType) -> Any:
        return vocabularies.index_table_from_tensor(
            self.vocabulary_list,
            self.num_oov_buckets,
            self.default_value,
            dtype=key_dtype,
            name=f"{self.key}_lookup",
        )

    # A long vocabulary would be read again whenever a column around this one is looked up.
    def __hash__(self) -> int:
        return hash((self.key, len(self.vocabulary_list)))


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Iterable[Any],
    dtype: Any = None,
    default_value: int = _NO_ID,
    num_oov_buckets: int = 0,
) -> VocabularyListCategoricalColumn:
    """An unknown value gets a hashed id after the others or, without such buckets, the default."""
    builtin.check_key(key)
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    if not words:
        raise ValueError(f"the vocabulary of '{key}' is empty")
    if len(set(words)) < len(words):
        repeated = collections.Counter(words).most_common(1)[0][0]
        raise ValueError(f"the vocabulary of '{key}' has {repeated!r} more than once")
    is_text = all(isinstance(word, (str, bytes)) for word in words)
    own = builtin.category_dtype(dtypes.string if is_text else np.array(words).dtype, key)
    kind = own if dtype is None else builtin.category_dtype(dtype, key)
    if kind.is_integer != own.is_integer:
        raise ValueError(f"the column '{key}' is of {kind.name}, but its vocabulary of {own.name}")
    _check_unknowns(key, num_oov_buckets, default_value != _NO_ID)
    return VocabularyListCategoricalColumn(key, words, kind, default_value, num_oov_buckets)


class _FileFields(NamedTuple):
    key: str
    vocabulary_file: Path
    vocabulary_size: int
    num_oov_buckets: int
    dtype: dtypes.DType
    default_value: int


class VocabularyFileCategoricalColumn(_WithVocabulary, _FileFields):
    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _make_table(self, key_dtype: dtypes.DType) -> Any:
        return vocabularies.index_table_from_file(
            self.vocabulary_file,
            self.num_oov_buckets,
            self.vocabulary_size,
            self.default_value,
            key_dtype=key_dtype,
            name=f"{self.key}_lookup",
        )


def _count_lines(path: Path, key: str) -> int:
    if not gfile.exists(path):
        raise ValueError(f"the vocabulary file {path!r} of '{key}' does not exist")
    with gfile.GFile(path, "rb") as lines:
        return sum(1 for _ in lines)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: Path,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = dtypes.string,
) -> VocabularyFileCategoricalColumn:
    """The same for the first `vocabulary_size` lines of a file, or for all of them."""
    builtin.check_key(key)
    if not vocabulary_file:
        raise ValueError(f"the column '{key}' needs a vocabulary file")
    size = _count_lines(vocabulary_file, key) if vocabulary_size is None else vocabulary_size
    builtin.check_count(size, "the vocabulary's size", key)
    _check_unknowns(key, num_oov_buckets or 0, default_value is not None)
    return VocabularyFileCategoricalColumn(
        key,
        vocabulary_file,
        size,
        num_oov_buckets or 0,
        builtin.category_dtype(dtype, key),
        _NO_ID if default_value is None else default_value,
    )
