"""Nested values as the flat lists of tensors that the builder's branches and loops carry."""

from collections.abc import Iterator, Sequence
from typing import Any

from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.flow.tensor_array import TensorArray
from shoal._v1.framework import nest
from shoal._v1.framework.convert import convert
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor

_COMPOSITES = (TensorArray, IndexedSlices, SparseTensor)


def require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise TypeError(f"{what} must be callable, not {function!r}")


def as_leaf(value: Any, like: Any = None) -> Any:
    """A composite as it is, and anything else as a tensor; a plain number prefers `like`'s type."""
    if isinstance(value, _COMPOSITES):
        return value
    return convert(value, preferred=like.dtype.base_dtype if isinstance(like, Tensor) else None)


def tensors_of(leaf: Any) -> list[Tensor]:
    if isinstance(leaf, TensorArray):
        return [leaf.flow]
    return leaf._parts() if isinstance(leaf, (IndexedSlices, SparseTensor)) else [leaf]


def _rebuilt(leaf: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(leaf, TensorArray):
        return leaf._with_flow(next(tensors))
    if isinstance(leaf, IndexedSlices):
        values, indices = next(tensors), next(tensors)
        return IndexedSlices(values, indices, None if leaf.dense_shape is None else next(tensors))
    if isinstance(leaf, SparseTensor):
        return SparseTensor(next(tensors), next(tensors), next(tensors))
    return next(tensors)


def flatten(structure: Any) -> list[Tensor]:
    """The tensors of a structure whose leaves come from as_leaf."""
    return [tensor for leaf in nest.flatten(structure) for tensor in tensors_of(leaf)]


def index_positions(structure: Any) -> list[int]:
    """Where flatten puts the indices and the dense shapes of IndexedSlices."""
    are_indices = [
        isinstance(leaf, IndexedSlices) and part > 0
        for leaf in nest.flatten(structure)
        for part in range(len(tensors_of(leaf)))
    ]
    return [position for position, is_index in enumerate(are_indices) if is_index]


def pack(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """The inverse of flatten."""
    rest = iter(tensors)
    return nest.map_structure(lambda leaf: _rebuilt(leaf, rest), structure)


def _kind(leaf: Any) -> object:
    if isinstance(leaf, TensorArray):
        return leaf.handle
    if isinstance(leaf, IndexedSlices):
        return IndexedSlices, leaf.dense_shape is None
    return isinstance(leaf, SparseTensor)


def require_same_leaves(first: Any, second: Any, what: str) -> None:
    """Only its flow is carried, so a TensorArray must be the same array on both sides."""
    for one, other in zip(nest.flatten(first), nest.flatten(second), strict=True):
        if _kind(one) != _kind(other):
            raise ValueError(
                f"{what} must be of one kind, and a TensorArray must stay the same array; "
                f"found {one!r} and {other!r}"
            )
