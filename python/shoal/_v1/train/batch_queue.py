"""Gathers examples into batches through a queue, which a QueueRunner fills."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shoal._v1.flow.branches import cond
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import checks, queues, slicing
from shoal._v1.train.producers import summarize_fullness
from shoal._v1.train.queue_runner import QueueRunner, add_queue_runner

# A list or a dictionary of tensors and sparse tensors.
Example = Sequence[Any] | Mapping[Any, Any]
_Member = Tensor | SparseTensor

# A sparse tensor waits in the queue as its three parts, serialized.
_SERIALIZED_SHAPE = TensorShape([3])


def _keys(example: Example) -> list[Any] | None:
    return sorted(example, key=str) if isinstance(example, Mapping) else None


def _members(examples: Sequence[Example]) -> list[list[Any]]:
    keys = _keys(examples[0]) if examples else None
    if any(_keys(example) != keys for example in examples):
        raise ValueError("the examples must all be lists, or dictionaries with the same keys")
    rows = [list(x) if keys is None else [x[key] for key in keys] for x in examples]
    if not rows or not all(rows):
        raise ValueError("a batch needs at least one tensor")
    return rows


def _kinds(members: list[_Member]) -> list[str]:
    return ["sparse " * isinstance(x, SparseTensor) + x.dtype.base_dtype.name for x in members]


@dataclasses.dataclass
class Batching:
    """The options that tf.train.batch and its kin share. With `min_after_dequeue`, it shuffles."""

    batch_size: TensorLike
    capacity: int
    enqueue_many: bool
    shapes: Sequence[Any] | None
    allow_smaller_final_batch: bool
    shared_name: str | None
    keep_input: TensorLike = True
    num_threads: int = 1
    dynamic_pad: bool = False
    min_after_dequeue: int | None = None
    seed: int | None = None

    def batches(self, examples: Sequence[Example], name: str | None, default_name: str) -> Any:
        """Each of `examples` has threads of its own. The result is like one of them."""
        given = _members(examples)
        with name_scope(name, default_name, [x for row in given for x in row]) as scope:
            rows = [[convert_to_tensor_or_sparse_tensor(x) for x in row] for row in given]
            for row in rows:
                if _kinds(row) != _kinds(rows[0]):
                    raise TypeError(f"the examples differ: {_kinds(rows[0])} and {_kinds(row)}")
            shapes = self._element_shapes(rows)
            stored = [[self._stored(x) for x in row] for row in rows]
            queue = self._queue(
                [x.dtype.base_dtype for x in stored[0]],
                [
                    _SERIALIZED_SHAPE if isinstance(x, SparseTensor) else shape
                    for x, shape in zip(rows[0], shapes, strict=True)
                ],
            )
            enqueues = [self._enqueue(queue, row) for row in stored]
            add_queue_runner(QueueRunner(queue, enqueues * self.num_threads))
            take = queue.dequeue_up_to if self.allow_smaller_final_batch else queue.dequeue_many
            taken = take(self.batch_size, scope)
            parts = zip(taken if isinstance(taken, list) else [taken], rows[0], shapes, strict=True)
            batch = [_restored(*part) for part in parts]
        if (keys := _keys(examples[0])) is not None:
            return dict(zip(keys, batch, strict=True))
        return batch[0] if len(batch) == 1 else batch

    def _element_shapes(self, rows: list[list[_Member]]) -> list[TensorShape]:
        if self.shapes is not None:
            if len(self.shapes) != len(rows[0]):
                raise ValueError(f"there are {len(self.shapes)} shapes for {len(rows[0])} tensors")
            return [as_shape(shape) for shape in self.shapes]
        shapes = [TensorShape(None)] * len(rows[0])
        for row in rows:
            for i, member in enumerate(row):
                shape = (
                    member.shape.with_rank_at_least(1)[1:] if self.enqueue_many else member.shape
                )
                # Sparse tensors, and dense ones that are padded, may differ in size.
                may_differ = self.dynamic_pad or isinstance(member, SparseTensor)
                if may_differ and shape.rank is not None and shape.rank == shapes[i].rank:
                    shapes[i] = shapes[i].most_specific_compatible_shape(shape)
                else:
                    shapes[i] = shapes[i].merge_with(shape)
        return shapes

    def _stored(self, member: _Member) -> Tensor:
        if not isinstance(member, SparseTensor):
            return member
        return apply(
            "SerializeManySparse" if self.enqueue_many else "SerializeSparse", *member._parts()
        )

    def _queue(self, types: list[dtypes.DType], shapes: list[TensorShape]) -> queues.QueueBase:
        capacity, reserve = self.capacity, self.min_after_dequeue
        queue: queues.QueueBase
        if reserve is None:
            kind = queues.PaddingFIFOQueue if self.dynamic_pad else queues.FIFOQueue
            queue = kind(capacity, types, shapes, shared_name=self.shared_name)
            summarize_fullness(f"fraction_of_{int(capacity)}_full", queue, capacity)
            return queue
        if capacity <= reserve:
            raise ValueError(f"capacity {capacity} must be above min_after_dequeue {reserve}")
        queue = queues.RandomShuffleQueue(
            capacity, reserve, types, shapes, seed=self.seed, shared_name=self.shared_name
        )
        summary = f"fraction_over_{int(reserve)}_of_{int(capacity - reserve)}_full"
        summarize_fullness(summary, queue, int(capacity), int(reserve))
        return queue

    def _enqueue(self, queue: queues.QueueBase, values: list[Tensor]) -> Operation:
        put = queue.enqueue_many if self.enqueue_many else queue.enqueue
        if self.keep_input is True:
            return put(values)
        keep = convert_to_tensor(self.keep_input, dtypes.bool)
        if keep.shape.rank == 0:
            return checks.group(cond(keep, lambda: put(values), checks.no_op))
        if keep.shape.rank == 1 and self.enqueue_many:
            return put([slicing.boolean_mask(value, keep) for value in values])
        raise ValueError(f"keep_input must be a scalar or, with enqueue_many, a vector: {keep!r}")


def _restored(batch: Tensor, like: _Member, shape: TensorShape) -> _Member:
    if not isinstance(like, SparseTensor):
        return batch
    indices, values, dense_shape = apply_many("DeserializeManySparse", batch, dtype=like.dtype)
    if shape.rank is not None:
        indices.set_shape([None, shape.rank + 1])
        dense_shape.set_shape([shape.rank + 1])
    return SparseTensor(indices, values, dense_shape)
