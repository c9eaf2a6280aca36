"""tf.saved_model.tag_constants."""

from shoal import _face
from shoal._v1.saved_model.constants import GPU, SERVING, TPU, TRAINING

__getattr__ = _face.resolver(__name__)
