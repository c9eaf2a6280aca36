"""tf.contrib.distribute: strategies, which are all refused."""

from shoal import _face
from shoal._v1.platform.strategies import (
    CollectiveAllReduceStrategy,
    MirroredStrategy,
    OneDeviceStrategy,
    ParameterServerStrategy,
    TPUStrategy,
)

__getattr__ = _face.resolver(__name__)
