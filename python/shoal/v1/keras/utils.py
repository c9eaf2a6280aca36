"""tf.keras.utils."""

from shoal import _face
from shoal._v1.keras.preprocessing import pad_sequences, to_categorical

__getattr__ = _face.resolver(__name__)
