"""tf.contrib.training."""

from shoal import _face
from shoal._v1.contrib.hparams import HParams

__getattr__ = _face.resolver(__name__)
