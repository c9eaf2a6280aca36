"""Functions that move, cut and join the entries of sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.sparse import SparseLike, SparseTensor, as_sparse
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, assertions, checks, elementwise, reductions, slicing
from shoal._v1.ops.arguments import either


def int64_tensor(value: TensorLike) -> Tensor:
    tensor: Tensor = elementwise.cast(convert(value, preferred=dtypes.int64), dtypes.int64)
    return tensor


def _known_sizes(sparse: SparseTensor) -> list[int | None] | None:
    return None if sparse.shape.rank is None else sparse.shape.as_list()


def _with_shape(parts: Sequence[Tensor], shape: Any) -> SparseTensor:
    result = SparseTensor(*parts)
    result.set_shape(shape)
    return result


def reorder(sp_input: SparseLike, name: str | None = None) -> SparseTensor:
    """The same entries in row-major order."""
    sparse = as_sparse(sp_input)
    return sparse._with_entries(*apply_many("SparseReorder", *sparse._parts(), name=name))


def _reshaped(old: TensorShape, new: Tensor) -> TensorShape:
    """What is known of the shape that `new`, which may have a -1, makes of `old`."""
    wanted = _core.constant_value(new)
    if wanted is None:
        return TensorShape(_core.constant_value_as_shape(new))
    sizes = wanted.tolist()
    if sizes.count(-1) > 1:
        raise ValueError(f"at most one size may be -1, but the shape is {sizes}")
    total, given = old.num_elements(), math.prod(size for size in sizes if size != -1)
    rest = None if total is None or given == 0 else total // given
    result = TensorShape([rest if size == -1 else size for size in sizes])
    if total is not None and result.num_elements() not in (None, total):
        raise ValueError(f"Cannot reshape a sparse tensor of shape {old} to {sizes}")
    return result


def reshape(sp_input: SparseLike, shape: TensorLike, name: str | None = None) -> SparseTensor:
    sparse = as_sparse(sp_input)
    with name_scope(name, "SparseReshape", [sparse]) as scope:
        shape = int64_tensor(shape)
        inputs = sparse.indices, sparse.dense_shape, shape
        indices, dense_shape = apply_many("SparseReshape", *inputs, name=scope)
        return _with_shape([indices, sparse.values, dense_shape], _reshaped(sparse.shape, shape))


def transpose(sp_input: SparseLike, perm: Any = None, name: str | None = None) -> SparseTensor:
    sparse = as_sparse(sp_input)
    with name_scope(name, "SparseTranspose", [sparse]):
        if perm is None:
            indices = arrays.reverse(sparse.indices, [1])
            dense_shape = arrays.reverse(sparse.dense_shape, [0])
            known = _known_sizes(sparse)
            return reorder(
                _with_shape([indices, sparse.values, dense_shape], known and known[::-1])
            )
        perm = convert(perm, preferred=dtypes.int32)
        indices = slicing.gather(sparse.indices, perm, axis=1)
        return reorder(
            SparseTensor(indices, sparse.values, slicing.gather(sparse.dense_shape, perm))
        )


def expand_dims(sp_input: SparseLike, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Adds an axis of size 1, by default at the end."""
    sparse = as_sparse(sp_input)
    with name_scope(name, "expand_dims", [sparse]):
        rank, axis = sparse.shape.rank, -1 if axis is None else axis
        if isinstance(axis, int) and rank is not None and not -rank - 1 <= axis <= rank:
            raise ValueError(f"axis {axis} is not in [{-rank - 1}, {rank}]")
        position = elementwise.cast(axis, dtypes.int32) % (arrays.rank(sparse) + 1)
        sizes = sparse.dense_shape
        return reshape(sparse, arrays.concat([sizes[:position], [1], sizes[position:]], 0))


def reset_shape(sp_input: SparseLike, new_shape: TensorLike = None) -> SparseTensor:
    """The same entries under a shape that is no smaller; by default, the least that has them."""
    sparse = as_sparse(sp_input)
    if new_shape is None:
        least = elementwise.maximum(reductions.reduce_max(sparse.indices, 0) + 1, 0)
        least.set_shape(sparse.dense_shape.shape)
        return SparseTensor(sparse.indices, sparse.values, least)
    wanted = int64_tensor(new_shape)
    wanted.shape.assert_is_compatible_with(sparse.dense_shape.shape)
    old, new = sparse.shape, TensorShape(_core.constant_value_as_shape(wanted))
    if old.is_fully_defined() and new.is_fully_defined():
        if any(a > b for a, b in zip(old.as_list(), new.as_list(), strict=True)):
            raise ValueError(f"the new shape {new} must be no smaller than the old one, {old}")
    else:
        wanted = arrays.reshape(wanted, arrays.shape(sparse.dense_shape))
        grows = assertions.assert_less_equal(
            sparse.dense_shape, wanted, message="The new shape must be no smaller than the old."
        )
        wanted = checks.with_dependencies([grows], wanted)
    return _with_shape([sparse.indices, sparse.values, wanted], new)


def _grown_to_match(inputs: list[SparseTensor], axis: int) -> list[SparseTensor]:
    """Every axis but `axis` becomes as long as it is in any of `inputs`."""
    largest = reductions.reduce_max(arrays.stack([x.dense_shape for x in inputs]), 0)
    rank = arrays.size(largest)
    is_joined = arrays.one_hot(axis % rank, rank, True, False)
    return [
        SparseTensor(x.indices, x.values, arrays.where(is_joined, x.dense_shape, largest))
        for x in inputs
    ]


def _joined_shape(inputs: list[SparseTensor], axis: int) -> list[int | None] | None:
    known = [sizes for x in inputs if (sizes := _known_sizes(x)) is not None]
    if len(known) < len(inputs) or not -len(known[0]) <= axis < len(known[0]):
        return None
    columns = list(zip(*known, strict=True))
    shape = [next((size for size in sizes if size is not None), None) for sizes in columns]
    shape[axis] = None if None in columns[axis] else sum(columns[axis])
    return shape


def concat(
    axis: int | None = None,
    sp_inputs: Sequence[SparseLike] = (),
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: int | None = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    axis = either(axis=axis, concat_dim=concat_dim)
    if not isinstance(sp_inputs, (list, tuple)) or not sp_inputs or axis is None:
        raise TypeError("concat takes an axis and a list of sparse tensors")
    inputs = [as_sparse(x) for x in sp_inputs]
    if len(inputs) == 1:
        return inputs[0]
    with name_scope(name, "SparseConcat", inputs) as scope:
        if expand_nonconcat_dim or expand_nonconcat_dims:
            inputs = _grown_to_match(inputs, axis)
        lists = zip(*(x._parts() for x in inputs), strict=True)
        parts = apply_many("SparseConcat", *lists, concat_dim=axis, name=scope)
        return _with_shape(parts, _joined_shape(inputs, axis))


def split(
    *misplaced: object,
    sp_input: SparseLike | None = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
    split_dim: TensorLike = None,
) -> list[SparseTensor]:
    """If the axis does not divide evenly, the first pieces are longer by one."""
    axis = either(axis=axis, split_dim=split_dim)
    if misplaced or sp_input is None or num_split is None or axis is None:
        raise ValueError("split needs sp_input, num_split and axis, each given by keyword")
    inputs = int64_tensor(axis), *as_sparse(sp_input)._parts()
    parts = apply_many("SparseSplit", *inputs, num_split=num_split, name=name)
    return [SparseTensor(*parts[i::num_split]) for i in range(num_split)]


def slice(
    sp_input: SparseLike, start: TensorLike, size: TensorLike, name: str | None = None
) -> SparseTensor:
    """The entries within a box, which is cut off at the edge of `sp_input`."""
    sparse = as_sparse(sp_input)
    with name_scope(name, "SparseSlice", [sparse]) as scope:
        box = int64_tensor(start), int64_tensor(size)
        return SparseTensor(*apply_many("SparseSlice", *sparse._parts(), *box, name=scope))


def fill_empty_rows(
    sp_input: SparseLike, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Gives each empty row `default_value` in its first column, and tells which rows those are."""
    sparse = as_sparse(sp_input)
    outputs = apply_many("SparseFillEmptyRows", *sparse._parts(), default_value, name=name)
    return sparse._with_entries(outputs[0], outputs[1]), outputs[2]


def merge(
    sp_ids: SparseLike | list[SparseLike],
    sp_values: SparseLike,
    vocab_size: TensorLike,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """Moves each value along the last axis to its id. Lists of ids and sizes make several axes."""
    are_several = isinstance(sp_ids, list)
    if are_several != isinstance(vocab_size, (list, tuple)):
        raise TypeError("sp_ids and vocab_size must both be lists, or neither")
    all_ids = [as_sparse(ids) for ids in (sp_ids if isinstance(sp_ids, list) else [sp_ids])]
    sizes = vocab_size if are_several else [vocab_size]
    if len(all_ids) != len(sizes):
        raise ValueError(f"there are {len(all_ids)} of sp_ids, but {len(sizes)} of vocab_size")
    values = as_sparse(sp_values).values
    with name_scope(name, "SparseMerge", [values]):
        new_axes = arrays.stack([int64_tensor(ids.values) for ids in all_ids], 1)
        indices = arrays.concat([all_ids[0].indices[:, :-1], new_axes], 1)
        new_sizes = arrays.stack([int64_tensor(size) for size in sizes])
        merged = SparseTensor(
            indices, values, arrays.concat([all_ids[0].dense_shape[:-1], new_sizes], 0)
        )
        return merged if already_sorted else reorder(merged)
