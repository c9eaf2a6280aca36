"""tf.keras.activations."""

from shoal import _face
from shoal._v1.keras.activations import *

__getattr__ = _face.resolver(__name__)
