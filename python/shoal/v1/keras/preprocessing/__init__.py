"""tf.keras.preprocessing."""

from shoal import _face

__getattr__ = _face.resolver(__name__)
