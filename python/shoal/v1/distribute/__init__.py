"""tf.distribute: only its Server, and the reader of TF_CONFIG."""

from shoal import _face
from shoal._v1.client.server import Server

__getattr__ = _face.resolver(__name__)
