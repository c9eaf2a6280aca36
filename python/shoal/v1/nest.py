"""tf.nest."""

from shoal import _face
from shoal._v1.framework.nest import *

__getattr__ = _face.resolver(__name__)
