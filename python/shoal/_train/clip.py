"""Keeping tensors, as a rule gradients, within bounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import shoal.v1 as tf
from shoal import _core
from shoal._framework.convert import TensorLike
from shoal._ops import numerics


def _values(t: Any) -> tf.Tensor:
    return tf.convert_to_tensor(t.values if isinstance(t, tf.IndexedSlices) else t)


def _changed(t: Any, change: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    """`t` with its values changed, and still sparse if it was."""
    values = change(_values(t))
    if isinstance(t, tf.IndexedSlices):
        return tf.IndexedSlices(values, t.indices, t.dense_shape)
    return values


def clip_by_value(
    t: TensorLike,
    clip_value_min: TensorLike,
    clip_value_max: TensorLike,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:

        def clip(x: tf.Tensor) -> tf.Tensor:
            clipped = tf.maximum(tf.minimum(x, clip_value_max), clip_value_min, name=scope)
            x.shape.assert_is_compatible_with(clipped.shape)
            return clipped

        return _changed(t, clip)


def clip_by_norm(
    t: TensorLike,
    clip_norm: TensorLike,
    axes: TensorLike = None,
    name: str | None = None,
) -> Any:
    """Scales `t` down wherever its L2 norm over `axes`, by default all, exceeds `clip_norm`."""
    with tf.name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:

        def clip(x: tf.Tensor) -> tf.Tensor:
            limit = tf.convert_to_tensor(clip_norm, x.dtype.base_dtype)
            over = tf.range(tf.rank(x)) if axes is None else tf.convert_to_tensor(axes)
            return tf.identity(_core.clip_by_norm(x, limit, over), name=scope)

        return _changed(t, clip)


def _global_norms(t_list: Iterable[Any], name: str | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The norm in the tensors' type, and in one that is sure to hold it."""
    present = [t for t in t_list if t is not None]
    with tf.name_scope(name, "global_norm", present):
        tensors = [_values(t) for t in present]
        if len(types := {x.dtype.base_dtype for x in tensors}) > 1:
            raise TypeError(f"a global norm is of tensors of one type, not of {types}")
        halves = []
        for x in tensors:
            with tf.colocate_with(x):
                halves.append(tf.nn.l2_loss(numerics.widened(x)))
        wide = numerics.power(2 * tf.reduce_sum(tf.stack(halves)), 0.5)
        return tf.identity(tf.cast(wide, next(iter(types), wide.dtype)), "global_norm"), wide


def global_norm(t_list: Iterable[Any], name: str | None = None) -> tf.Tensor:
    """The L2 norm of all the tensors' elements together. Nones are skipped."""
    return _global_norms(t_list, name)[0]


def clip_by_global_norm(
    t_list: Iterable[Any],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], tf.Tensor]:
    """Scales all by one factor to a global norm of at most `clip_norm`, and returns the old norm.

    If that is not finite they all become NaN.
    """
    tensors = list(t_list)
    if use_norm is None:
        norm, wide = _global_norms(tensors, name)
    else:
        norm = tf.convert_to_tensor(use_norm)
        wide = numerics.widened(norm)
    with tf.name_scope(name, "clip_by_global_norm", [norm]):
        limit = numerics.widened(tf.convert_to_tensor(clip_norm, norm.dtype.base_dtype))
        # A norm within the limit takes no part in the quotient, whose gradient may be infinite.
        is_within = wide <= limit
        factor = tf.where_v2(is_within, 1, limit) / tf.where_v2(is_within, 1, wide) + (wide - wide)

        def scale(x: tf.Tensor) -> tf.Tensor:
            with tf.colocate_with(x):
                values = numerics.widened(x)
                return numerics.rounded_like(values * tf.cast(factor, values.dtype), x)

        return [None if t is None else _changed(t, scale) for t in tensors], norm
