"""tf.estimator.inputs."""

from shoal import _face
from shoal._v1.estimator.array_inputs import numpy_input_fn, pandas_input_fn

__getattr__ = _face.resolver(__name__)
