"""The names and the arguments that only tf.contrib.lookup has."""

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike
from shoal._v1.lookup import vocabularies
from shoal._v1.lookup.initializers import TableInitializerBase
from shoal._v1.lookup.interface import Keys, LookupInterface
from shoal._v1.lookup.tables import StaticHashTable
from shoal._v1.lookup.vocabularies import FastHashSpec, HasherSpec


class HashTable(StaticHashTable):
    """Graphs that give the same `shared_name` on the same task share the table."""

    def __init__(
        self,
        initializer: TableInitializerBase,
        default_value: TensorLike,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        self._given_shared_name = shared_name
        super().__init__(initializer, default_value, name)


def index_table_from_tensor(
    mapping: TensorLike,
    num_oov_buckets: int = 0,
    default_value: TensorLike = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> LookupInterface:
    return vocabularies.index_table_from_tensor(
        mapping, num_oov_buckets, default_value, hasher_spec, dtype, name
    )


def string_to_index_table_from_tensor(
    mapping: TensorLike,
    num_oov_buckets: int = 0,
    default_value: TensorLike = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    name: str | None = None,
) -> LookupInterface:
    return index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index_table_from_file(
    vocabulary_file: TensorLike = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: TensorLike = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    name: str | None = None,
) -> LookupInterface:
    return vocabularies.index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )


def index_to_string_table_from_tensor(
    mapping: TensorLike, default_value: TensorLike = "UNK", name: str | None = None
) -> StaticHashTable:
    return vocabularies.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index(
    tensor: Keys, mapping: TensorLike, default_value: TensorLike = -1, name: str | None = None
) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: Keys, mapping: TensorLike, default_value: TensorLike = "UNK", name: str | None = None
) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
