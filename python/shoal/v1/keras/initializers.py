"""tf.keras.initializers."""

from shoal import _face
from shoal._v1.keras.initializers import *

__getattr__ = _face.resolver(__name__)
