"""The layers of tf.layers, as classes and as functions: Keras's, on variable scopes."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework.convert import TensorLike
from shoal._v1.keras import core, normalization, reshaping, windows
from shoal._v1.keras.standard import StandardLayer
from shoal._v1.nn.layer import Layer, as_function


class _Scoped(StandardLayer, Layer):
    def _mode(self, training: TensorLike) -> TensorLike:
        """Keras's learning phase means nothing here."""
        return False if training is None else training


class Dense(core.Dense, _Scoped): ...


class Conv1D(windows.Conv1D, _Scoped): ...


class Conv2D(windows.Conv2D, _Scoped): ...


class MaxPooling1D(windows.MaxPooling1D, _Scoped): ...


class MaxPooling2D(windows.MaxPooling2D, _Scoped): ...


class AveragePooling1D(windows.AveragePooling1D, _Scoped): ...


class AveragePooling2D(windows.AveragePooling2D, _Scoped): ...


class Flatten(reshaping.Flatten, _Scoped): ...


class Dropout(core.Dropout, _Scoped): ...


class BatchNormalization(normalization.BatchNormalization, _Scoped): ...


dense = as_function(Dense)
conv1d = as_function(Conv1D)
conv2d = as_function(Conv2D)
max_pooling1d = as_function(MaxPooling1D)
max_pooling2d = as_function(MaxPooling2D)
average_pooling1d = as_function(AveragePooling1D)
average_pooling2d = as_function(AveragePooling2D)
dropout = as_function(Dropout, "training name reuse")
batch_normalization = as_function(
    BatchNormalization,
    "training trainable name reuse renorm renorm_clipping renorm_momentum fused "
    "virtual_batch_size adjustment",
)


def flatten(inputs: TensorLike, name: str | None = None, data_format: str = "channels_last") -> Any:
    """Joins all axes but the first."""
    return Flatten(data_format, _scope=name)(inputs)
