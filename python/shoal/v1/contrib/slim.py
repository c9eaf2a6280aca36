"""tf.contrib.slim: its names for tf.contrib.layers."""

from shoal import _face
from shoal._v1.contrib.arg_scope import add_arg_scope, arg_scope
from shoal._v1.contrib.layers import *
from shoal._v1.contrib.normalization import *
from shoal._v1.contrib.weights import *
from shoal._v1.contrib.weights import model_variable

__getattr__ = _face.resolver(__name__)
