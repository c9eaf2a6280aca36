"""tf.train."""

from shoal import _face
from shoal._client.cluster import ClusterSpec
from shoal._client.device_setter import replica_device_setter
from shoal._client.server import Server

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._wire.config_pb2": "ClusterDef JobDef ServerDef",
    },
)
