"""tf.test."""

from shoal import _face
from shoal._v1.client.server import create_local_cluster

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.platform.benchmark": "Benchmark",
        "shoal._v1.platform.testing": """
            TestCase get_temp_dir gpu_device_name is_built_with_cuda is_gpu_available main
        """,
    },
)
