"""tf.sets."""

from shoal import _face
from shoal._v1.ops.sets import difference, intersection, size, union

set_difference, set_intersection, set_size, set_union = difference, intersection, size, union

__getattr__ = _face.resolver(__name__)
