"""tf.lookup.experimental."""

from shoal import _face
from shoal._v1.lookup.tables import DenseHashTable, MutableHashTable

__getattr__ = _face.resolver(__name__)
