"""tf.lookup."""

from shoal import _face
from shoal._v1.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from shoal._v1.lookup.tables import StaticHashTable
from shoal._v1.lookup.vocabularies import StaticVocabularyTable

__getattr__ = _face.resolver(__name__)
