"""tf.distribute: its Server, the reader of TF_CONFIG, and strategies, which are all refused."""

from shoal import _face
from shoal._v1.client.server import Server
from shoal._v1.platform.strategies import (
    MirroredStrategy,
    OneDeviceStrategy,
    Strategy,
    has_strategy,
)

__getattr__ = _face.resolver(__name__)
