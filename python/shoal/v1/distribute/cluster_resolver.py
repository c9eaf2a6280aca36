"""tf.distribute.cluster_resolver."""

from shoal import _face
from shoal._v1.client.tf_config import TFConfigClusterResolver

__getattr__ = _face.resolver(__name__)
