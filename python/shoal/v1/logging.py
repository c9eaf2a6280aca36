"""tf.logging."""

from shoal import _face
from shoal._v1.platform.logging import *

__getattr__ = _face.resolver(__name__)
