"""tf.contrib: the parts of TensorFlow 1's that programs use most."""

from shoal import _face

__getattr__ = _face.resolver(__name__)
