"""Tables between the words of a vocabulary and their ids, with hashed ids for other words."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import init_scope, name_scope
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.lookup.initializers import (
    KeyValueTensorInitializer,
    TableInitializerBase,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileStringTableInitializer,
)
from shoal._v1.lookup.interface import Keys, LookupInterface, map_keys, refuse_anonymous
from shoal._v1.lookup.tables import StaticHashTable
from shoal._v1.ops import arrays, checks, elementwise, sources, strings


class HasherSpec(NamedTuple):
    """`hasher` is "fasthash", "legacy", or "stronghash" with a `key` of two integers."""

    hasher: str
    key: Sequence[int] | None


FastHashSpec = HasherSpec("fasthash", None)


class StrongHashSpec(HasherSpec):
    __slots__ = ()

    def __new__(cls, key: Sequence[int]) -> Self:
        if len(key) != 2:
            raise ValueError(f"key must have 2 members, not {len(key)}")
        if not all(isinstance(word, numbers.Integral) for word in key):
            raise TypeError(f"key must hold integers, not {key!r}")
        return super().__new__(cls, "stronghash", key)


def _hash_buckets(spec: HasherSpec, texts: Tensor, count: int) -> Tensor:
    if spec.hasher == "fasthash":
        return strings.string_to_hash_bucket_fast(texts, count, "hash_bucket")
    if spec.hasher == "legacy":
        return strings.string_to_hash_bucket(texts, count, "hash_bucket")
    if spec.hasher == "stronghash" and spec.key:
        return strings.string_to_hash_bucket_strong(texts, count, spec.key, "hash_bucket")
    raise ValueError(f"there is no such hasher: {spec!r}")


def _held_dtype(key_dtype: Any) -> dtypes.DType:
    """The type in which a vocabulary holds such keys."""
    dtype = dtypes.as_base_dtype(key_dtype)
    if not dtype.is_integer and dtype != dtypes.string:
        raise TypeError(f"a vocabulary holds strings or integers, not {dtype.name}")
    return dtypes.int64 if dtype.is_integer else dtype


class IdTableWithHashBuckets(LookupInterface):
    """A key that `table` lacks gets the table's size plus its hash, modulo `num_oov_buckets`.

    An integer is hashed as its decimal text. With no table, every key is hashed.
    """

    def __init__(
        self,
        table: StaticHashTable | None,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        super().__init__(key_dtype or (table.key_dtype if table else dtypes.string), dtypes.int64)
        held = _held_dtype(self.key_dtype)
        if table is None and num_oov_buckets <= 0:
            raise ValueError("without a table, num_oov_buckets must be above 0")
        if table is not None and (table.key_dtype, table.value_dtype) != (held, dtypes.int64):
            raise TypeError(
                f"the table must map {held.name} to int64, "
                f"not {table.key_dtype.name} to {table.value_dtype.name}"
            )
        if not isinstance(hasher_spec, HasherSpec):
            raise TypeError(f"hasher_spec must be a HasherSpec, not {hasher_spec!r}")
        self._table, self._num_oov_buckets, self._hasher_spec = table, num_oov_buckets, hasher_spec
        full_name = name or (table.name if table else "hash_bucket")
        self.name = full_name.rstrip("/").rpartition("/")[2]
        self.resource_handle = table.resource_handle if table else None

    @property
    def initializer(self) -> Operation:
        return self._table.initializer if self._table else checks.no_op("init")

    init = initializer

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size"):
            known = self._table.size() if self._table else constant(0, dtypes.int64)
            return elementwise.add(known, self._num_oov_buckets)

    def lookup(self, keys: Keys, name: str | None = None) -> Any:
        with name_scope(name, f"{self.name}_Lookup"):
            return map_keys(keys, self.key_dtype, self._ids)

    def _ids(self, keys: Tensor) -> Tensor:
        keys = elementwise.cast(keys, _held_dtype(self.key_dtype))
        known: Tensor | None = self._table.lookup(keys) if self._table else None
        if known is not None and self._num_oov_buckets == 0:
            return known
        texts = strings.as_string(keys) if keys.dtype.is_integer else keys
        buckets = _hash_buckets(self._hasher_spec, texts, self._num_oov_buckets)
        if self._table is None:
            return buckets
        is_known = elementwise.not_equal(known, self._table.default_value)
        return apply("Select", is_known, known, elementwise.add(buckets, self._table.size()))


class StaticVocabularyTable(IdTableWithHashBuckets):
    def __init__(
        self,
        initializer: TableInitializerBase | None,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        refuse_anonymous(experimental_is_anonymous)
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be above 0, not {num_oov_buckets}")
        if initializer and initializer.value_dtype != dtypes.int64:
            raise TypeError(f"a vocabulary's ids are int64, not {initializer.value_dtype.name}")
        table = StaticHashTable(initializer, -1) if initializer else None
        super().__init__(table, num_oov_buckets, name=name, key_dtype=lookup_key_dtype)


StaticVocabularyTableV1 = StaticVocabularyTable


def _id_table(
    source: TableInitializerBase,
    num_oov_buckets: int,
    default_value: TensorLike,
    hasher_spec: HasherSpec,
    key_dtype: Any,
) -> StaticHashTable | IdTableWithHashBuckets:
    if num_oov_buckets < 0:
        raise ValueError(f"num_oov_buckets must be at least 0, not {num_oov_buckets}")
    if not num_oov_buckets:
        return StaticHashTable(source, default_value)
    # No key gets the default, which must differ from every id.
    table = StaticHashTable(source, -1)
    return IdTableWithHashBuckets(table, num_oov_buckets, hasher_spec, key_dtype=key_dtype)


def _numbered(vocabulary_list: TensorLike, dtype: Any) -> tuple[Tensor, Tensor]:
    if vocabulary_list is None:
        raise ValueError("vocabulary_list must be given")
    held = _held_dtype(dtype)
    words = convert_to_tensor(vocabulary_list, preferred_dtype=held)
    if not (words.dtype.is_integer if held.is_integer else words.dtype.base_dtype == held):
        raise ValueError(f"the vocabulary must hold {held.name}, not {words.dtype.name}")
    count = arrays.size(words, out_type=dtypes.int64)
    return elementwise.cast(words, held), sources.range(count, dtype=dtypes.int64)


def index_table_from_tensor(
    vocabulary_list: TensorLike,
    num_oov_buckets: int = 0,
    default_value: TensorLike = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> StaticHashTable | IdTableWithHashBuckets:
    """From each word to its position. Others get hashed ids, or else the default."""
    with init_scope(), name_scope(name, "string_to_index"):
        source = KeyValueTensorInitializer(*_numbered(vocabulary_list, dtype), name="table_init")
        return _id_table(source, num_oov_buckets, default_value, hasher_spec, dtype)


def index_table_from_file(
    vocabulary_file: TensorLike = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: TensorLike = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> StaticHashTable | IdTableWithHashBuckets:
    """Like index_table_from_tensor, with a word on each line."""
    columns = key_column_index, value_column_index
    with name_scope(name, "string_to_index"):
        source = TextFileIdTableInitializer(
            vocabulary_file, *columns, vocab_size, delimiter, "table_init", _held_dtype(key_dtype)
        )
        return _id_table(source, num_oov_buckets, default_value, hasher_spec, key_dtype)


def index_to_string_table_from_tensor(
    vocabulary_list: TensorLike, default_value: TensorLike = "UNK", name: str | None = None
) -> StaticHashTable:
    with init_scope(), name_scope(name, "index_to_string"):
        words, ids = _numbered(vocabulary_list, dtypes.string)
        return StaticHashTable(
            KeyValueTensorInitializer(ids, words, name="table_init"), default_value
        )


def index_to_string_table_from_file(
    vocabulary_file: TensorLike,
    vocab_size: int | None = None,
    default_value: TensorLike = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    columns = key_column_index, value_column_index
    with name_scope(name, "index_to_string"):
        source = TextFileStringTableInitializer(
            vocabulary_file, *columns, vocab_size, delimiter, "table_init"
        )
        return StaticHashTable(source, default_value)
