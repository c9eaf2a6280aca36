"""tf.contrib.training."""

from shoal import _face
from shoal._v1.contrib.hparams import HParams
from shoal._v1.storage.new_checkpoints import checkpoints_iterator, wait_for_new_checkpoint

__getattr__ = _face.resolver(__name__)
