"""Shapes, and moving elements about."""

from __future__ import annotations

import numbers
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many, raw_op
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor, symbolic_dtype
from shoal._v1.framework.shapes import Dimension, as_shape
from shoal._v1.framework.sparse import SparseTensor, SparseTensorValue
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise, sources
from shoal._v1.ops.arguments import either

__all__ = [
    "broadcast_dynamic_shape", "broadcast_to", "concat", "dynamic_partition", "dynamic_stitch",
    "ensure_shape", "expand_dims", "identity", "identity_n", "invert_permutation", "one_hot", "pad",
    "rank", "reshape", "reverse", "reverse_sequence", "reverse_v2", "scatter_nd", "sequence_mask",
    "setdiff1d", "shape", "shape_n", "size", "split", "squeeze", "stack", "stop_gradient", "tile",
    "transpose", "unique", "unique_with_counts", "unstack", "where", "where_v2",
]  # fmt: skip

_SPARSE = (SparseTensor, SparseTensorValue)


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    return apply("Identity", input, name=name)


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    return apply_many("IdentityN", input, name=name)


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    return apply("StopGradient", input, name=name)


def shape(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """A constant, if the shape is known."""
    with name_scope(name, "Shape", [input]) as scope:
        if isinstance(input, _SPARSE):
            return identity(elementwise.cast(input.dense_shape, out_type), scope)
        return _core.shape_of(convert(input), dtypes.as_dtype(out_type), scope)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    return apply_many("ShapeN", input, out_type=out_type, name=name)


def size(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    with name_scope(name, "Size", [input]) as scope:
        if isinstance(input, _SPARSE):
            return apply("Prod", shape(input, out_type=out_type), 0, name=scope)
        return _core.num_elements(convert(input), dtypes.as_dtype(out_type), scope)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "Rank", [input]) as scope:
        if isinstance(input, _SPARSE):
            return size(input.dense_shape, scope)
        return _core.rank_of(convert(input), scope)


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    return apply("EnsureShape", x, shape=as_shape(shape), name=name)


def reshape(tensor: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    return apply("Reshape", tensor, shape, name=name)


def expand_dims(
    input: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("Must specify an axis argument to tf.expand_dims()")
    return apply("ExpandDims", input, axis, name=name)


def squeeze(
    input: TensorLike, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    axes = either(axis=axis, squeeze_dims=squeeze_dims)
    axes = [axes] if isinstance(axes, numbers.Integral) else axes
    return apply("Squeeze", input, squeeze_dims=axes, name=name)


def transpose(
    a: TensorLike, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """By default, reverses the order of the axes."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert(a, name="a")
        if conjugate and a.dtype.is_complex:
            a = apply("Conj", a)
        if perm is None and a.shape.rank is not None:
            perm = list(reversed(range(a.shape.rank)))
        elif perm is None:
            perm = sources.range(rank(a) - 1, -1, -1)
        return apply("Transpose", a, perm, name=scope)


def broadcast_to(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    return apply("BroadcastTo", input, shape, name=name)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    return apply("BroadcastArgs", shape_x, shape_y)


def tile(input: TensorLike, multiples: Any, name: str | None = None) -> Tensor:
    return apply("Tile", input, multiples, name=name)


def reverse(tensor: TensorLike, axis: Any, name: str | None = None) -> Tensor:
    return apply("ReverseV2", tensor, axis, name=name)


reverse_v2 = reverse


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverses the first seq_lengths[i] steps of each sequence i."""
    axes = {
        "seq_dim": either(seq_axis=seq_axis, seq_dim=seq_dim),
        "batch_dim": either(batch_axis=batch_axis, batch_dim=batch_dim),
    }
    return apply("ReverseSequence", input, seq_lengths, name=name, **axes)


def _mirror_mode(mode: str) -> str:
    if mode.upper() not in ("REFLECT", "SYMMETRIC"):
        raise ValueError(f"the mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    return mode.upper()


def pad(
    tensor: TensorLike,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    if mode.upper() != "CONSTANT":
        padded = apply("MirrorPad", tensor, paddings, mode=_mirror_mode(mode), name=name)
    elif isinstance(constant_values, (int, float)) and constant_values == 0:
        padded = apply("Pad", tensor, paddings, name=name)
    else:
        padded = apply("PadV2", tensor, paddings, constant_values, name=name)
    sizes = padded.op.inputs[0].shape
    if isinstance(paddings, (list, tuple)) and sizes.rank is not None:
        # One axis's padding may be a tensor while the others' are known.
        padded.set_shape(
            [
                None if symbolic_dtype(pair) else size + sum(pair)
                for size, pair in zip(sizes, paddings, strict=True)
            ]
        )
    return padded


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    if isinstance(values, int) and isinstance(axis, (list, tuple)):  # The order before 1.0.
        values, axis = axis, values
    values = list(values) if isinstance(values, (list, tuple)) else [values]
    if len(values) == 1:
        return identity(values[0], name)
    return apply("ConcatV2", values, axis, name=name)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    if axis != 0:
        return apply("Pack", list(values), axis=axis, name=name)
    try:
        return convert_to_tensor(values, name=name or "stack")
    except TypeError:  # The op words the mismatch best.
        return apply("Pack", list(values), name=name)


def unstack(
    value: TensorLike, num: Any = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    if num is None:
        value = convert(value)
        sizes = value.shape
        if sizes.rank is not None and not -sizes.rank <= axis < sizes.rank:
            raise ValueError(f"axis {axis} is not an axis of the shape {sizes}")
        num = sizes[axis].value
        if num is None:
            raise ValueError(f"Cannot infer num from shape {sizes}")
    return apply_many("Unpack", value, num=num, axis=axis, name=name)


def split(
    value: TensorLike,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts `value` into that many equal parts, or into parts of those sizes."""
    if isinstance(value, int) and symbolic_dtype(axis):  # The order before 1.0.
        value, axis = axis, value
    if isinstance(num_or_size_splits, (numbers.Integral, Dimension)):
        return apply_many("Split", axis, value, num_split=num_or_size_splits, name=name)
    sizes = convert(num_or_size_splits)
    count = sizes.shape.with_rank(1)[0].value if num is None else num
    if count is None:
        raise ValueError(f"Cannot infer num from shape {sizes.shape}")
    return apply_many("SplitV", value, sizes, axis, num_split=count, name=name)


def _where(select: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("x and y must both be non-None or both be None.")
    if x is None:
        return apply("Where", condition, name=name)
    return apply(select, condition, x, y, name=name)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """Elements or rows of `x` where the condition holds, else of `y`; without them, positions."""
    return _where("Select", condition, x, y, name)


def where_v2(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """Like where, but all three broadcast."""
    return _where("SelectV2", condition, x, y, name)


def one_hot(
    indices: TensorLike,
    depth: Any,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = {"on_value": on_value, "off_value": off_value}
        wanted = dtypes.optional_dtype(dtype)
        made = {role: convert(v, wanted, role) for role, v in given.items() if v is not None}
        wanted = wanted or next((t.dtype.base_dtype for t in made.values()), dtypes.float32)
        for role, default in (("on_value", 1), ("off_value", 0)):
            if role not in made:
                made[role] = convert(bool(default) if wanted.is_bool else default, wanted, role)
        values = made["on_value"], made["off_value"]
        return apply("OneHot", indices, depth, *values, axis=axis, T=wanted, name=scope)


def sequence_mask(
    lengths: TensorLike, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Any:
    """For each length, a row that is true at that many first positions."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert(lengths)
        if maxlen is None:
            maxlen = elementwise.maximum(apply("Max", lengths, _core.all_axes(lengths)), 0)
        positions = sources.range(maxlen)
        if lengths.dtype.is_integer and lengths.dtype.max > positions.dtype.max:
            positions = elementwise.cast(positions, lengths.dtype)
        limits = elementwise.cast(expand_dims(lengths, -1), positions.dtype)
        return elementwise.cast(positions < limits, dtype)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    return apply_many(
        "DynamicPartition", data, partitions, num_partitions=num_partitions, name=name
    )


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    return apply("DynamicStitch", indices, data, name=name)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: Any, name: str | None = None
) -> Tensor:
    return apply("ScatterNd", indices, updates, shape, name=name)


def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    return apply("InvertPermutation", x, name=name)


def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    return raw_op("Unique")(x, out_idx=out_idx, name=name)


def unique_with_counts(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    return raw_op("UniqueWithCounts")(x, out_idx=out_idx, name=name)


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> Any:
    return raw_op("ListDiff")(x, y, out_idx=index_dtype, name=name)
