"""tf.keras: its layers, as building blocks of a graph."""

from shoal import _face
from shoal._v1.keras.models import Input, Model, Sequential

__getattr__ = _face.resolver(__name__)
