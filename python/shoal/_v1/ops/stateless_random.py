"""Random tensors that depend only on a seed of two integers, as TensorFlow's do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise


def _check_algorithm(alg: Any) -> None:
    if alg not in ("auto_select", "philox", 1, 3):
        raise ValueError(f"Shoal's only generator is 'philox', not {alg!r}")


def stateless_uniform(
    shape: Any,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Values in [minval, maxval). Integers without either bound may have any value."""
    _check_algorithm(alg)
    dtype = dtypes.as_dtype(dtype)
    with name_scope(name, "stateless_random_uniform", [shape, seed, minval, maxval]) as scope:
        if not dtype.is_integer:
            unit = apply("StatelessRandomUniform", shape, seed, dtype=dtype)
            width = (1 if maxval is None else maxval) - minval
            return elementwise.add(unit * width, minval, name=scope)
        if (minval is None) != (maxval is None):
            raise ValueError(f"for {dtype.name}, give both minval and maxval, or None for both")
        if maxval is None:
            return apply("StatelessRandomUniformFullInt", shape, seed, dtype=dtype, name=scope)
        bounds = minval, maxval
        return apply("StatelessRandomUniformInt", shape, seed, *bounds, dtype=dtype, name=scope)


def _normal(op: str, default_name: str) -> Callable[..., Tensor]:
    def function(
        shape: Any,
        seed: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
        alg: Any = "auto_select",
    ) -> Tensor:
        _check_algorithm(alg)
        with name_scope(name, default_name, [shape, seed, mean, stddev]) as scope:
            return elementwise.add(apply(op, shape, seed, dtype=dtype) * stddev, mean, name=scope)

    return function


stateless_normal = _normal("StatelessRandomNormal", "stateless_random_normal")
stateless_truncated_normal = _normal("StatelessTruncatedNormal", "stateless_truncated_normal")
