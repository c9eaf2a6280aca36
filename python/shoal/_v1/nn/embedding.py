"""Embedding lookups: a face on the builder's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, reductions, sparse_layout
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


class IdBags(NamedTuple):
    """The builder's IdBags: ids, the bag of each, their weights, and how many bags there are."""

    ids: Tensor
    bags: Tensor
    weights: Tensor | None = None
    size: Tensor | None = None


def look_up_bags(
    params: Any,
    bags: IdBags,
    combiner: str | None,
    partition_strategy: str,
    max_norm: TensorLike = None,
    name: str | None = None,
    tidy: bool = False,
    default_id: int | None = None,
    keeps_negative_ids: bool = False,
) -> Tensor:
    """A row for each bag. With `tidy`, it is the builder's SafeEmbeddingLookupSparse."""
    arguments = (
        _table(shards_of(params)),
        bags,
        _choice(_core.Combiner, "combiner", combiner or "mean"),
        _choice(_core.PartitionStrategy, "partition_strategy", partition_strategy),
        _limit(max_norm),
        name or "",
    )
    if tidy:
        return _core.safe_embedding_lookup_sparse(*arguments, default_id, keeps_negative_ids)
    return _core.embedding_lookup_sparse(*arguments)


def rows_of(sparse: SparseTensor) -> tuple[Tensor, Tensor]:
    """The row of each entry and the number of rows, when all axes but the last count as one."""
    if sparse.shape.rank != 2:
        sizes = sparse.dense_shape
        sparse = sparse_layout.reshape(sparse, [reductions.reduce_prod(sizes[:-1]), sizes[-1]])
    return arrays.unstack(sparse.indices, 2, 1)[0], arrays.unstack(sparse.dense_shape, 2)[0]


def with_leading_axes(rows: Tensor, sparse: SparseTensor) -> Tensor:
    """Gives `rows`, one for each of rows_of(sparse), the axes that were counted as one."""
    row_shape = rows.shape[1:]
    if sparse.shape.rank != 2:
        row_sizes = arrays.shape(rows, out_type=dtypes.int64)[1:]
        rows = arrays.reshape(rows, arrays.concat([sparse.dense_shape[:-1], row_sizes], 0))
    rows.set_shape(sparse.shape[:-1].concatenate(row_shape))
    return rows


def _weights_of(ids: SparseTensor, weights: SparseTensor | None) -> Tensor | None:
    if not isinstance(ids, SparseTensor):
        raise TypeError(f"the ids must be a SparseTensor, not {ids!r}")
    if weights is None:
        return None
    if not isinstance(weights, SparseTensor):
        raise TypeError(f"the weights must be a SparseTensor or None, not {weights!r}")
    for of_ids, of_weights in zip(ids._parts(), weights._parts(), strict=True):
        of_ids.shape.assert_is_compatible_with(of_weights.shape)
    return weights.values


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of `sp_ids`, the "mean", "sum" or "sqrtn" of its ids' embeddings.

    A table of 16-bit floats gives float32.
    """
    weights = _weights_of(sp_ids, sp_weights)
    with sp_ids.values.graph.as_default():
        bags = IdBags(sp_ids.values, sp_ids.indices[:, 0], weights)
        return look_up_bags(params, bags, combiner, partition_strategy, max_norm, name)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Combines the embeddings along the last axis of `sparse_ids`, whose entries have any order.

    Negative ids are dropped, and so are weights that are not positive, unless the combiner is
    "sum". A row that is then empty gets the embedding of `default_id`, or zeros.
    """
    weights = _weights_of(sparse_ids, sparse_weights)
    with name_scope(name, "embedding_lookup", [sparse_ids]):
        rows, count = rows_of(sparse_ids)
        bags = IdBags(sparse_ids.values, rows, weights, count)
        options = combiner, partition_strategy, max_norm
        found = look_up_bags(embedding_weights, bags, *options, tidy=True, default_id=default_id)
        return with_leading_axes(found, sparse_ids)


def _one_for_each(params: Sequence[Any], **lists: Any) -> None:
    for name, members in {"params": params, **lists}.items():
        if not isinstance(members, (list, tuple)) or len(members) != len(params):
            raise ValueError(f"{name} must be a list with a member for each table")


def group_embedding_lookup(
    params: Sequence[Any],
    ids: Sequence[Any],
    partition_strategy: str = "mod",
    name: str | None = None,
) -> list[Tensor]:
    """embedding_lookup for each table and its ids. The planner joins look-ups of any spelling."""
    _one_for_each(params, ids=ids)
    pairs = zip(params, ids, strict=True)
    return [embedding_lookup(table, own, partition_strategy, name) for table, own in pairs]


def group_embedding_lookup_sparse(
    params: Sequence[Any],
    sp_ids: Sequence[SparseTensor],
    combiners: Sequence[str],
    sp_weights: Sequence[SparseTensor | None] | None = None,
    partition_strategy: str = "mod",
    name: str | None = None,
) -> list[Tensor]:
    """embedding_lookup_sparse for each table, with a row for every row of its ids."""
    sp_weights = [None] * len(params) if sp_weights is None else sp_weights
    _one_for_each(params, sp_ids=sp_ids, combiners=combiners, sp_weights=sp_weights)
    found = []
    for table, ids, combiner, weights in zip(params, sp_ids, combiners, sp_weights, strict=True):
        values = _weights_of(ids, weights)
        with ids.values.graph.as_default():
            bags = IdBags(ids.values, ids.indices[:, 0], values, ids.dense_shape[0])
            found.append(look_up_bags(table, bags, combiner, partition_strategy, name=name))
    return found
