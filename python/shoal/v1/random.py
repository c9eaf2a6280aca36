"""tf.random."""

from shoal import _face
from shoal._v1.ops.random import get_seed, set_random_seed, truncated_normal
from shoal._v1.ops.random import random_normal as normal
from shoal._v1.ops.random import random_shuffle as shuffle
from shoal._v1.ops.random import random_uniform as uniform

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.nn.sampling": "log_uniform_candidate_sampler uniform_candidate_sampler",
        "shoal._v1.ops.stateless_random": "stateless_normal stateless_truncated_normal "
        "stateless_uniform",
    },
)
