"""tf.contrib.opt."""

from shoal import _face
from shoal._v1.train.update_rules import LazyAdamOptimizer

__getattr__ = _face.resolver(__name__)
