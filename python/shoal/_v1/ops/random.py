"""Random tensors. With seeds, they are the numbers that TensorFlow gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike, index_operand, operand
from shoal._v1.framework.graph import get_default_graph, graph_of
from shoal._v1.framework.tensor import Tensor

__all__ = [
    "get_seed", "random_normal", "random_shuffle", "random_uniform", "set_random_seed",
    "truncated_normal",
]  # fmt: skip


def as_seed(seed: Any) -> int | None:
    """Any integer as one that the builder takes. Only this remainder of a seed counts."""
    return None if seed is None else int(seed) % (2**31 - 1)


def set_random_seed(seed: int | None) -> None:
    """Makes the default graph's later random ops repeatable."""
    get_default_graph().seed = seed


def get_seed(op_seed: Any) -> tuple[int | None, int | None]:
    """The attrs `seed` and `seed2` of a new random op; None if neither it nor the graph has one."""
    seeds = _core.seeds(get_default_graph(), as_seed(op_seed))
    return (None, None) if seeds == (0, 0) else seeds


def _draw(
    build: Callable[..., Tensor],
    shape: Any,
    first: Any,
    second: Any,
    dtype: Any,
    seed: Any,
    name: Any,
) -> Tensor:
    wanted = dtypes.as_base_dtype(dtype)
    with graph_of([shape, first, second]).as_default() as graph:
        operands = index_operand(shape), operand(first, wanted), operand(second, wanted)
    return build(graph, *operands, wanted, as_seed(seed), name or "")


def random_uniform(
    shape: Any,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    if maxval is None and dtypes.as_dtype(dtype).is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    maxval = 1 if maxval is None else maxval
    return _draw(_core.random_uniform, shape, minval, maxval, dtype, seed, name)


def _normal(build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        seed: Any = None,
        name: str | None = None,
    ) -> Tensor:
        return _draw(build, shape, mean, stddev, dtype, seed, name)

    return function


random_normal = _normal(_core.random_normal)
truncated_normal = _normal(_core.truncated_normal)


def random_shuffle(value: TensorLike, seed: Any = None, name: str | None = None) -> Tensor:
    """The rows in a random order."""
    first, second = _core.seeds(graph_of([value]), as_seed(seed))
    return apply("RandomShuffle", value, seed=first, seed2=second, name=name)
