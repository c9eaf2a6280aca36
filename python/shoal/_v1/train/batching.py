"""tf.train.batch and its kin.

A `_join` form takes several examples, and gives each a thread. A `maybe_` form leaves out those
for which `keep_input` is false.
"""

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework.convert import TensorLike
from shoal._v1.train.batch_queue import Batching, Example


def batch(
    tensors: Example,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(*shared, num_threads=num_threads, dynamic_pad=dynamic_pad)
    return batching.batches([tensors], name, "batch")


def maybe_batch(
    tensors: Example,
    keep_input: TensorLike,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(
        *shared, keep_input=keep_input, num_threads=num_threads, dynamic_pad=dynamic_pad
    )
    return batching.batches([tensors], name, "batch")


def batch_join(
    tensors_list: Sequence[Example],
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(*shared, dynamic_pad=dynamic_pad)
    return batching.batches(tensors_list, name, "batch_join")


def maybe_batch_join(
    tensors_list: Sequence[Example],
    keep_input: TensorLike,
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(*shared, keep_input=keep_input, dynamic_pad=dynamic_pad)
    return batching.batches(tensors_list, name, "batch_join")


def shuffle_batch(
    tensors: Example,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(
        *shared, min_after_dequeue=min_after_dequeue, num_threads=num_threads, seed=seed
    )
    return batching.batches([tensors], name, "shuffle_batch")


def maybe_shuffle_batch(
    tensors: Example,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(
        *shared,
        min_after_dequeue=min_after_dequeue,
        keep_input=keep_input,
        num_threads=num_threads,
        seed=seed,
    )
    return batching.batches([tensors], name, "shuffle_batch")


def shuffle_batch_join(
    tensors_list: Sequence[Example],
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(*shared, min_after_dequeue=min_after_dequeue, seed=seed)
    return batching.batches(tensors_list, name, "shuffle_batch_join")


def maybe_shuffle_batch_join(
    tensors_list: Sequence[Example],
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    shared = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = Batching(
        *shared, min_after_dequeue=min_after_dequeue, keep_input=keep_input, seed=seed
    )
    return batching.batches(tensors_list, name, "shuffle_batch_join")
