"""Input functions for NumPy's arrays and pandas's frames. The data stays out of the graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shoal._v1.data.dataset import Dataset
from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.shapes import TensorShape


def _check_options(batch_size: int, num_epochs: int | None, shuffle: object) -> None:
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle must be given, as True or False, not {shuffle!r}")
    if batch_size <= 0 or (num_epochs is not None and num_epochs < 0):
        raise ValueError(f"Cannot give {num_epochs} epochs in batches of {batch_size}")


def _row_numbers(
    count: int, batch_size: int, num_epochs: int | None, rng: np.random.Generator | None
) -> Iterator[np.ndarray]:
    """Those of each batch. A batch may reach into the next epoch, so only the last is short."""
    pending = np.arange(0)
    for _ in itertools.count() if num_epochs is None and count else range(num_epochs or 0):
        epoch = np.arange(count) if rng is None else rng.permutation(count)
        pending = np.concatenate([pending, epoch])
        while len(pending) >= batch_size:
            yield pending[:batch_size]
            pending = pending[batch_size:]
    if len(pending):
        yield pending


def _batches(arrays: Any, batch_size: int, num_epochs: int | None, shuffle: bool) -> Any:
    """The next batch's tensors, in the structure of `arrays`."""
    columns = nest.flatten(arrays)
    shapes = [column.shape for column in columns]
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        described = nest.pack_sequence_as(arrays, [str(shape) for shape in shapes])
        raise ValueError(f"All of x and y must have the same length, but have shapes {described}")
    count, seed = len(columns[0]), get_default_graph().seed

    def generate() -> Iterator[tuple[np.ndarray, ...]]:
        rng = np.random.default_rng(None if seed is None else abs(seed)) if shuffle else None
        for rows in _row_numbers(count, batch_size, num_epochs, rng):
            yield tuple(column[rows] for column in columns)

    types = (dtypes.string if c.dtype.kind in "OSU" else dtypes.as_dtype(c.dtype) for c in columns)
    sizes = (TensorShape([None, *shape[1:]]) for shape in shapes)
    dataset = Dataset.from_generator(generate, tuple(types), tuple(sizes))
    # These change nothing, but show a chief whether this input is worth waiting for.
    if num_epochs is None:
        dataset = dataset.repeat()
    else:
        dataset = dataset.take(-(-count * num_epochs // batch_size))
    return nest.pack_sequence_as(arrays, list(dataset.make_one_shot_iterator().get_next()))


def _as_arrays(name: str, given: Any) -> Any:
    if isinstance(given, Mapping):
        if not given:
            raise ValueError(f"{name} cannot be an empty dict")
        return {key: np.asarray(column) for key, column in given.items()}
    if not hasattr(given, "shape"):
        raise TypeError(f"{name} must be an array or a dict of them, not {type(given).__name__}")
    return np.asarray(given)


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """An input_fn for `x` and `y`, each an array or a dict of them. None epochs never end.

    Each epoch has every row once, and is shuffled whole, whatever `queue_capacity` and
    `num_threads` say.
    """
    del queue_capacity, num_threads
    _check_options(batch_size, num_epochs, shuffle)

    def input_fn() -> Any:
        arrays = _as_arrays("x", x) if y is None else (_as_arrays("x", x), _as_arrays("y", y))
        return _batches(arrays, batch_size, num_epochs, bool(shuffle))

    return input_fn


def _frame_columns(frame: Any) -> dict[Any, np.ndarray]:
    return {key: np.array(frame[key]) for key in frame.columns}


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """numpy_input_fn for the DataFrame `x`, and a Series or DataFrame `y` with the same index."""
    del target_column  # Labels are never among the features, so they need no name.
    if not hasattr(x, "columns"):
        raise TypeError(f"x must be a pandas DataFrame, not {type(x).__name__}")
    labels: Any = None
    if y is not None:
        if not np.array_equal(x.index, y.index):
            raise ValueError(f"x and y must have the same index, but have {x.index} and {y.index}")
        labels = _frame_columns(y) if hasattr(y, "columns") else np.array(y)
    return numpy_input_fn(
        _frame_columns(x), labels, batch_size, num_epochs, shuffle, queue_capacity, num_threads
    )
