"""tf.distribute.experimental: strategies, which are all refused."""

from shoal import _face
from shoal._v1.platform.strategies import (
    CentralStorageStrategy,
    MultiWorkerMirroredStrategy,
    ParameterServerStrategy,
    TPUStrategy,
)

__getattr__ = _face.resolver(__name__)
