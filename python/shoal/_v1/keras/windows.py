"""Convolutions and poolings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.standard import AffineLayer, StandardLayer, checked_format
from shoal._v1.nn import convolution
from shoal._v1.ops import arrays, elementwise, reductions

__all__ = [
    "AveragePooling1D", "AveragePooling2D", "AvgPool1D", "AvgPool2D", "Conv1D", "Conv2D",
    "Convolution1D", "Convolution2D", "GlobalAveragePooling1D", "GlobalAveragePooling2D",
    "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalMaxPool1D", "GlobalMaxPool2D",
    "GlobalMaxPooling1D", "GlobalMaxPooling2D", "MaxPool1D", "MaxPool2D", "MaxPooling1D",
    "MaxPooling2D",
]  # fmt: skip

Sizes = int | Sequence[int]


class _Spatial(StandardLayer):
    """A layer over `_RANK` axes of space, beside the batch and the channels."""

    _RANK: ClassVar = 2
    data_format: str

    def _sizes(self, sizes: Sizes) -> tuple[int, ...]:
        listed = tuple(map(int, sizes if isinstance(sizes, Sequence) else [sizes] * self._RANK))
        if len(listed) != self._RANK:
            raise ValueError(f"Expected one size, or {self._RANK}, not {sizes!r}")
        return listed

    @property
    def _layout(self) -> str:
        return "NCHW" if self.data_format == "channels_first" else "NHWC"

    @property
    def _first_spatial_axis(self) -> int:
        return self._layout.index("H")


class _Convolution(AffineLayer, _Spatial):
    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = "channels_last",
        dilation_rate: Sizes = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: str | None = None,
        *,
        groups: int = 1,
        **kwargs: Any,
    ) -> None:
        if groups != 1:
            raise NotImplementedError("Shoal has no grouped convolutions")
        if padding.lower() == "causal" and self._RANK != 1:
            raise ValueError("only a Conv1D can have causal padding")
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = int(filters)
        self.kernel_size = self._sizes(kernel_size)
        self.strides = self._sizes(strides)
        self.dilation_rate = self._sizes(dilation_rate)
        self.padding = padding.lower()
        self.data_format = checked_format(data_format)
        self._configure(
            activation,
            use_bias,
            kernel=(kernel_initializer, kernel_regularizer, kernel_constraint),
            bias=(bias_initializer, bias_regularizer, bias_constraint),
        )

    def build(self, input_shape: Any) -> None:
        axis = 1 if self._layout == "NCHW" else -1
        channels = self._known_size(as_shape(input_shape).with_rank(self._RANK + 2), axis)
        self._add_weights([*self.kernel_size, channels, self.filters])

    def call(self, inputs: Tensor) -> Any:
        padding = self.padding.upper()
        if padding == "CAUSAL":
            margins = [[0, 0] for _ in range(3)]
            margins[self._first_spatial_axis][0] = (self.kernel_size[0] - 1) * self.dilation_rate[0]
            inputs, padding = arrays.pad(inputs, margins), "VALID"
        convolve = convolution.conv2d if self._RANK == 2 else convolution.conv1d
        options: dict[str, Any] = {"data_format": self._layout, "dilations": self.dilation_rate}
        outputs = convolve(inputs, self.kernel, self.strides, padding, **options)
        return self._finish(outputs, self._layout)


class Conv2D(_Convolution):
    """Convolves images with `filters` kernels."""


class Conv1D(_Convolution):
    """Convolves sequences with `filters` kernels."""

    _RANK: ClassVar = 1


class _Pooling(_Spatial):
    _pool = staticmethod(convolution.max_pool)

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: str = "valid",
        data_format: str | None = "channels_last",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = self._sizes(pool_size)
        self.strides = self._sizes(pool_size if strides is None else strides)
        self.padding = padding.lower()
        self.data_format = checked_format(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        options = self.padding.upper(), self._layout
        if self._RANK == 2:
            return self._pool(inputs, self.pool_size, self.strides, *options)
        # A sequence is an image of height 1.
        images = arrays.expand_dims(inputs, self._first_spatial_axis)
        pooled = self._pool(images, (1, *self.pool_size), (1, *self.strides), *options)
        return arrays.squeeze(pooled, self._first_spatial_axis)


class MaxPooling2D(_Pooling):
    """The largest value in each window."""


class MaxPooling1D(MaxPooling2D):
    _RANK: ClassVar = 1


class AveragePooling2D(_Pooling):
    """The mean of each window."""

    _pool = staticmethod(convolution.avg_pool)


class AveragePooling1D(AveragePooling2D):
    _RANK: ClassVar = 1


class _GlobalPooling(_Spatial):
    _reduce = staticmethod(reductions.reduce_max)

    def __init__(self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any):
        super().__init__(**kwargs)
        self.data_format, self.keepdims = checked_format(data_format), keepdims

    def call(self, inputs: Tensor) -> Tensor:
        inputs.shape.with_rank(self._RANK + 2)
        axes = [self._first_spatial_axis + i for i in range(self._RANK)]
        return self._reduce(inputs, axes, self.keepdims)


class GlobalMaxPooling2D(_GlobalPooling):
    """The largest value of each channel."""


class GlobalMaxPooling1D(GlobalMaxPooling2D):
    _RANK: ClassVar = 1


class GlobalAveragePooling2D(_GlobalPooling):
    """The mean of each channel."""

    _reduce = staticmethod(reductions.reduce_mean)


class GlobalAveragePooling1D(GlobalAveragePooling2D):
    """The mean of each channel over the steps that are not masked, or 0 if all are."""

    _RANK: ClassVar = 1

    def call(self, inputs: Tensor, mask: TensorLike = None) -> Tensor:
        if mask is None:
            return super().call(inputs)
        steps = self._first_spatial_axis
        weights = arrays.expand_dims(elementwise.cast(mask, inputs.dtype.base_dtype), 3 - steps)
        total = reductions.reduce_sum(inputs * weights, steps, self.keepdims)
        return elementwise.div_no_nan(total, reductions.reduce_sum(weights, steps, self.keepdims))


Convolution1D, Convolution2D = Conv1D, Conv2D
MaxPool1D, MaxPool2D = MaxPooling1D, MaxPooling2D
AvgPool1D, AvgPool2D = AveragePooling1D, AveragePooling2D
GlobalMaxPool1D, GlobalMaxPool2D = GlobalMaxPooling1D, GlobalMaxPooling2D
GlobalAvgPool1D, GlobalAvgPool2D = GlobalAveragePooling1D, GlobalAveragePooling2D
