"""tf.nest."""

from shoal import _face
from shoal._framework.nest import *

__getattr__ = _face.resolver(__name__)
