"""tf.saved_model.main_op."""

from shoal import _face
from shoal._v1.saved_model.main_op import main_op, main_op_with_restore

__getattr__ = _face.resolver(__name__)
