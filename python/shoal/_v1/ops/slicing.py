"""Taking parts of a tensor."""

from __future__ import annotations

import builtins
import numbers
from typing import Any

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, constant_value, convert, is_tensor
from shoal._v1.framework.shapes import Dimension
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, sources

__all__ = [
    "batch_gather",
    "boolean_mask",
    "gather",
    "gather_nd",
    "newaxis",
    "slice",
    "strided_slice",
]

newaxis = None
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def slice(input_: TensorLike, begin: Any, size: Any, name: str | None = None) -> Tensor:
    return apply("Slice", input_, begin, size, name=name)


def strided_slice(
    input_: TensorLike,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    name: str | None = None,
) -> Tensor:
    given = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    strides = sources.ones_like(begin) if strides is None else strides
    masks = dict(zip(_MASKS, given, strict=True))
    return apply("StridedSlice", input_, begin, end, strides, name=name, **masks)


def _index(value: Any) -> Any:
    if isinstance(value, (numbers.Integral, Dimension)) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype.kind in "iu":
        return int(value)
    if is_tensor(value) and value.dtype.is_integer and value.shape.rank in (0, None):
        return value
    raise TypeError(
        f"an index is an int, a scalar tensor of ints, a slice, `...` or None, not {value!r}"
    )


def _is_mask(key: Any) -> bool:
    if isinstance(key, np.ndarray):
        return bool(key.dtype == bool)
    return is_tensor(key) and bool(key.dtype.is_bool)


def get_item(tensor: Tensor, key: Any, name: str | None = None) -> Tensor:
    """`tensor[key]`."""
    if _is_mask(key):
        return boolean_mask(tensor, key)
    masks = dict.fromkeys(_MASKS, 0)
    extents: list[list[Any]] = []
    for position, item in enumerate(key if isinstance(key, (list, tuple)) else [key]):
        bit = 1 << position
        if isinstance(item, builtins.slice):
            masks["begin_mask"] |= bit * (item.start is None)
            masks["end_mask"] |= bit * (item.stop is None)
            given = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            extents.append([default if part is None else _index(part) for part, default in given])
        elif item is Ellipsis or item is None:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            extents.append([0, 0, 1])
        else:
            masks["shrink_axis_mask"] |= bit
            extents.append([_index(item), _index(item) + 1, 1])
    parts = [part for extent in extents for part in extent]
    is_wide = any(p.dtype.size > 4 if is_tensor(p) else abs(p) >= 2**31 for p in parts)
    dtype = dtypes.int64 if is_wide else dtypes.int32
    with name_scope(name, "strided_slice", [tensor]) as scope:
        bounds = [convert([extent[i] for extent in extents], dtype, "stack") for i in range(3)]
        return apply("StridedSlice", tensor, *bounds, name=scope, **masks)


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """Slices of `params` along `axis`. The indices are always checked."""
    axis = batch_dims if axis is None else axis
    if hasattr(params, "handle") and not is_tensor(axis) and axis == batch_dims == 0:
        rows: Tensor = params.sparse_read(indices, name)
        return rows
    return apply("GatherV2", params, indices, axis, batch_dims=batch_dims, name=name)


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """gather, for which all axes of `indices` but the last are batch axes."""
    indices = convert(indices, name="indices")
    if not indices.shape.rank:
        raise ValueError("the rank of the indices must be known, and at least 1")
    return gather(params, indices, name=name or "BatchGather", batch_dims=indices.shape.rank - 1)


def _with_batch_coordinates(params: Tensor, indices: Tensor, batch_dims: int) -> Tensor:
    """`indices`, with each slice's own position along the batch axes in front of it."""
    params.shape.with_rank_at_least(batch_dims + 1)
    indices.shape.with_rank_at_least(batch_dims + 1)
    sizes = arrays.shape(indices, out_type=indices.dtype)
    ones = sources.ones_like(sizes)
    column = arrays.concat([sizes[:-1], [1]], 0)
    coordinates = []
    for axis in range(batch_dims):
        along = arrays.concat([ones[:axis], sizes[axis : axis + 1], ones[axis + 1 :]], 0)
        # The reshaping fails the step unless the two agree in this axis.
        positions = sources.range(arrays.shape(params, out_type=indices.dtype)[axis])
        coordinates.append(arrays.broadcast_to(arrays.reshape(positions, along), column))
    return arrays.concat([*coordinates, indices], -1)


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """The slices whose coordinates, after `batch_dims` shared axes, are the rows of `indices`."""
    if batch_dims == 0:
        return apply("GatherNd", params, indices, name=name)
    if batch_dims < 0:
        raise ValueError(f"batch_dims must not be negative, but is {batch_dims}")
    with name_scope(name, "BatchGatherND", [params, indices]) as scope:
        params, indices = convert(params, name="params"), convert(indices, name="indices")
        whole = _with_batch_coordinates(params, indices, batch_dims)
        return apply("GatherNd", params, whole, name=scope)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str | None = "boolean_mask", axis: int | None = None
) -> Tensor:
    """The slices at which `mask`, whose shape matches the axes from `axis` on, is true."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = convert(tensor, name="tensor"), convert(mask, name="mask")
        if not mask.shape.rank:
            raise ValueError("the rank of the mask must be known, and at least 1")
        first = 0 if axis is None else constant_value(axis)
        if first is None:
            raise ValueError("the axis of a mask must be known while the graph is built")
        end = first + mask.shape.rank
        static = tensor.shape
        static[first:end].assert_is_compatible_with(mask.shape)
        sizes = arrays.shape(tensor)
        # Reshaping to the mask's own size fails the step if the two turn out to differ.
        flat_shape = arrays.concat([sizes[:first], [arrays.size(mask)], sizes[end:]], 0)
        flat = arrays.reshape(tensor, flat_shape)
        flat.set_shape(static[:first].concatenate([None]).concatenate(static[end:]))
        chosen = arrays.squeeze(arrays.where(arrays.reshape(mask, [-1])), 1)
        return gather(flat, chosen, axis=first)
