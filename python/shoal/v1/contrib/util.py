"""tf.contrib.util."""

from shoal import _face
from shoal._v1.framework.convert import constant_value, make_ndarray, make_tensor_proto

__getattr__ = _face.resolver(__name__)
