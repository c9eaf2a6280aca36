"""tf.queue."""

from shoal import _face
from shoal._v1.ops.queues import *

__getattr__ = _face.resolver(__name__)
