"""tf.keras.models."""

from shoal import _face
from shoal._v1.keras.models import Model, Sequential

__getattr__ = _face.resolver(__name__)
