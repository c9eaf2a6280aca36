"""The layers that have weights but no windows, and those that drop, mask or call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import state
from shoal._v1.keras.layer import parameters_of
from shoal._v1.keras.products import dot
from shoal._v1.keras.standard import AffineLayer, StandardLayer
from shoal._v1.nn.activations import dropout
from shoal._v1.nn.embedding import embedding_lookup
from shoal._v1.ops import arrays, elementwise, linalg, reductions

__all__ = ["Dense", "Dropout", "Embedding", "Lambda", "Masking", "SpatialDropout1D"]


class Dense(AffineLayer):
    """activation(inputs @ kernel + bias), along the last axis."""

    supports_masking = True

    def __init__(
        self,
        units: int,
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
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.units = int(units)
        kernel = kernel_initializer, kernel_regularizer, kernel_constraint
        bias = bias_initializer, bias_regularizer, bias_constraint
        self._configure(activation, use_bias, kernel, bias)

    def build(self, input_shape: Any) -> None:
        width = self._known_size(as_shape(input_shape).with_rank_at_least(2), -1)
        self._add_weights([width, self.units])

    def call(self, inputs: TensorLike) -> Any:
        if isinstance(inputs, SparseTensor):
            return self._finish(dot(inputs, self.kernel))
        inputs = elementwise.cast(inputs, self.kernel.dtype.base_dtype)
        if inputs.shape.ndims == 2:
            return self._finish(linalg.matmul(inputs, self.kernel))
        inputs.shape.with_rank_at_least(2)[-1:].assert_is_compatible_with(self.kernel.shape[:1])
        shape = arrays.shape(inputs)
        rows = linalg.matmul(arrays.reshape(inputs, [-1, shape[-1]]), self.kernel)
        outputs = arrays.reshape(rows, arrays.concat([shape[:-1], [self.units]], 0))
        outputs.set_shape(inputs.shape[:-1].concatenate([self.units]))
        return self._finish(outputs)


class Embedding(StandardLayer):
    """A row of a table for each id. With `mask_zero`, the id 0 is padding."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        activity_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        input_length: Any = None,
        **kwargs: Any,
    ) -> None:
        if input_dim <= 0 or output_dim <= 0:
            raise ValueError(f"the table's sizes must be positive, not {input_dim}, {output_dim}")
        lengths = input_length if isinstance(input_length, (list, tuple)) else [input_length]
        defaults: dict[str, Any] = {"dtype": state.floatx(), "input_shape": lengths}
        super().__init__(activity_regularizer=activity_regularizer, **defaults | kwargs)
        self.input_dim, self.output_dim, self.input_length = input_dim, output_dim, input_length
        self.mask_zero = self.supports_masking = mask_zero
        recipe = embeddings_initializer, embeddings_regularizer, embeddings_constraint
        self._describe_weight("embeddings", *recipe)

    def build(self, input_shape: Any = None) -> None:
        self.embeddings = self._add_described("embeddings", [self.input_dim, self.output_dim])
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        if inputs.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
            inputs = elementwise.cast(inputs, dtypes.int32)
        return embedding_lookup(self.embeddings, inputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return elementwise.not_equal(inputs, 0) if self.mask_zero else None


class Dropout(StandardLayer):
    """tf.nn.dropout in training, and nothing otherwise."""

    supports_masking = True

    def __init__(
        self,
        rate: TensorLike = 0.5,
        noise_shape: TensorLike = None,
        seed: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Tensor, training: TensorLike = None) -> Any:
        return state.by_mode(
            self._mode(training),
            lambda: dropout(inputs, None, self.noise_shape, self.seed, rate=self.rate),
            lambda: arrays.identity(inputs),
        )


class SpatialDropout1D(Dropout):
    """Drops a channel at all steps of a sequence, or at none."""

    def __init__(self, rate: TensorLike, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(rate, [None, 1, None], seed, **kwargs)


class Masking(StandardLayer):
    """Masks, and zeroes, the steps at which every feature equals `mask_value`."""

    supports_masking = True

    def __init__(self, mask_value: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor:
        return reductions.reduce_any(elementwise.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Tensor) -> Tensor:
        return arrays.where_v2(arrays.expand_dims(self.compute_mask(inputs), -1), inputs, 0)


class Lambda(StandardLayer):
    """Calls a function, with `mask` and `training` too if it has such parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.function, self.mask, self.arguments = function, mask, dict(arguments or {})

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        wanted = parameters_of.__wrapped__(self.function)
        offered = {"mask": mask, "training": training}
        extras = {name: value for name, value in offered.items() if name in wanted}
        return self.function(inputs, **self.arguments | extras)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask
