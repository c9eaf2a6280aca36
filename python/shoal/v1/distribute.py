"""tf.distribute: only its Server."""

from shoal import _face
from shoal._client.server import Server

__getattr__ = _face.resolver(__name__)
