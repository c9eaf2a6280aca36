"""tf.layers."""

from shoal import _face
from shoal._v1.keras.input_spec import InputSpec
from shoal._v1.nn.layer import Layer
from shoal._v1.nn.layers import (
    AveragePooling1D,
    AveragePooling2D,
    BatchNormalization,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPooling1D,
    MaxPooling2D,
    average_pooling1d,
    average_pooling2d,
    batch_normalization,
    conv1d,
    conv2d,
    dense,
    dropout,
    flatten,
    max_pooling1d,
    max_pooling2d,
)

__getattr__ = _face.resolver(__name__)
