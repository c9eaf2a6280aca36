"""Learning rates that fall as the global step rises."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, reductions, slicing

_Finish = Callable[[Tensor], Tensor]


@contextlib.contextmanager
def _schedule(
    name: str, learning_rate: TensorLike, global_step: TensorLike, *settings: TensorLike
) -> Iterator[tuple[_Finish, list[Tensor]]]:
    """Gives the function that makes the result, then the other arguments as float64 tensors.

    The rate's own type may not hold the step: float32 miscounts from 2^24, and float16 from 2048.
    """
    if global_step is None:
        raise ValueError(f"{name} needs a global_step")
    with name_scope(name, values=[learning_rate, global_step]) as scope:
        rate = convert_to_tensor(learning_rate, name="learning_rate")
        yield (
            lambda result: arrays.identity(
                elementwise.cast(result, rate.dtype.base_dtype), name=scope
            ),
            [elementwise.cast(value, dtypes.float64) for value in (rate, global_step, *settings)],
        )


def _periods(step: Tensor, steps: Tensor, staircase: bool) -> Tensor:
    return elementwise.floor(step / steps) if staircase else step / steps


def _half_cosine(turns: Tensor) -> Tensor:
    """Falls from 1 to 0 as `turns` goes from 0 to 1."""
    return 0.5 * (1 + elementwise.cos(math.pi * turns))


def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate * decay_rate ** (global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "ExponentialDecay", *given) as (finish, tensors):
        rate, step, steps, factor = tensors
        return finish(rate * factor ** _periods(step, steps, staircase))


def natural_exp_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate * exp(-decay_rate * global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "NaturalExpDecay", *given) as (finish, tensors):
        rate, step, steps, speed = tensors
        return finish(rate * elementwise.exp(-speed * _periods(step, steps, staircase)))


def inverse_time_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate / (1 + decay_rate * global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "InverseTimeDecay", *given) as (finish, tensors):
        rate, step, steps, speed = tensors
        return finish(rate / (1 + speed * _periods(step, steps, staircase)))


def polynomial_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    end_learning_rate: TensorLike = 0.0001,
    power: TensorLike = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """Reaches `end_learning_rate` at `decay_steps` or, with `cycle`, at its every multiple."""
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name or "PolynomialDecay", *given) as (finish, tensors):
        rate, step, steps, end, exponent = tensors
        if cycle:
            steps *= elementwise.maximum(elementwise.ceil(step / steps), 1)
        left = 1 - elementwise.minimum(step, steps) / steps
        return finish((rate - end) * left**exponent + end)


def cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Falls along half a cosine to `alpha` * `learning_rate`, and stays there."""
    given = learning_rate, global_step, decay_steps, alpha
    with _schedule(name or "CosineDecay", *given) as (finish, tensors):
        rate, step, steps, floor = tensors
        share = _half_cosine(elementwise.minimum(step, steps) / steps)
        return finish(rate * ((1 - floor) * share + floor))


def cosine_decay_restarts(
    learning_rate: TensorLike,
    global_step: TensorLike,
    first_decay_steps: TensorLike,
    t_mul: TensorLike = 2.0,
    m_mul: TensorLike = 1.0,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cosine decays in a row, each `t_mul` times as long and `m_mul` times as high as the last."""
    given = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name or "SGDRDecay", *given) as (finish, tensors):
        rate, step, steps, longer, higher, floor = tensors
        time = step / steps
        even = elementwise.equal(longer, 1)
        # Periods form a geometric series, whose sum is inverted to count those that have ended.
        # The logarithms may round down at the very step of a restart.
        periods = elementwise.log(1 + time * (longer - 1)) / elementwise.log(longer) + 1e-13
        ended = elementwise.floor(arrays.where(even, time, periods))
        length = longer**ended
        began = arrays.where(even, ended, (length - 1) / (longer - 1))
        share = higher**ended * _half_cosine((time - began) / length)
        return finish(rate * ((1 - floor) * share + floor))


def piecewise_constant(
    x: TensorLike,
    boundaries: Sequence[TensorLike],
    values: Sequence[TensorLike],
    name: str | None = None,
) -> Tensor:
    """values[0] while x <= boundaries[0], then values[1] while x <= boundaries[1], and so on."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(
            f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}"
        )
    with name_scope(name, "PiecewiseConstant", [x]) as scope:
        x = arrays.ensure_shape(convert_to_tensor(x), [])
        limits = elementwise.cast(
            convert_to_tensor(list(boundaries), preferred_dtype=x.dtype), x.dtype
        )
        passed = reductions.reduce_sum(elementwise.cast(x > limits, dtypes.int32))
        return slicing.gather(convert_to_tensor(list(values)), passed, name=scope)
