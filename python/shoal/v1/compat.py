"""tf.compat: text helpers, and `v1`, which is this same package."""

from shoal import _face, v1
from shoal._v1.framework.shapes import dimension_at_index, dimension_value
from shoal._v1.platform.text import *

__getattr__ = _face.resolver(__name__)
