"""tf.keras.experimental."""

from shoal import _face
from shoal._v1.feature_column.layers import SequenceFeatures

__getattr__ = _face.resolver(__name__)
