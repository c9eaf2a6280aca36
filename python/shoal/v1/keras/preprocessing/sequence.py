"""tf.keras.preprocessing.sequence."""

from shoal import _face
from shoal._v1.keras.preprocessing import pad_sequences

__getattr__ = _face.resolver(__name__)
