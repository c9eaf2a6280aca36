"""The steps from a raw feature to ids, and from ids to dense rows, that columns share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

from shoal._v1.feature_column.base import IdWeightPair
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import is_tensor
from shoal._v1.framework.graph import graph_of
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn import embedding
from shoal._v1.ops import arrays, assertions, checks, elementwise, segments, slicing, sources
from shoal._v1.ops import sparse_layout as layout
from shoal._v1.variables.embedding_variable import is_growing

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class _Built(dict[tuple[Any, ...], Any]):
    """What the functions of once_per_graph have built in a graph, by function and arguments."""


def once_per_graph(function: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Makes equal calls share their nodes, so that a model's wide and deep parts do.

    The nodes must depend on nothing but the arguments. A call inside a branch, a loop, a function
    or a control dependency shares nothing.
    """

    @functools.wraps(function)
    def shared(*args: *_Arguments) -> _Result:
        graph = graph_of(filter(is_tensor, args))
        if not graph._is_at_top_level():
            return function(*args)
        built, key = graph._extension(_Built), (function, *args)
        result: _Result = built[key] if key in built else built.setdefault(key, function(*args))
        return result

    return shared


class Entries(SparseTensor):
    """A sparse tensor of which more is known, so that the nodes that would see to it are spared."""

    def __init__(
        self, like: SparseTensor, values: Tensor, limit: int | None, is_ordered: bool = False
    ) -> None:
        """It has the indices and the shape of `like`."""
        super().__init__(like.indices, values, like.dense_shape)
        self._declared_shape = like._declared_shape
        # Whether the entries are in row-major order, and their rows are those of a dense tensor.
        self.is_ordered = is_ordered or _is_ordered(like)
        # If it is not None, every value is in [0, limit).
        self.limit = limit


def _is_ordered(sparse: SparseTensor) -> bool:
    return isinstance(sparse, Entries) and sparse.is_ordered


def _limit_of(sparse: SparseTensor) -> int | None:
    return sparse.limit if isinstance(sparse, Entries) else None


@once_per_graph
def with_two_axes(feature: Any, key: object) -> Any:
    """A vector becomes a matrix of one column."""
    rank, is_sparse = feature.shape.rank, isinstance(feature, SparseTensor)
    if rank == 0:
        raise ValueError(f"the feature '{key}' is a scalar, but needs an axis for the batch")
    if rank is not None:
        expand = layout.expand_dims if is_sparse else arrays.expand_dims
        return feature if rank > 1 else expand(feature, 1)
    rank = arrays.rank(feature)
    has_batch = assertions.assert_positive(rank, message=f"The feature '{key}' is a scalar.")
    padding = sources.ones([elementwise.maximum(2 - rank, 0)], dtypes.int64)
    shape = arrays.concat([arrays.shape(feature, out_type=dtypes.int64), padding], 0)
    reshape = layout.reshape if is_sparse else arrays.reshape
    return reshape(feature, checks.with_dependencies([has_batch], shape))


def entries_where(mask: Tensor, dense: Tensor, limit: int | None = None) -> Entries:
    indices = arrays.where(mask)
    values = slicing.gather_nd(dense, indices)
    sparse = SparseTensor(indices, values, arrays.shape(dense, out_type=dtypes.int64))
    return Entries(sparse, values, limit, is_ordered=True)


@once_per_graph
def present_entries(feature: Any) -> SparseTensor:
    """A sparse feature itself, or a dense one without its empty strings or its -1s."""
    if isinstance(feature, SparseTensor):
        return feature
    with name_scope("to_sparse_input"):
        if feature.dtype.is_unsigned:
            feature = elementwise.cast(feature, dtypes.int64)
        missing = "" if feature.dtype.base_dtype is dtypes.string else -1
        return entries_where(elementwise.not_equal(feature, missing), feature)


@once_per_graph
def _in_order(sparse: SparseTensor) -> SparseTensor:
    return layout.reorder(sparse)


@once_per_graph
def _bags(ids: SparseTensor, by_first_axis: bool) -> tuple[Tensor, Tensor]:
    if by_first_axis:
        return ids.indices[:, 0], ids.dense_shape[0]
    rows, count = embedding.rows_of(ids)
    return elementwise.cast(rows, dtypes.int32) if _is_ordered(ids) else rows, count


def combined_rows(
    table: Any,
    pair: IdWeightPair,
    combiner: str | None,
    max_norm: Any = None,
    by_example: bool = False,
    is_safe: bool = True,
) -> Tensor:
    """Combines the ids' rows of `table` along the last axis or, `by_example`, all but the first.

    If it `is_safe`, it drops what safe_embedding_lookup_sparse does, but for a growing table's
    negative keys other than -1.
    """
    ids, weights = pair
    tidy = is_safe and (_limit_of(ids) is None or (weights is not None and combiner != "sum"))
    if not tidy and not _is_ordered(ids):
        weights = weights and _in_order(ids.with_values(weights.values))
        ids = _in_order(ids)
    rows, count = _bags(ids, by_example and ids.shape.rank != 2)
    bags = embedding.IdBags(ids.values, rows, None if weights is None else weights.values, count)
    found = embedding.look_up_bags(
        table, bags, combiner, "div", max_norm, tidy=tidy, keeps_negative_ids=is_growing(table)
    )
    if not by_example:
        return embedding.with_leading_axes(found, ids)
    found.set_shape(ids.shape[:1].concatenate(found.shape[1:]))
    return found


def multi_hot(pair: IdWeightPair, width: int) -> Tensor:
    """For each row of ids, the sum of each id's weights. An id out of range counts for nothing."""
    ids, weights = pair
    rows, count = _bags(ids, False)
    values = elementwise.cast(ids.values, dtypes.int64)
    places = elementwise.cast(rows, dtypes.int64) * width + values
    if (limit := _limit_of(ids)) is None or limit > width:
        places = arrays.where_v2((values >= 0) & (values < width), places, -1)
    amounts = sources.ones_like(values, dtypes.float32) if weights is None else weights.values
    totals = segments.unsorted_segment_sum(amounts, places, count * width)
    return embedding.with_leading_axes(arrays.reshape(totals, [-1, width]), ids)


def as_matrix(tensor: Tensor, width: int, name: str) -> Tensor:
    """`tensor` with `width` numbers for each index of its first axis. `name` is its column's."""
    found = tensor.shape[1:].num_elements()
    if found not in (None, width):
        raise ValueError(
            f"the column '{name}' should give {width} numbers for each example, but its tensor "
            f"has shape {tensor.shape}"
        )
    if tensor.shape.rank == 2:
        return tensor if found else arrays.ensure_shape(tensor, [None, width])
    return arrays.reshape(tensor, [-1 if found else arrays.shape(tensor)[0], width])
