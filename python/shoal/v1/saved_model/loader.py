"""tf.saved_model.loader."""

from shoal import _face
from shoal._v1.saved_model.loader import load, maybe_saved_model_directory

__getattr__ = _face.resolver(__name__)
