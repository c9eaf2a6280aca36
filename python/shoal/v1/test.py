"""tf.test."""

from shoal import _face
from shoal._v1.client.server import create_local_cluster

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.internals.gradient_checker": "compute_gradient compute_gradient_error",
        "shoal._v1.platform.assertions": "assert_equal_graph_def",
        "shoal._v1.platform.benchmark": "Benchmark benchmark_config",
        "shoal._v1.platform.mocking": "StubOutForTesting mock",
        "shoal._v1.platform.testing": """
            TestCase get_temp_dir gpu_device_name is_built_with_cuda is_built_with_gpu_support
            is_built_with_rocm is_built_with_xla is_gpu_available main test_src_dir_path
        """,
    },
)
