"""tf.math."""

from shoal import _face
from shoal._v1.ops.arrays import invert_permutation
from shoal._v1.ops.elementwise import *
from shoal._v1.ops.elementwise import div_no_nan as divide_no_nan
from shoal._v1.ops.elementwise import softplus, softsign
from shoal._v1.ops.reductions import *
from shoal._v1.ops.reductions import reduce_std, reduce_variance
from shoal._v1.ops.segments import *

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.nn.activations": "in_top_k log_softmax softmax top_k zero_fraction",
        "shoal._v1.nn.normalization": "l2_normalize",
        "shoal._v1.ops.binning": "bincount",
    },
)
