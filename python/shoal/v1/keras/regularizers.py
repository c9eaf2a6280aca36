"""tf.keras.regularizers."""

from shoal import _face
from shoal._v1.keras.regularizers import *

__getattr__ = _face.resolver(__name__)
