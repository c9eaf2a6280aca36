"""Queues of tuples that a task keeps between steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes as element_types
from shoal._v1.framework.convert import TensorLike, operand
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.shapes import Dimension, TensorShape, as_shape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, random, slicing

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "QueueBase", "RandomShuffleQueue"]


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (list, tuple)) else [values]


def _shape_list(shapes: Any, count: int, sizes_may_be_unknown: bool) -> list[TensorShape]:
    """`shapes` is None, one shape, or a list of them."""
    if shapes is None:
        return []
    if isinstance(shapes, TensorShape) or all(
        size is None or isinstance(size, (int, Dimension)) for size in shapes
    ):
        shapes = [shapes]
    result = [as_shape(shape) for shape in shapes]
    if len(result) != count:
        raise ValueError(f"a queue of {count} components was given {len(result)} shapes")
    for shape in result:
        if shape.rank is None or not (sizes_may_be_unknown or shape.is_fully_defined()):
            raise ValueError(f"the shapes of this queue must be known better than {shape}")
    return result


class QueueBase:
    """A full queue blocks enqueues, and an empty one dequeues.

    An element is one value, a list with a value for each component, or a dict if they have names.
    """

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        self.dtypes = [element_types.as_dtype(dtype) for dtype in _as_list(dtypes)]
        self.shapes = [as_shape(shape) for shape in shapes or [None] * len(self.dtypes)]
        self.names = None if names is None else _as_list(names)
        if self.names is not None and len(self.names) != len(self.dtypes):
            raise ValueError("Queue names must have the same length as dtypes")
        self.queue_ref = queue_ref
        self._queue = _core.Queue(queue_ref, self.dtypes, self.shapes)

    @staticmethod
    def from_list(index: TensorLike, queues: list[QueueBase]) -> QueueBase:
        """The queue of `queues` that `index` picks in each step."""
        if not queues or any(
            (q.dtypes, q.names) != (queues[0].dtypes, queues[0].names) for q in queues
        ):
            raise TypeError("expected a list of queues whose components have equal types and names")
        shapes = queues[0].shapes
        for queue in queues[1:]:
            pairs = zip(shapes, queue.shapes, strict=True)
            shapes = [ours.most_specific_compatible_shape(theirs) for ours, theirs in pairs]
        chosen = slicing.gather(arrays.stack([queue.queue_ref for queue in queues]), index)
        return QueueBase(queues[0].dtypes, shapes, queues[0].names, chosen)

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def _components(self, vals: Any) -> list[Any]:
        if isinstance(vals, Mapping) != (self.names is not None):
            raise ValueError("enqueue a dict if, and only if, the queue's components have names")
        if self.names is not None:
            if set(vals) != set(self.names):
                raise ValueError(f"the keys {list(vals)} are not the queue's names, {self.names}")
            vals = [vals[name] for name in self.names]
        values = _as_list(vals)
        if len(values) != len(self.dtypes):
            raise ValueError(
                f"queue '{self.name}' takes {len(self.dtypes)} components, not {len(values)}"
            )
        with self.queue_ref.graph.as_default():
            return [operand(value, dtype) for value, dtype in zip(values, self.dtypes, strict=True)]

    def _element(self, components: list[Tensor]) -> Any:
        if self.names is not None:
            return dict(zip(self.names, components, strict=True))
        return components[0] if len(components) == 1 else components

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        return self._queue.enqueue(self._components(vals), name or "")

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """Each component holds a batch along its first axis."""
        return self._queue.enqueue_many(self._components(vals), name or "")

    def dequeue(self, name: str | None = None) -> Any:
        """Fails with OutOfRangeError once the queue is closed and empty."""
        return self._element(self._queue.dequeue(name or ""))

    def dequeue_many(self, n: TensorLike, name: str | None = None) -> Any:
        return self._element(self._queue.dequeue_many(operand(n, element_types.int32), name or ""))

    def dequeue_up_to(self, n: TensorLike, name: str | None = None) -> Any:
        """Like dequeue_many, but a closed queue gives a shorter last batch."""
        return self._element(self._queue.dequeue_up_to(operand(n, element_types.int32), name or ""))

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return self._queue.close(bool(cancel_pending_enqueues), name or "")

    def is_closed(self, name: str | None = None) -> Tensor:
        return self._queue.is_closed(name or "")

    def size(self, name: str | None = None) -> Tensor:
        return self._queue.size(name or "")


def _options(
    capacity: int, dtypes: Any, shapes: Any, shared_name: Any, name: Any, pads: bool = False
) -> tuple[_core.QueueOptions, list[TensorShape]]:
    types = [element_types.as_dtype(dtype) for dtype in _as_list(dtypes)]
    sizes = _shape_list(shapes, len(types), sizes_may_be_unknown=pads)
    return _core.QueueOptions(int(capacity), types, sizes, shared_name or "", name or ""), sizes


class FIFOQueue(QueueBase):
    """Sessions that give the same `shared_name` on the same task share the queue."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        options, sizes = _options(capacity, dtypes, shapes, shared_name, name)
        super().__init__(
            dtypes, sizes, names, _core.Queue.fifo(get_default_graph(), options).handle
        )


class PaddingFIFOQueue(QueueBase):
    """Its shapes may have unknown sizes, and a batch is padded with zeros."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "padding_fifo_queue",
    ) -> None:
        options, sizes = _options(capacity, dtypes, shapes, shared_name, name, pads=True)
        queue = _core.Queue.padding_fifo(get_default_graph(), options)
        super().__init__(dtypes, sizes, names, queue.handle)


class RandomShuffleQueue(QueueBase):
    """Gives elements in random order, and keeps `min_after_dequeue` back until it is closed."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: Any = None,
        shared_name: str | None = None,
        name: str | None = "random_shuffle_queue",
    ) -> None:
        options, sizes = _options(capacity, dtypes, shapes, shared_name, name)
        graph, kept = get_default_graph(), int(min_after_dequeue)
        queue = _core.Queue.random_shuffle(graph, options, kept, random.as_seed(seed))
        super().__init__(dtypes, sizes, names, queue.handle)
