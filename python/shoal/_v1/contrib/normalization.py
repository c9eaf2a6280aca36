"""The normalizations of tf.contrib.layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shoal._v1.contrib.arg_scope import add_arg_scope
from shoal._v1.contrib.layers import finished
from shoal._v1.contrib.weights import model_collections
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import add_to_collections, control_dependencies
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.state import by_mode
from shoal._v1.nn import layers, normalization
from shoal._v1.ops import arrays, elementwise
from shoal._v1.variables.initializers import Ones, Zeros
from shoal._v1.variables.moving_average import assign_moving_average
from shoal._v1.variables.scope import get_variable, variable_scope

__all__ = ["batch_norm", "layer_norm"]


class _BatchNorm(layers.BatchNormalization):
    """It leaves its updates in `moves`, even if it is not trainable."""

    def __init__(self, collections: Any, debiases: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._collections, self._debiases = collections, debiases
        self.moves: list[Tensor] = []

    def add_weight(self, name: str | None = None, *args: Any, **options: Any) -> Any:
        keys = model_collections(self._collections, name or "")
        return super().add_weight(name, *args, collections=keys, **options)

    def _track_statistics(
        self, batch: Tensor, training: TensorLike, mean: Tensor, variance: Tensor
    ) -> None:
        self.moves = self._moved_averages(batch, training, mean, variance)
        if self._debiases:
            # A debiased average counts its updates, so it must not get idle ones.
            counts = elementwise.cast(training, dtypes.bool) & (arrays.size(batch) > 0)
            self.moves[0] = by_mode(
                counts,
                lambda: assign_moving_average(self.moving_mean, mean, self.momentum),
                lambda: mean,
            )


@add_arg_scope
def batch_norm(
    inputs: TensorLike,
    decay: TensorLike = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Mapping[str, Any] | None = None,
    param_regularizers: Mapping[str, Any] | None = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: TensorLike = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: TensorLike = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Tensor:
    """Batch normalization. With `updates_collections=None`, computing it updates its averages."""
    if batch_weights is not None:
        raise NotImplementedError("Shoal's batch_norm has no batch_weights")
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"data_format must be NHWC or NCHW, not {data_format!r}")
    recipes = {f"{name}_initializer": x for name, x in (param_initializers or {}).items()}
    recipes |= {f"{name}_regularizer": x for name, x in (param_regularizers or {}).items()}
    with variable_scope(scope, "BatchNorm", [inputs], reuse=reuse) as own:
        x = convert(inputs)
        # Rows count as images, whose running variance is the unbiased one.
        as_images = x.shape.rank == 2 and fused is not False
        layer = _BatchNorm(
            variables_collections,
            zero_debias_moving_mean,
            axis=1 if data_format == "NCHW" and not as_images else -1,
            momentum=decay,
            epsilon=epsilon,
            center=center,
            scale=scale,
            renorm=renorm,
            fused=fused,
            trainable=trainable,
            adjustment=adjustment,
            _scope=own,
            **recipes,
        )
        outputs: Tensor = layer(x[:, None, None] if as_images else x, training=is_training)
        if as_images:
            outputs = arrays.squeeze(outputs, [1, 2])
        # As in TensorFlow, only the most usual call heeds `trainable` for its averages too.
        is_usual = updates_collections == GraphKeys.UPDATE_OPS and not zero_debias_moving_mean
        moves = layer.moves if trainable or as_images or not is_usual else []
        if updates_collections is None:
            with control_dependencies(moves):
                outputs = arrays.identity(outputs)
        for move in moves:
            add_to_collections(updates_collections or (), move.op)
        return finished(outputs, activation_fn, outputs_collections)


@add_arg_scope
def layer_norm(
    inputs: TensorLike,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    """Normalises the axes from `begin_norm_axis` on. Its variables span those from the other."""
    with variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        x = convert(inputs)
        rank, dtype, shape = x.shape.rank, x.dtype.base_dtype, x.shape[begin_params_axis:]
        if rank is None or max(begin_norm_axis, begin_params_axis) >= rank:
            raise ValueError(f"the shape {x.shape} lacks an axis at which layer_norm should begin")

        def term(name: str, start: Any) -> Any:
            keys = model_collections(variables_collections, name)
            return get_variable(name, shape, dtype, start, trainable=trainable, collections=keys)

        beta = term("beta", Zeros()) if center else None
        gamma = term("gamma", Ones()) if scale else None
        moments = normalization.moments(x, list(range(rank))[begin_norm_axis:], keepdims=True)
        epsilon = 1e-3 if dtype is dtypes.float16 else 1e-12
        outputs = normalization.batch_normalization(x, *moments, beta, gamma, epsilon)
        return finished(outputs, activation_fn, outputs_collections)
