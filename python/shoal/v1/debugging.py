"""tf.debugging."""

from shoal import _face
from shoal._v1.ops.assertions import *
from shoal._v1.ops.checks import Assert, check_numerics
from shoal._v1.ops.checks import verify_tensor_all_finite as assert_all_finite
from shoal._v1.ops.elementwise import is_finite, is_inf, is_nan

__getattr__ = _face.resolver(__name__)
