"""Compares the gradients that a graph computes with finite differences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._v1.flow.gradients import gradients
from shoal._v1.framework import defaults
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, sources

Jacobians = tuple[NDArray[Any], NDArray[Any]]


def _as_reals(array: Any) -> NDArray[Any]:
    """Flat, with a complex element as two. It is a view, if the array is contiguous."""
    flat = np.asarray(array).reshape(-1)
    reals: NDArray[Any] = flat.view(flat.real.dtype)
    return reals


def _jacobians(
    x: Any, value: NDArray[Any], y: Tensor, y_shape: Sequence[int], delta: float, feeds: Any
) -> Jacobians:
    session = defaults.session_for(y, None)
    feeds = {**feeds, x: value}
    weights = np.zeros(y_shape, y.dtype.as_numpy_dtype)
    inputs, outputs = _as_reals(value), _as_reals(weights)
    symbolic, numeric = np.zeros((2, inputs.size, outputs.size), inputs.dtype)

    weight = sources.placeholder(y.dtype, y_shape)
    (gradient,) = gradients(y, x, [weight], unconnected_gradients="zero")
    dense = convert_to_tensor(gradient)
    for column in range(outputs.size):
        outputs[:] = np.arange(outputs.size) == column
        symbolic[:, column] = _as_reals(session.run(dense, {**feeds, weight: weights}))

    # A fetch of something that is fed would give the fed array itself.
    result = arrays.identity(y)
    for row, middle in enumerate(inputs.copy()):
        ends = []
        for step in (delta, -delta):
            inputs[row] = middle + step
            ends.append(_as_reals(session.run(result, feeds)).astype(np.float64))
        inputs[row] = middle
        numeric[row] = (ends[0] - ends[1]) / (2 * delta)
    return symbolic, numeric


def _point(x: Any, shape: Sequence[int], given: Any) -> NDArray[Any]:
    dtype = x.dtype.base_dtype
    if given is None:
        given = np.random.random_sample(shape)
        if dtype.is_complex:
            given = given + 1j * np.random.random_sample(shape)
    if np.shape(given) != tuple(shape):
        raise ValueError(f"x_init_value has the shape {np.shape(given)}, not {tuple(shape)}")
    return np.array(given, dtype.as_numpy_dtype, order="C")


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Sequence[int],
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Sequence[Any] | None = None,
    extra_feed_dict: Mapping[Any, Any] | None = None,
) -> Jacobians | list[Jacobians]:
    """The Jacobian of `y` by the graph's gradient, and by differences, in the default session.

    Each has a row for each element of `x`, which is random unless given. For a list of tensors,
    with a list of shapes, the result is a list of such pairs.
    """
    for target in init_targets or ():
        target.run()
    feeds = dict(extra_feed_dict or {})
    if not isinstance(x, list):
        return _jacobians(x, _point(x, x_shape, x_init_value), y, y_shape, delta, feeds)
    given = [None] * len(x) if x_init_value is None else x_init_value
    return [
        _jacobians(each, _point(each, shape, value), y, y_shape, delta, feeds)
        for each, shape, value in zip(x, x_shape, given, strict=True)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Sequence[int],
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Sequence[Any] | None = None,
    extra_feed_dict: Mapping[Any, Any] | None = None,
) -> float:
    """The largest difference between the Jacobians of `compute_gradient`."""
    found = compute_gradient(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    pairs = found if isinstance(found, list) else [found]
    return float(np.max([np.abs(first - second).max(initial=0) for first, second in pairs]))
