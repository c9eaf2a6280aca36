"""tf.saved_model.utils."""

from shoal import _face
from shoal._v1.saved_model.signatures import build_tensor_info, get_tensor_from_tensor_info

__getattr__ = _face.resolver(__name__)
