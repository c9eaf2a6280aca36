"""Sparse tensors in forms that can pass through a queue or a dataset, and be batched there."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.sparse import SparseLike, SparseTensor, as_sparse
from shoal._v1.framework.tensor import Operation, Tensor


def _of_rank(parts: list[Tensor], rank: int | None) -> SparseTensor:
    parts[0].set_shape([None, rank])
    parts[2].set_shape([rank])
    return SparseTensor(*parts)


def serialize_sparse(
    sp_input: SparseLike, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    """A vector of three strings or variants."""
    parts = as_sparse(sp_input)._parts()
    return apply("SerializeSparse", *parts, out_type=dtypes.as_dtype(out_type), name=name)


def serialize_many_sparse(
    sp_input: SparseLike, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    """Such a vector for each index of the first axis."""
    parts = as_sparse(sp_input)._parts()
    return apply("SerializeManySparse", *parts, out_type=dtypes.as_dtype(out_type), name=name)


def deserialize_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stacks an array of serialized tensors. `rank` is that of the result."""
    dtype = dtypes.as_dtype(dtype)
    return _of_rank(
        apply_many("DeserializeSparse", serialized_sparse, dtype=dtype, name=name), rank
    )


def deserialize_many_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    op, dtype = "DeserializeManySparse", dtypes.as_dtype(dtype)
    return _of_rank(apply_many(op, serialized_sparse, dtype=dtype, name=name), rank)


def add_sparse_to_tensors_map(
    sp_input: SparseLike,
    container: str | None = None,
    shared_name: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Keeps `sp_input` on its task until it is taken, and gives its number there."""
    op, parts = "AddSparseToTensorsMap", as_sparse(sp_input)._parts()
    return apply(op, *parts, container=container, shared_name=shared_name, name=name)


def add_many_sparse_to_tensors_map(
    sp_input: SparseLike,
    container: str | None = None,
    shared_name: str | None = None,
    name: str | None = None,
) -> Tensor:
    op, parts = "AddManySparseToTensorsMap", as_sparse(sp_input)._parts()
    return apply(op, *parts, container=container, shared_name=shared_name, name=name)


def take_many_sparse_from_tensors_map(
    sparse_map_op: Operation,
    sparse_handles: TensorLike,
    rank: int | None = None,
    name: str | None = None,
) -> SparseTensor:
    """Removes and stacks tensors that `sparse_map_op` has added."""
    if sparse_map_op.type not in ("AddSparseToTensorsMap", "AddManySparseToTensorsMap"):
        raise TypeError(f"sparse_map_op must add to a map, but is a {sparse_map_op.type}")
    with sparse_map_op.graph.colocate_with(sparse_map_op):
        parts = apply_many(
            "TakeManySparseFromTensorsMap",
            sparse_handles,
            dtype=sparse_map_op.get_attr("T"),
            container=sparse_map_op.get_attr("container"),
            shared_name=sparse_map_op.get_attr("shared_name") or sparse_map_op.name,
            name=name,
        )
    return _of_rank(parts, rank)
