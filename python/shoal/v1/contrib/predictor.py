"""tf.contrib.predictor."""

from shoal import _face
from shoal._v1.saved_model.predictor import from_saved_model

__getattr__ = _face.resolver(__name__)
