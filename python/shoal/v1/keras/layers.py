"""tf.keras.layers."""

from shoal import _face
from shoal._v1.keras.activation_layers import *
from shoal._v1.keras.core import *
from shoal._v1.keras.input_spec import InputSpec
from shoal._v1.keras.layer import Layer
from shoal._v1.keras.merging import *
from shoal._v1.keras.models import Input, InputLayer
from shoal._v1.keras.normalization import *
from shoal._v1.keras.reshaping import *
from shoal._v1.keras.windows import *

__getattr__ = _face.resolver(__name__, {"shoal._v1.feature_column.layers": "DenseFeatures"})
