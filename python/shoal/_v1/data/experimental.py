"""Transformations for Dataset.apply, and functions that have since become methods."""

from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.data.dataset import AUTOTUNE, Dataset, Function
from shoal._v1.data.functions import count
from shoal._v1.data.iterator import Iterator, Optional
from shoal._v1.data.structure import Nested, get_structure
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, operand
from shoal._v1.framework.tensor import Tensor

Transformation = Callable[[Dataset], Dataset]


def parallel_interleave(
    map_func: Function,
    cycle_length: TensorLike,
    block_length: TensorLike = 1,
    sloppy: bool = False,
    buffer_output_elements: TensorLike = None,
    prefetch_input_elements: TensorLike = None,
) -> Transformation:
    """Like Dataset.interleave, reading ahead in each dataset."""

    def transform(dataset: Dataset) -> Dataset:
        ahead = count(buffer_output_elements), count(prefetch_input_elements)
        options = _core.ReadAheadOptions(count(block_length), not sloppy, *ahead)
        function, cycle = dataset._function(map_func), count(cycle_length)
        flat = dataset._flat.interleave_reading_ahead(function.expansion, cycle, options)
        return dataset._then(flat, function)

    return transform


def map_and_batch(
    map_func: Function,
    batch_size: TensorLike,
    num_parallel_batches: TensorLike = None,
    drop_remainder: TensorLike = False,
    num_parallel_calls: TensorLike = None,
) -> Transformation:
    if num_parallel_calls is None:
        batches = 1 if num_parallel_batches is None else num_parallel_batches
        num_parallel_calls = batch_size * batches
    elif num_parallel_batches is not None:
        raise ValueError("give only one of `num_parallel_batches` and `num_parallel_calls`")

    def transform(dataset: Dataset) -> Dataset:
        function, drops = dataset._function(map_func), operand(drop_remainder, dtypes.bool)
        size, calls = count(batch_size), count(num_parallel_calls)
        flat = dataset._flat.map_and_batch(function.mapping, size, calls, drops)
        return dataset._then(flat, function)

    return transform


def shuffle_and_repeat(
    buffer_size: TensorLike, count: TensorLike = None, seed: TensorLike = None
) -> Transformation:
    def transform(dataset: Dataset) -> Dataset:
        flat, own_seed = dataset._flat, None if seed is None else operand(seed, dtypes.int64)
        operands = buffer_size, *_core.shuffle_seeds(dataset._graph, own_seed)
        passes, attrs = -1 if count is None else count, _core.spec_attrs(flat.spec)
        handle = apply("ShuffleAndRepeatDataset", flat.handle, *operands, passes, **attrs)
        return dataset._then(_core.Dataset(handle, flat.spec))

    return transform


def ignore_errors(log_warning: bool = False) -> Transformation:
    return lambda dataset: dataset.ignore_errors(log_warning)


def unbatch() -> Transformation:
    return Dataset.unbatch


def scan(initial_state: Nested, scan_func: Function) -> Transformation:
    return lambda dataset: dataset.scan(initial_state, scan_func)


def take_while(predicate: Function) -> Transformation:
    return lambda dataset: dataset.take_while(predicate)


def enumerate_dataset(start: TensorLike = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def batch_and_drop_remainder(batch_size: TensorLike) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: TensorLike, padded_shapes: Nested, padding_values: Nested = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def prefetch_to_device(device: Any, buffer_size: TensorLike = None) -> Transformation:
    """Prefetches where the dataset is, as a task has no memory but its host's."""
    return lambda dataset: dataset.prefetch(AUTOTUNE if buffer_size is None else buffer_size)


def Counter(start: TensorLike = 0, step: TensorLike = 1, dtype: Any = dtypes.int64) -> Dataset:
    """Counts for ever."""
    first, stride = convert_to_tensor(start, dtype), convert_to_tensor(step, dtype)
    return Dataset.from_tensors(0).repeat().scan(first, lambda number, _: (number + stride, number))


def cardinality(dataset: Dataset) -> Tensor:
    return dataset.cardinality()


def get_single_element(dataset: Dataset) -> Nested:
    get_structure(dataset)
    return dataset.get_single_element()


def get_next_as_optional(iterator: Iterator) -> Optional:
    return iterator.get_next_as_optional()


def to_variant(dataset: Dataset) -> Tensor:
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Nested) -> Dataset:
    return Dataset._from_variant(variant, structure)
