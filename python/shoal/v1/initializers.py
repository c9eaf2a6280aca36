"""tf.initializers."""

from shoal import _face
from shoal._v1.variables.initializers import Constant as constant
from shoal._v1.variables.initializers import GlorotNormal as glorot_normal
from shoal._v1.variables.initializers import GlorotUniform as glorot_uniform
from shoal._v1.variables.initializers import Identity as identity
from shoal._v1.variables.initializers import Ones as ones
from shoal._v1.variables.initializers import Orthogonal as orthogonal
from shoal._v1.variables.initializers import RandomNormal as random_normal
from shoal._v1.variables.initializers import RandomUniform as random_uniform
from shoal._v1.variables.initializers import TruncatedNormal as truncated_normal
from shoal._v1.variables.initializers import UniformUnitScaling as uniform_unit_scaling
from shoal._v1.variables.initializers import VarianceScaling as variance_scaling
from shoal._v1.variables.initializers import Zeros as zeros
from shoal._v1.variables.initializers import he_normal, he_uniform, lecun_normal, lecun_uniform
from shoal._v1.variables.listing import global_variables_initializer as global_variables
from shoal._v1.variables.listing import local_variables_initializer as local_variables
from shoal._v1.variables.listing import tables_initializer
from shoal._v1.variables.listing import variables_initializer as variables

__getattr__ = _face.resolver(__name__)
