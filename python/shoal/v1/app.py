"""tf.app: the start of a program that takes flags."""

from shoal import _face
from shoal._v1.platform.app import run
from shoal.v1 import flags

__getattr__ = _face.resolver(__name__)
