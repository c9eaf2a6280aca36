"""Keeping tensors, as a rule gradients, within bounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from shoal import _core
from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.framework.context import colocate_with, name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.cross_entropy import l2_loss
from shoal._v1.ops import arrays, elementwise, numerics, reductions, sources


def _values(t: Any) -> Tensor:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t)


def _changed(t: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """`t` with its values changed, and still sparse if it was."""
    values = change(_values(t))
    if isinstance(t, IndexedSlices):
        return IndexedSlices(values, t.indices, t.dense_shape)
    return values


def clip_by_value(
    t: TensorLike,
    clip_value_min: TensorLike,
    clip_value_max: TensorLike,
    name: str | None = None,
) -> Any:
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:

        def clip(x: Tensor) -> Tensor:
            clipped = elementwise.maximum(
                elementwise.minimum(x, clip_value_max), clip_value_min, name=scope
            )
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
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:

        def clip(x: Tensor) -> Tensor:
            limit = convert_to_tensor(clip_norm, x.dtype.base_dtype)
            over = sources.range(arrays.rank(x)) if axes is None else convert_to_tensor(axes)
            return arrays.identity(_core.clip_by_norm(x, limit, over), name=scope)

        return _changed(t, clip)


def _global_norms(t_list: Iterable[Any], name: str | None) -> tuple[Tensor, Tensor]:
    """The norm in the tensors' type, and in one that is sure to hold it."""
    present = [t for t in t_list if t is not None]
    with name_scope(name, "global_norm", present):
        tensors = [_values(t) for t in present]
        if len(types := {x.dtype.base_dtype for x in tensors}) > 1:
            raise TypeError(f"a global norm is of tensors of one type, not of {types}")
        halves = []
        for x in tensors:
            with colocate_with(x):
                halves.append(l2_loss(numerics.widened(x)))
        wide = numerics.power(2 * reductions.reduce_sum(arrays.stack(halves)), 0.5)
        return arrays.identity(
            elementwise.cast(wide, next(iter(types), wide.dtype)), "global_norm"
        ), wide


def global_norm(t_list: Iterable[Any], name: str | None = None) -> Tensor:
    """The L2 norm of all the tensors' elements together. Nones are skipped."""
    return _global_norms(t_list, name)[0]


def clip_by_global_norm(
    t_list: Iterable[Any],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """Scales all by one factor to a global norm of at most `clip_norm`, and returns the old norm.

    If that is not finite they all become NaN.
    """
    tensors = list(t_list)
    if use_norm is None:
        norm, wide = _global_norms(tensors, name)
    else:
        norm = convert_to_tensor(use_norm)
        wide = numerics.widened(norm)
    with name_scope(name, "clip_by_global_norm", [norm]):
        limit = numerics.widened(convert_to_tensor(clip_norm, norm.dtype.base_dtype))
        # A norm within the limit takes no part in the quotient, whose gradient may be infinite.
        is_within = wide <= limit
        factor = arrays.where_v2(is_within, 1, limit) / arrays.where_v2(is_within, 1, wide) + (
            wide - wide
        )

        def scale(x: Tensor) -> Tensor:
            with colocate_with(x):
                values = numerics.widened(x)
                return numerics.rounded_like(values * elementwise.cast(factor, values.dtype), x)

        return [None if t is None else _changed(t, scale) for t in tensors], norm
