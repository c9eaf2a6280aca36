"""Embedding lookups: a face on the builder's."""

from __future__ import annotations

from typing import Any

from shoal import _core
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.variables.partitioned import parts_of
from shoal._v1.variables.variable import Variable


def shards_of(params: Any) -> list[Any]:
    """A table is one tensor or variable, a partitioned variable, or a list of shards."""
    shards = list(params) if isinstance(params, (list, tuple)) else parts_of(params)
    if params is None or not shards:
        raise ValueError("Need at least one param")
    return shards


def _table(shards: list[Any]) -> list[tuple[Any, Any]]:
    return [
        (shard, None) if isinstance(shard, Variable) else (None, convert_to_tensor(shard))
        for shard in shards
    ]


def _choice(kind: Any, what: str, name: str) -> Any:
    if name not in kind.__members__:
        raise ValueError(f"{what} must be one of {', '.join(kind.__members__)}, not {name!r}")
    return kind[name]


def _graph_of(*values: Any) -> Graph:
    return next((x.graph for x in values if is_tensor(x)), get_default_graph())


def _limit(max_norm: TensorLike) -> Any:
    return max_norm if max_norm is None or is_tensor(max_norm) else float(max_norm)


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """The rows that `ids` name. Each shard is read on its own device, and only rows travel.

    Of n shards, "mod" puts id i in shard i % n, and "div" keeps consecutive ids together. Rows
    longer than `max_norm` are scaled down to it. Ids are always checked.
    """
    shards = shards_of(params)
    strategy = _choice(_core.PartitionStrategy, "partition_strategy", partition_strategy)
    with _graph_of(*shards, ids).as_default():
        ids = convert_to_tensor(ids, name="ids")
        return _core.embedding_lookup(_table(shards), ids, strategy, _limit(max_norm), name or "")


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
) -> Tensor:
    """For each row of `sp_ids`, the "mean", "sum" or "sqrtn" of its ids' embeddings.

    A table of 16-bit floats gives float32.
    """
    if not isinstance(sp_ids, SparseTensor):
        raise TypeError(f"sp_ids must be a SparseTensor, not {sp_ids!r}")
    if sp_weights is not None:
        if not isinstance(sp_weights, SparseTensor):
            raise TypeError(f"sp_weights must be a SparseTensor or None, not {sp_weights!r}")
        for of_ids, of_weights in zip(sp_ids._parts(), sp_weights._parts(), strict=True):
            of_ids.shape.assert_is_compatible_with(of_weights.shape)
    with sp_ids.values.graph.as_default():
        return _core.embedding_lookup_sparse(
            _table(shards_of(params)),
            sp_ids.values,
            sp_ids.indices[:, 0],
            None if sp_weights is None else sp_weights.values,
            _choice(_core.Combiner, "combiner", combiner or "mean"),
            _choice(_core.PartitionStrategy, "partition_strategy", partition_strategy),
            _limit(max_norm),
            name or "",
        )
