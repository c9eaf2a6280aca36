"""tf.keras.constraints."""

from shoal import _face
from shoal._v1.keras.constraints import *

__getattr__ = _face.resolver(__name__)
