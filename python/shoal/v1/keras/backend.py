"""tf.keras.backend."""

from shoal import _face
from shoal._v1.keras.backend import *
from shoal._v1.keras.state import *

__getattr__ = _face.resolver(__name__)
