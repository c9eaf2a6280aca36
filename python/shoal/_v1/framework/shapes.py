"""What is known of a tensor's shape while a graph is built."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

__all__ = ["Dimension", "TensorShape", "dimension_at_index", "dimension_value"]


def _as_size(value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, Dimension):
        return value.value
    size = int(value)
    if not isinstance(value, (str, bytes)) and size != value:
        raise ValueError(f"{value!r} is not a whole number, as a size must be")
    if size < 0:
        raise ValueError(f"a size must be at least 0, not {size}")
    return size


def _arithmetic(function: Callable[[int, int], int], swapped: bool = False) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        try:
            size = _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        if self.value is None or size is None:
            return Dimension(None)
        return Dimension(function(size, self.value) if swapped else function(self.value, size))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        try:
            size = other if isinstance(other, int) else _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or size is None else function(self.value, size)

    return method


class Dimension:
    """The size of one axis, or None if it is unknown. Comparing an unknown one gives None."""

    __slots__ = ("_size",)

    def __init__(self, value: Any) -> None:
        self._size = _as_size(value)

    @property
    def value(self) -> int | None:
        return self._size

    def is_compatible_with(self, other: Any) -> bool:
        size = _as_size(other)
        return self._size is None or size is None or self._size == size

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self._size is None else self._size)

    def __index__(self) -> int:
        if self._size is None:
            raise TypeError("this size is not known before the step runs")
        return self._size

    __int__ = __index__

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self._size)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self._size,)

    def __repr__(self) -> str:
        return f"Dimension({self._size})"

    def __str__(self) -> str:
        return "?" if self._size is None else str(self._size)


def _as_sizes(dims: Any) -> tuple[int | None, ...] | None:
    if dims is None:
        return None
    if isinstance(dims, TensorShape):
        return dims._sizes
    if isinstance(dims, (str, bytes)):
        raise TypeError(f"a shape is a list of sizes, not the string {dims!r}")
    if hasattr(dims, "unknown_rank"):  # A TensorShapeProto.
        sizes = tuple(None if dim.size == -1 else _as_size(dim.size) for dim in dims.dim)
        return None if dims.unknown_rank else sizes
    try:
        members = iter(dims)
    except TypeError:
        return (_as_size(dims),)
    return tuple(map(_as_size, members))


class TensorShape:
    """A list of Dimensions, or None if not even the rank is known."""

    __slots__ = ("_sizes",)

    def __init__(self, dims: Any) -> None:
        self._sizes = _as_sizes(dims)

    def _known_sizes(self, purpose: str) -> tuple[int | None, ...]:
        if self._sizes is None:
            raise ValueError(f"a shape of unknown rank has no {purpose}")
        return self._sizes

    @property
    def rank(self) -> int | None:
        return None if self._sizes is None else len(self._sizes)

    @property
    def ndims(self) -> int | None:
        return self.rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._sizes is None else list(self)

    def as_list(self) -> list[Any]:
        """The sizes, with None for an unknown one."""
        return list(self._known_sizes("list of sizes"))

    def as_proto(self) -> Any:
        from shoal._wire.tensor_pb2 import TensorShapeProto

        dims = [TensorShapeProto.Dim(size=-1 if s is None else s) for s in self._sizes or ()]
        return TensorShapeProto(dim=dims, unknown_rank=self._sizes is None)

    def is_fully_defined(self) -> bool:
        return self._sizes is not None and None not in self._sizes

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        ours, theirs = self._sizes, _as_sizes(other)
        if ours is None or theirs is None:
            return True
        pairs = zip(ours, theirs, strict=True)
        return len(ours) == len(theirs) and all(a == b or None in (a, b) for a, b in pairs)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {as_shape(other)} are incompatible")

    def merge_with(self, other: Any) -> TensorShape:
        """All that the two shapes know together."""
        self.assert_is_compatible_with(other)
        ours, theirs = self._sizes, _as_sizes(other)
        if ours is None or theirs is None:
            return TensorShape(theirs if ours is None else ours)
        return TensorShape(b if a is None else a for a, b in zip(ours, theirs, strict=True))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Only what the two shapes agree on."""
        ours, theirs = self._sizes, _as_sizes(other)
        if ours is None or theirs is None or len(ours) != len(theirs):
            return TensorShape(None)
        return TensorShape(a if a == b else None for a, b in zip(ours, theirs, strict=True))

    def concatenate(self, other: Any) -> TensorShape:
        tail = _as_sizes(other)
        return TensorShape(None if self._sizes is None or tail is None else self._sizes + tail)

    def assert_same_rank(self, other: Any) -> None:
        ranks = (self.rank, as_shape(other).rank)
        if None not in ranks and ranks[0] != ranks[1]:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def with_rank(self, rank: int) -> TensorShape:
        self.assert_has_rank(rank)
        return self.merge_with(unknown_shape(rank))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return Dimension(None if self._sizes is None else self._sizes[key])
        if self._sizes is not None:
            return TensorShape(self._sizes[key])
        if key.step is not None:
            raise ValueError("a shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        counted = key.stop is not None and min(start, key.stop) >= 0
        return unknown_shape(key.stop - start if counted else None)

    def __iter__(self) -> Iterator[Dimension]:
        return map(Dimension, self._known_sizes("sizes to iterate over"))

    def __len__(self) -> int:
        return len(self._known_sizes("length"))

    def __bool__(self) -> bool:
        return self._sizes is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return as_shape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._sizes == _as_sizes(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._sizes,)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims!r})"

    def __str__(self) -> str:
        if self._sizes is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' if len(self) == 1 else ''})"


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    rank = ndims if rank is None else rank
    return TensorShape(None if rank is None else [None] * rank)


def scalar() -> TensorShape:
    return TensorShape(())


def dimension_value(dimension: Any) -> Any:
    """The int or None in a Dimension; anything else is returned as it is."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Any:
    return shape[index]
