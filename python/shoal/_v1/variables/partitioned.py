"""One large variable kept as parts, which may sit on different tasks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from shoal import _core
from shoal._v1.framework import defaults, dtypes
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, elementwise, reductions, slicing, sources
from shoal._v1.variables.updatable import Updatable
from shoal._v1.variables.variable import Variable


def _rank(value: Any) -> int | None:
    if is_tensor(value):
        rank: int | None = value.shape.rank
        return rank
    if isinstance(value, (list, tuple)) and value:
        inner = _rank(value[0])
        return None if inner is None else inner + 1
    return int(np.ndim(value))


class PartitionedVariable(Updatable):
    """Iterates over its parts, and otherwise stands for the tensor that joins them.

    An update gives a list, with the result for each part. It is atomic for each part alone.
    """

    def __init__(
        self, name: str, shape: Any, dtype: Any, variable_list: Any, partitions: Any
    ) -> None:
        self.name = name
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self._partitions: list[int] = list(partitions)
        if len(self._partitions) != self.shape.rank or min(self._partitions, default=0) < 1:
            raise ValueError(f"partitions {partitions} do not cut the shape {self.shape}")
        parts = list(variable_list)
        if not parts or not all(part._save_slice_info for part in parts):
            raise ValueError("a partitioned variable needs parts that know their slices")
        self._variable_list: list[Variable] = sorted(
            parts, key=lambda part: part._save_slice_info.var_offset
        )
        self._axis = self._partitions.index(max(self._partitions))

    @property
    def graph(self) -> Graph:
        return self._variable_list[0].graph

    @property
    def trainable(self) -> bool:
        return self._variable_list[0].trainable

    @property
    def initializer(self) -> Operation:
        # Not kept, as a warm start replaces those of the parts.
        with self.graph.as_default(), self.graph.control_dependencies(None):
            return checks.group([part.initializer for part in self])

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Variable]:
        return list(self._variable_list)

    def _companion(self, find: Callable[[Variable], Variable | None]) -> Any:
        """What the parts' slots or averages add up to; None if a part has none."""
        found = [companion for part in self if (companion := find(part)) is not None]
        if len(found) < len(self):
            return None
        if (info := found[0]._save_slice_info) is None:
            raise ValueError(f"each part of '{self.name}' has its own: ask for that of a part")
        cuts = [len(self) if axis == self._axis else 1 for axis in range(len(info.full_shape))]
        dtype = found[0].dtype.base_dtype
        return PartitionedVariable(info.full_name, info.full_shape, dtype, found, cuts)

    # Reading.

    def as_tensor(self) -> Tensor:
        return _core.join_parts(self._variable_list)

    value = _as_operand = as_tensor

    def read_value(self) -> Tensor:
        """A new read, which obeys the current control dependencies."""
        return self._join(part.read_value() for part in self)

    def initialized_value(self) -> Tensor:
        with self.graph.control_dependencies(None):
            return self._join(part.initialized_value() for part in self)

    def is_initialized(self, name: str | None = None) -> Tensor:
        return reductions.reduce_all([part.is_initialized() for part in self], name=name)

    def eval(self, session: Any = None) -> Any:
        return defaults.session_for(self, session).run(self)

    def _join(self, pieces: Iterable[Tensor]) -> Tensor:
        return arrays.concat(list(pieces), self._axis)

    def _as_graph_element(self) -> Tensor:
        return self._fetched

    @functools.cached_property
    def _fetched(self) -> Tensor:
        with self.graph.control_dependencies(None):
            whole = self.as_tensor()
        self.graph.prevent_feeding(whole)  # Other readers of the parts would not see the value.
        return whole

    def _to_tensor(self, dtype: dtypes.DType | None, name: str | None, as_ref: bool) -> Tensor:
        if as_ref:
            raise NotImplementedError(f"'{self.name}' is partitioned: update its parts instead")
        return self.as_tensor()

    # Updating.

    def _update(
        self, op: str, operands: list[Any], name: str | None, read_value: bool = True, **attrs: Any
    ) -> list[Any]:
        shares: list[Any]
        with self.graph.as_default():
            if op.startswith("ScatterNd"):
                shares = self._share_elements(*operands)
            elif op.startswith("Scatter"):
                shares = self._share_rows(*operands)
            else:
                shares = [[piece] for piece in self._share_value(*operands)]
        return [
            part._update(op, list(share), name and f"{name}_{i}", read_value, **attrs)
            for i, (part, share) in enumerate(zip(self, shares, strict=True))
        ]

    def _share_value(self, value: TensorLike) -> list[Any]:
        """`value` is the whole value, or a list with that of each part."""
        if isinstance(value, PartitionedVariable) and value._partitions == self._partitions:
            return list(value)
        if isinstance(value, (list, tuple)) and _rank(value) in (None, len(self._partitions) + 1):
            if len(value) != len(self):
                raise ValueError(f"'{self.name}' has {len(self)} parts, not {len(value)}")
            return list(value)
        whole = convert(value, self.dtype)
        self.shape.assert_is_compatible_with(whole.shape)
        return self._split(whole)

    def _split(self, tensor: Tensor) -> list[Tensor]:
        """Cuts a tensor whose last axes are the variable's, from the cut one on."""
        sizes = [part.shape.as_list()[self._axis] for part in self]
        axis = self._axis - len(self._partitions)
        return apply_many("SplitV", tensor, sizes, axis, num_split=len(self))

    def _share_rows(self, indices: TensorLike, rows: TensorLike) -> list[tuple[Tensor, Tensor]]:
        """For each part, its own indices and what goes there."""
        where = convert_to_tensor(indices, preferred_dtype=None if is_tensor(indices) else "int64")
        shares = self._share_elements(arrays.expand_dims(where, -1), rows, depth=1)
        return [(arrays.squeeze(own, [-1]), values) for own, values in shares]

    def _share_elements(
        self, indices: TensorLike, updates: TensorLike, depth: int | None = None
    ) -> list[tuple[Tensor, Tensor]]:
        """Like _share_rows, for indices whose last axis has `depth` coordinates."""
        where, values = convert_to_tensor(indices), convert(updates, self.dtype)
        if depth is None and where.shape.rank:
            depth = where.shape.as_list()[-1]
        if depth is None:
            raise ValueError(f"'{self.name}' is partitioned: the last axis of indices needs a size")
        count, is_scalar = len(self), values.shape.rank == 0
        if self._axis >= depth:
            pieces = [values] * count if is_scalar else self._split(values)
            return [(where, piece) for piece in pieces]
        owners = self._owners(where[..., self._axis])
        is_shared = is_scalar and (where.shape.rank != 1 or depth < len(self._partitions))
        pieces = [values] * count if is_shared else arrays.dynamic_partition(values, owners, count)
        shares = zip(self, arrays.dynamic_partition(where, owners, count), pieces, strict=True)
        return [(own - p._save_slice_info.var_offset[:depth], piece) for p, own, piece in shares]

    def _owners(self, positions: Tensor) -> Tensor:
        """The part for each position on the cut axis. One out of range is left for it to refuse."""
        size, larger_parts = divmod(self.shape.as_list()[self._axis], len(self))
        owners = elementwise.maximum(
            positions // (size + 1), (positions - larger_parts) // max(size, 1)
        )
        within = elementwise.minimum(elementwise.maximum(owners, 0), len(self) - 1)
        result: Tensor = elementwise.cast(within, dtypes.int32)
        return result

    def load(self, value: Any, session: Any = None) -> None:
        """Sets the value at once, without adding to the graph."""
        whole = np.asarray(value, self.dtype.as_numpy_dtype)
        self.shape.assert_is_compatible_with(whole.shape)
        starts = [part._save_slice_info.var_offset[self._axis] for part in self]
        for part, piece in zip(self, np.split(whole, starts[1:], self._axis), strict=True):
            part.load(piece, session)

    def __getitem__(self, key: Any) -> Tensor:
        """Some of the joined value. Its method `assign` sets those elements."""
        chosen = slicing.get_item(self.as_tensor(), key)

        def assign(val: TensorLike, name: str | None = None) -> list[Tensor]:
            sizes = self.shape.as_list()
            strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
            with name_scope(name, "assign", [self]):
                numbers = arrays.reshape(sources.range(math.prod(sizes), dtype="int64"), sizes)[key]
                values = arrays.broadcast_to(convert(val, self.dtype), arrays.shape(numbers))
                where = arrays.reshape(numbers, [-1, 1]) // strides % sizes
                return self._update("ScatterNdUpdate", [where, arrays.reshape(values, [-1])], None)

        chosen.assign = assign  # type: ignore[attr-defined]
        return chosen

    def __iter__(self) -> Iterator[Variable]:  # type: ignore[override]
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def __repr__(self) -> str:
        described = f"shape={self.shape} dtype={self.dtype.name} parts={len(self)}"
        return f"<tf.PartitionedVariable '{self.name}' {described}>"


def parts_of(variable: Any) -> list[Any]:
    """The parts of a partitioned variable, and of anything else the thing itself."""
    return list(variable) if isinstance(variable, PartitionedVariable) else [variable]


def all_parts(variables: Iterable[Any]) -> list[Any]:
    """`variables`, with each partitioned one replaced by its parts."""
    return [part for variable in variables for part in parts_of(variable)]
