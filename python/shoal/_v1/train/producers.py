"""Queues that a QueueRunner keeps filled with the rows of a tensor, epoch after epoch."""

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, elementwise, random, slicing, sources
from shoal._v1.ops.queues import FIFOQueue, QueueBase
from shoal._v1.storage import summaries
from shoal._v1.train.queue_runner import QueueRunner, add_queue_runner
from shoal._v1.variables.variable import Variable


def summarize_fullness(name: str, queue: QueueBase, capacity: int, reserve: int = 0) -> None:
    """Adds a summary of how much of the queue's room, beyond its `reserve`, is taken."""
    taken = elementwise.maximum(queue.size() - reserve, 0)
    summaries.scalar(name, elementwise.cast(taken, dtypes.float32) * (1 / (capacity - reserve)))


def limit_epochs(tensor: TensorLike, num_epochs: int | None = None, name: str | None = None) -> Any:
    """Gives `tensor` that many times, and then OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be above 0, not {num_epochs}")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = Variable(
            constant(0, dtypes.int64), False, [GraphKeys.LOCAL_VARIABLES], name="epochs"
        )
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return arrays.identity(tensor, scope)


def input_producer(
    input_tensor: TensorLike,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Operation | None = None,
) -> FIFOQueue:
    with name_scope(name, "input_producer", [input_tensor]):
        rows = convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError(f"give an element_shape, as a row's shape is only known as {shape}")
        if shuffle:
            rows = random.random_shuffle(rows, seed)
        rows = limit_epochs(rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype.base_dtype], [shape], None, shared_name, name)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(summary_name, queue, capacity)
        return queue


def _summarized_producer(rows: Tensor, scope: str, capacity: int, **options: Any) -> FIFOQueue:
    summary_name = f"fraction_of_{capacity}_full"
    return input_producer(
        rows, [], capacity=capacity, summary_name=summary_name, name=scope, **options
    )


def string_input_producer(
    string_tensor: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Operation | None = None,
) -> FIFOQueue:
    """A queue of names for a reader."""
    no_names = "string_input_producer requires a non-null input tensor: it was given no name"
    if not is_tensor(string_tensor) and len(string_tensor) == 0:
        raise ValueError(no_names)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        names = convert_to_tensor(string_tensor, dtypes.string)
        with control_dependencies([checks.Assert(arrays.size(names) > 0, [no_names])]):
            names = arrays.identity(names)
        order = {"num_epochs": num_epochs, "shuffle": shuffle, "seed": seed}
        return _summarized_producer(
            names, scope, capacity, shared_name=shared_name, cancel_op=cancel_op, **order
        )


def range_input_producer(
    limit: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    with name_scope(name, "input_producer", [limit]) as scope:
        order = {"num_epochs": num_epochs, "shuffle": shuffle, "seed": seed}
        numbers = sources.range(limit)
        return _summarized_producer(numbers, scope, capacity, shared_name=shared_name, **order)


def slice_input_producer(
    tensor_list: Sequence[TensorLike],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """The same row of each tensor, and another in each step."""
    with name_scope(name, "input_producer", list(tensor_list)):
        tensors = [convert_to_tensor(tensor) for tensor in tensor_list]
        if not tensors:
            raise ValueError("slice_input_producer needs at least one tensor")
        count = arrays.shape(tensors[0])[0]
        row = range_input_producer(
            count, num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [slicing.gather(tensor, row) for tensor in tensors]
