"""Normalization over the batch, and over each example's features."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, is_tensor
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.standard import StandardLayer
from shoal._v1.keras.state import by_mode, floatx
from shoal._v1.nn import normalization
from shoal._v1.ops import arrays, elementwise, sources
from shoal._v1.ops.numerics import is_half, rounded_like, widened
from shoal._v1.variables.moving_average import assign_moving_average

__all__ = ["BatchNormalization", "LayerNormalization"]


class _Normalization(StandardLayer):
    """It scales by "gamma" and shifts by "beta". With 16-bit inputs, those are float32."""

    supports_masking = True
    center: bool
    scale: bool
    epsilon: float

    @property
    def _weight_dtype(self) -> dtypes.DType:
        dtype = dtypes.as_dtype(self.dtype or floatx())
        return dtypes.float32 if is_half(dtype) else dtype

    def _add_gamma_and_beta(self, input_shape: Any, axes: list[int]) -> list[int]:
        """Gives their shape."""
        shape = [self._known_size(input_shape, axis) for axis in axes]
        rank = len(input_shape)
        self._axes = [axis % rank for axis in axes]
        # The shape in which they meet the input.
        self._spread_shape = [1] * rank
        for axis, size in zip(self._axes, shape, strict=True):
            self._spread_shape[axis] = size
        self.gamma, self.beta = (
            self._add_described(name, shape, dtype=self._weight_dtype) if wanted else None
            for name, wanted in (("gamma", self.scale), ("beta", self.center))
        )
        return shape

    def _check_input(self, x: Tensor) -> None:
        sizes = enumerate(self._spread_shape)
        x.shape.assert_is_compatible_with([n if i in self._axes else None for i, n in sizes])

    def _spread(self, term: TensorLike) -> TensorLike:
        shape = self._spread_shape[min(self._axes) :]
        return term if term is None or term.shape == shape else arrays.reshape(term, shape)

    def _normalize(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        terms = self._spread(self.beta), self._spread(self.gamma)
        return normalization.batch_normalization(x, mean, variance, *terms, self.epsilon)


class LayerNormalization(_Normalization):
    """Gives each example a mean of 0 and a variance of 1 along `axis`, which may be a list."""

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.epsilon, self.center, self.scale = axis, epsilon, center, scale
        self._describe_weight("beta", beta_initializer, beta_regularizer, beta_constraint)
        self._describe_weight("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)

    def build(self, input_shape: Any) -> None:
        axes = list(self.axis) if isinstance(self.axis, (list, tuple)) else [self.axis]
        self._add_gamma_and_beta(as_shape(input_shape), axes)
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        self._check_input(inputs)
        moments = normalization.moments(widened(inputs), self._axes, keepdims=True)
        return self._normalize(inputs, *moments)


class BatchNormalization(_Normalization):
    """Normalises by the batch's statistics in training, and by their running averages otherwise.

    The program must run the layer's updates of those averages. An empty batch leaves them alone.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: TensorLike = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if renorm:
            raise NotImplementedError("Shoal has no batch renormalization")
        if virtual_batch_size is not None or adjustment is not None:
            raise NotImplementedError("Shoal has neither virtual_batch_size nor adjustment")
        axes = list(axis) if isinstance(axis, (list, tuple)) else [axis]
        if len(axes) != 1:
            raise NotImplementedError(f"Shoal normalizes along one axis, not {axis!r}")
        super().__init__(trainable, name, **kwargs)
        self.axis, self.momentum, self.epsilon, self.fused = axes[0], momentum, epsilon, fused
        self.center, self.scale = center, scale
        self._describe_weight("beta", beta_initializer, beta_regularizer, beta_constraint)
        self._describe_weight("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        self._describe_weight("moving_mean", moving_mean_initializer)
        self._describe_weight("moving_variance", moving_variance_initializer)

    def build(self, input_shape: Any) -> None:
        input_shape, dtype = as_shape(input_shape), self._weight_dtype
        shape = self._add_gamma_and_beta(input_shape, [self.axis])
        is_image = len(input_shape) == 4 and self._axes[0] in (1, 3) and dtype == dtypes.float32
        self.fused = self.fused is not False and is_image
        # One op updates each average.
        with self._whole_variables():
            self.moving_mean, self.moving_variance = (
                self._add_described(name, shape, dtype=dtype, trainable=False)
                for name in ("moving_mean", "moving_variance")
            )
        self.built = True

    def call(self, inputs: Tensor, training: TensorLike = None) -> Any:
        self._check_input(inputs)
        training = self._mode(training)
        normalize = self._fused if self.fused else self._unfused
        outputs, *statistics = by_mode(
            training,
            lambda: normalize(inputs, None, None),
            lambda: normalize(inputs, self.moving_mean, self.moving_variance),
        )
        if is_tensor(training) or training:
            self._track_statistics(inputs, training, *statistics)
        return outputs

    def _track_statistics(
        self, batch: Tensor, training: TensorLike, mean: Tensor, variance: Tensor
    ) -> None:
        if self.trainable:
            self.add_update(self._moved_averages(batch, training, mean, variance))

    def _moved_averages(
        self, batch: Tensor, training: TensorLike, mean: Tensor, variance: Tensor
    ) -> list[Tensor]:
        # Outside training, and after an empty batch, the averages keep all of their old value.
        momentum = elementwise.cast(self.momentum, dtypes.float32)
        kept = by_mode(training, lambda: _one_if_empty(batch, momentum), lambda: 1.0)
        pairs = (self.moving_mean, mean), (self.moving_variance, variance)
        return [assign_moving_average(*pair, kept, zero_debias=False) for pair in pairs]

    def _fused(self, x: Tensor, mean: Any, variance: Any) -> list[Tensor]:
        gamma = sources.ones(self.moving_mean.shape) if self.gamma is None else self.gamma
        beta = sources.zeros(self.moving_mean.shape) if self.beta is None else self.beta
        layout = "NCHW" if self._axes == [1] else "NHWC"
        outputs, *statistics = normalization.fused_batch_norm(
            x, gamma, beta, mean, variance, self.epsilon, layout, mean is None
        )
        return [outputs, *(_one_if_empty(x, statistic) for statistic in statistics)]

    def _unfused(self, x: Tensor, mean: Any, variance: Any) -> list[Tensor]:
        wide = widened(x)
        if mean is None:
            others = [axis for axis in range(len(self._spread_shape)) if axis not in self._axes]
            mean, variance = (_one_if_empty(x, m) for m in normalization.moments(wide, others))
        outputs = self._normalize(wide, self._spread(mean), self._spread(variance))
        return [rounded_like(outputs, x), arrays.identity(mean), arrays.identity(variance)]


def _one_if_empty(batch: Tensor, value: Tensor) -> Tensor:
    """The statistics of an empty batch are NaN, which would spread to averages and gradients."""
    if batch.shape.num_elements():
        return value
    return arrays.where(
        arrays.size(batch, out_type=dtypes.int64) > 0, value, sources.ones_like(value)
    )
