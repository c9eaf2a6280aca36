"""tf.saved_model.builder."""

from shoal import _face
from shoal._v1.saved_model.builder import SavedModelBuilder

__getattr__ = _face.resolver(__name__)
