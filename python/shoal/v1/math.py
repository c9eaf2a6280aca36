"""tf.math."""

from shoal import _face
from shoal._ops.arrays import invert_permutation
from shoal._ops.elementwise import *
from shoal._ops.elementwise import div_no_nan as divide_no_nan
from shoal._ops.elementwise import softplus, softsign
from shoal._ops.reductions import *
from shoal._ops.reductions import reduce_std, reduce_variance
from shoal._ops.segments import *

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._nn.activations": "in_top_k log_softmax softmax top_k zero_fraction",
        "shoal._nn.normalization": "l2_normalize",
    },
)
