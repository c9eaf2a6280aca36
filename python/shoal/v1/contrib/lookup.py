"""tf.contrib.lookup."""

from shoal import _face
from shoal._v1.lookup.initializers import (
    KeyValueTensorInitializer,
    TableInitializerBase,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileInitializer,
    TextFileStringTableInitializer,
)
from shoal._v1.lookup.interface import LookupInterface
from shoal._v1.lookup.spellings import (
    HashTable,
    index_table_from_tensor,
    index_to_string,
    index_to_string_table_from_tensor,
    string_to_index,
    string_to_index_table_from_file,
    string_to_index_table_from_tensor,
)
from shoal._v1.lookup.tables import DenseHashTable as MutableDenseHashTable
from shoal._v1.lookup.tables import MutableHashTable
from shoal._v1.lookup.vocabularies import (
    FastHashSpec,
    HasherSpec,
    IdTableWithHashBuckets,
    StrongHashSpec,
    index_table_from_file,
    index_to_string_table_from_file,
)

__getattr__ = _face.resolver(__name__)
