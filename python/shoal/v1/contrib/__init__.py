"""tf.contrib: only the old spellings of names that have since moved."""

from shoal import _face

__getattr__ = _face.resolver(__name__)
