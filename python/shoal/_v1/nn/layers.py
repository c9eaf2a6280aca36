"""The layers of tf.layers, as classes and as functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from shoal._v1.flow.branches import cond
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, is_tensor
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn import activations, convolution, normalization
from shoal._v1.nn.activations import bias_add
from shoal._v1.nn.convolution import avg_pool, max_pool
from shoal._v1.nn.layer import Layer, Regularizer, as_function, known_size
from shoal._v1.nn.normalization import fused_batch_norm
from shoal._v1.ops import arrays, elementwise, linalg, reductions, sources
from shoal._v1.ops.numerics import is_half, rounded_like, widened
from shoal._v1.variables import initializers
from shoal._v1.variables.moving_average import assign_moving_average
from shoal._v1.variables.variable import Variable

Transform = Callable[[Tensor], Tensor] | None
Sizes = int | Sequence[int]

_ZEROS = initializers.Zeros()
_ONES = initializers.Ones()


def _is_channels_first(data_format: str) -> bool:
    if data_format not in ("channels_first", "channels_last"):
        raise ValueError(
            f"data_format must be channels_first or channels_last, not {data_format!r}"
        )
    return data_format == "channels_first"


def _sizes(sizes: Sizes, rank: int) -> list[int]:
    listed = [int(n) for n in sizes] if isinstance(sizes, Sequence) else [int(sizes)] * rank
    if len(listed) != rank:
        raise ValueError(f"Expected one size, or {rank}, not {sizes!r}")
    return listed


def _by_mode(
    training: TensorLike,
    train: Callable[[], TensorLike],
    infer: Callable[[], TensorLike],
) -> TensorLike:
    """Builds only the branch that is needed, unless `training` is a tensor."""
    if is_tensor(training):
        return cond(elementwise.cast(training, dtypes.bool), train, infer)
    return train() if training else infer()


class _Affine(Layer):
    """A linear map with the variable "kernel", then "bias", then an activation."""

    def _configure(
        self,
        activation: Transform,
        use_bias: bool,
        kernel: Sequence[Any],
        bias: Sequence[Any],
    ) -> None:
        """`kernel` and `bias` are each an initializer, a regularizer and a constraint."""
        self.activation = activation
        self.use_bias = use_bias
        self._recipes = {"kernel": kernel, "bias": bias}

    def _add_weights(self, kernel_shape: list[int]) -> None:
        def add(name: str, shape: list[int]) -> Variable:
            initializer, regularizer, constraint = self._recipes[name]
            return self.add_weight(name, shape, None, initializer, regularizer, True, constraint)

        self.kernel = add("kernel", kernel_shape)
        self.bias = add("bias", kernel_shape[-1:]) if self.use_bias else None
        self.built = True

    def _finish(self, x: Tensor, data_format: str | None = None) -> Tensor:
        if self.use_bias:
            x = bias_add(x, self.bias, data_format)
        return x if self.activation is None else self.activation(x)


class Dense(_Affine):
    """activation(inputs @ kernel + bias), along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Transform = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = _ZEROS,
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Transform = None,
        bias_constraint: Transform = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.units = int(units)
        kernel = kernel_initializer, kernel_regularizer, kernel_constraint
        bias = bias_initializer, bias_regularizer, bias_constraint
        self._configure(activation, use_bias, kernel, bias)

    def build(self, input_shape: TensorShape) -> None:
        self._width = known_size(TensorShape(input_shape).with_rank_at_least(2), -1, self)
        self._add_weights([self._width, self.units])

    def call(self, inputs: Tensor) -> Tensor:
        inputs = elementwise.cast(inputs, self.kernel.dtype.base_dtype)
        if inputs.shape.ndims == 2:
            return self._finish(linalg.matmul(inputs, self.kernel))
        inputs.shape.with_rank_at_least(2)[-1:].assert_is_compatible_with([self._width])
        shape = arrays.shape(inputs)
        rows = linalg.matmul(arrays.reshape(inputs, [-1, shape[-1]]), self.kernel)
        outputs = arrays.reshape(rows, arrays.concat([shape[:-1], [self.units]], 0))
        outputs.set_shape(inputs.shape[:-1].concatenate([self.units]))
        return self._finish(outputs)


class Conv2D(_Affine):
    """Convolves images with `filters` kernels."""

    _RANK: ClassVar = 2

    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Sizes = 1,
        activation: Transform = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = _ZEROS,
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Transform = None,
        bias_constraint: Transform = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = int(filters)
        self.kernel_size = _sizes(kernel_size, self._RANK)
        self.strides = _sizes(strides, self._RANK)
        self.dilation_rate = _sizes(dilation_rate, self._RANK)
        self.padding = padding
        self._layout = "NCHW" if _is_channels_first(data_format) else "NHWC"
        self._configure(
            activation,
            use_bias,
            kernel=(kernel_initializer, kernel_regularizer, kernel_constraint),
            bias=(bias_initializer, bias_regularizer, bias_constraint),
        )

    def build(self, input_shape: TensorShape) -> None:
        axis = 1 if self._layout == "NCHW" else -1
        channels = known_size(TensorShape(input_shape).with_rank(self._RANK + 2), axis, self)
        self._add_weights([*self.kernel_size, channels, self.filters])

    def call(self, inputs: Tensor) -> Tensor:
        convolve = convolution.conv2d if self._RANK == 2 else convolution.conv1d
        outputs = convolve(
            inputs,
            self.kernel,
            self.strides,
            self.padding.upper(),
            data_format=self._layout,
            dilations=self.dilation_rate,
        )
        return self._finish(outputs, self._layout)


class Conv1D(Conv2D):
    """Convolves sequences with `filters` kernels."""

    _RANK: ClassVar = 1


class MaxPooling2D(Layer):
    """The largest value in each window."""

    _pool = staticmethod(max_pool)

    def __init__(
        self,
        pool_size: Sizes,
        strides: Sizes,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        layout = "NCHW" if _is_channels_first(data_format) else "NHWC"
        self._arguments = (
            _sizes(pool_size, 2),
            _sizes(strides, 2),
            padding.upper(),
            layout,
        )

    def call(self, inputs: Tensor) -> Tensor:
        return self._pool(inputs, *self._arguments)


class AveragePooling2D(MaxPooling2D):
    """The mean of each window."""

    _pool = staticmethod(avg_pool)


class Flatten(Layer):
    """Joins all axes but the first."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._channels_first = _is_channels_first(data_format or "channels_last")

    def call(self, inputs: Tensor) -> Tensor:
        if self._channels_first and inputs.shape.ndims is None:
            axes = sources.range(arrays.rank(inputs))
            inputs = arrays.transpose(inputs, arrays.concat([axes[:1], axes[2:], axes[1:2]], 0))
        elif self._channels_first and (rank := inputs.shape.ndims or 0) > 2:
            inputs = arrays.transpose(inputs, [0, *range(2, rank), 1])
        # A size of -1 means nothing beside one of 0.
        rest = inputs.shape[1:]
        if rest.is_fully_defined() and (width := math.prod(rest.as_list())):
            return arrays.reshape(inputs, [-1, width])
        shape = arrays.shape(inputs)
        return arrays.reshape(inputs, [shape[0], reductions.reduce_prod(shape[1:])])


class Dropout(Layer):
    """tf.nn.dropout in training, and nothing otherwise."""

    def __init__(
        self,
        rate: TensorLike = 0.5,
        noise_shape: TensorLike = None,
        seed: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self._options = {"rate": rate, "noise_shape": noise_shape, "seed": seed}

    def call(self, inputs: Tensor, training: TensorLike = False) -> Any:
        return _by_mode(
            training,
            lambda: activations.dropout(inputs, **self._options),
            lambda: arrays.identity(inputs),
        )


class BatchNormalization(Layer):
    """Normalises by the batch's statistics in training, and by their running averages otherwise.

    The ops that update those averages are in the UPDATE_OPS collection, for the program to run.
    An empty batch leaves them as they are. With 16-bit inputs, the variables are float32.
    """

    def __init__(
        self,
        axis: int = -1,
        momentum: TensorLike = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = _ZEROS,
        gamma_initializer: Any = _ONES,
        moving_mean_initializer: Any = _ZEROS,
        moving_variance_initializer: Any = _ONES,
        beta_regularizer: Regularizer = None,
        gamma_regularizer: Regularizer = None,
        beta_constraint: Transform = None,
        gamma_constraint: Transform = None,
        trainable: bool = True,
        name: str | None = None,
        renorm: bool = False,
        fused: bool | None = None,
        **kwargs: Any,
    ) -> None:
        if renorm:
            raise NotImplementedError("Shoal has no batch renormalization")
        if not isinstance(axis, int):
            raise NotImplementedError(f"Shoal normalizes along one axis, not {axis!r}")
        super().__init__(trainable, name, **kwargs)
        self.axis = axis
        self.momentum = momentum
        self.epsilon = epsilon
        self.fused = fused
        self._recipes = {
            "gamma": (gamma_initializer, gamma_regularizer, True, gamma_constraint)
            if scale
            else None,
            "beta": (beta_initializer, beta_regularizer, True, beta_constraint) if center else None,
        }
        self._starts = {
            "moving_mean": moving_mean_initializer,
            "moving_variance": moving_variance_initializer,
        }

    def build(self, input_shape: TensorShape) -> None:
        input_shape = TensorShape(input_shape)
        self._size = known_size(input_shape, self.axis, self)
        self._rank = len(input_shape)
        self.axis %= self._rank
        dtype = dtypes.as_dtype(self.dtype or dtypes.float32)
        dtype = dtypes.float32 if is_half(dtype) else dtype
        is_image = self._rank == 4 and self.axis in (1, 3) and dtype == dtypes.float32
        self.fused = self.fused is not False and is_image
        self.gamma, self.beta = (
            None if recipe is None else self.add_weight(name, [self._size], dtype, *recipe)
            for name, recipe in self._recipes.items()
        )
        # The averages are never partitioned, so that one op updates each.
        scope = self._variable_scope()
        partitioner = scope.partitioner
        scope.set_partitioner(None)
        try:
            self.moving_mean, self.moving_variance = (
                self.add_weight(name, [self._size], dtype, start, trainable=False)
                for name, start in self._starts.items()
            )
        finally:
            scope.set_partitioner(partitioner)
        self.built = True

    def call(self, inputs: Tensor, training: TensorLike = False) -> Any:
        sizes = [self._size if axis == self.axis else None for axis in range(self._rank)]
        inputs.shape.assert_is_compatible_with(sizes)
        normalize = self._fused if self.fused else self._unfused
        averages: list[Any] = [self.moving_mean, self.moving_variance]
        outputs, *statistics = _by_mode(
            training,
            lambda: normalize(inputs, None, None),
            lambda: normalize(inputs, *averages),
        )
        if self.trainable and (is_tensor(training) or training):
            # Outside training, and after an empty batch, the averages keep all of their old value.
            momentum = elementwise.cast(self.momentum, dtypes.float32)
            kept = _by_mode(training, lambda: _one_if_empty(inputs, momentum), lambda: 1.0)
            for average, statistic in zip(averages, statistics, strict=True):
                self.add_update(assign_moving_average(average, statistic, kept, zero_debias=False))
        return outputs

    def _fused(self, x: Tensor, mean: Any, variance: Any) -> list[Tensor]:
        gamma = sources.ones([self._size]) if self.gamma is None else self.gamma
        beta = sources.zeros([self._size]) if self.beta is None else self.beta
        layout = "NCHW" if self.axis == 1 else "NHWC"
        outputs, *statistics = fused_batch_norm(
            x, gamma, beta, mean, variance, self.epsilon, layout, mean is None
        )
        return [outputs, *(_one_if_empty(x, statistic) for statistic in statistics)]

    def _unfused(self, x: Tensor, mean: Any, variance: Any) -> list[Tensor]:
        wide = widened(x)
        if mean is None:
            moments = normalization.moments(wide, [n for n in range(self._rank) if n != self.axis])
            mean, variance = (_one_if_empty(x, moment) for moment in moments)
        column = [self._size] + [1] * (self._rank - 1 - self.axis)
        center, spread = arrays.reshape(mean, column), arrays.reshape(variance, column)
        offset, scale = (
            None if term is None else arrays.reshape(term, column)
            for term in (self.beta, self.gamma)
        )
        outputs = normalization.batch_normalization(
            wide, center, spread, offset, scale, self.epsilon
        )
        return [rounded_like(outputs, x), arrays.identity(mean), arrays.identity(variance)]


def _one_if_empty(batch: Tensor, value: Tensor) -> Tensor:
    """The statistics of an empty batch are NaN, which would spread to averages and gradients."""
    if batch.shape.num_elements():
        return value
    return arrays.where(
        arrays.size(batch, out_type=dtypes.int64) > 0, value, sources.ones_like(value)
    )


dense = as_function(Dense)
conv1d = as_function(Conv1D)
conv2d = as_function(Conv2D)
max_pooling2d = as_function(MaxPooling2D)
average_pooling2d = as_function(AveragePooling2D)
dropout = as_function(Dropout, training_before="name")
batch_normalization = as_function(BatchNormalization, training_before="trainable")


def flatten(inputs: TensorLike, name: str | None = None, data_format: str = "channels_last") -> Any:
    """Joins all axes but the first."""
    return Flatten(data_format, _scope=name)(inputs)
