"""Preparing a program's data, before it reaches a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pad_sequences(
    sequences: Sequence[Any],
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> NDArray[Any]:
    """An array with a row of `maxlen` steps for each sequence, cut or filled at the given end."""
    for end in (padding, truncating):
        if end not in ("pre", "post"):
            raise ValueError(f"padding and truncating must be 'pre' or 'post', not {end!r}")
    if not hasattr(sequences, "__len__") or not all(hasattr(s, "__len__") for s in sequences):
        raise ValueError("`sequences` must be a list of sequences")
    if isinstance(value, str) and np.dtype(dtype).kind not in "OSU":
        raise ValueError(f"the value {value!r} is a string, so dtype must be object, not {dtype}")
    if maxlen is None:
        maxlen = max(map(len, sequences), default=0)
    step_shape = next((np.shape(s)[1:] for s in sequences if len(s)), ())
    padded = np.full((len(sequences), maxlen, *step_shape), value, dtype)
    for row, sequence in zip(padded, sequences, strict=True):
        if count := min(len(sequence), maxlen):
            steps = np.asarray(sequence[-count:] if truncating == "pre" else sequence[:count])
            if steps.shape[1:] != step_shape:
                raise ValueError(f"one step has shape {step_shape}, and another {steps.shape[1:]}")
            row[slice(-count, None) if padding == "pre" else slice(count)] = steps
    return padded


def to_categorical(y: Any, num_classes: int | None = None, dtype: Any = "float32") -> NDArray[Any]:
    """A one-hot row for each class number. A last axis of size 1 is dropped first."""
    classes = np.asarray(y, int)
    if classes.ndim > 1 and classes.shape[-1] == 1:
        classes = classes[..., 0]
    rows = np.zeros((*classes.shape, num_classes or classes.max() + 1), dtype)
    np.put_along_axis(rows, classes[..., None], 1, -1)
    return rows
