"""Learning rates that fall as the global step rises."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import shoal.v1 as tf
from shoal._framework.convert import TensorLike

_Finish = Callable[[tf.Tensor], tf.Tensor]


@contextlib.contextmanager
def _schedule(
    name: str, learning_rate: TensorLike, global_step: TensorLike, *settings: TensorLike
) -> Iterator[tuple[_Finish, list[tf.Tensor]]]:
    """Gives the function that makes the result, then the other arguments as float64 tensors.

    The rate's own type may not hold the step: float32 miscounts from 2^24, and float16 from 2048.
    """
    if global_step is None:
        raise ValueError(f"{name} needs a global_step")
    with tf.name_scope(name, values=[learning_rate, global_step]) as scope:
        rate = tf.convert_to_tensor(learning_rate, name="learning_rate")
        yield (
            lambda result: tf.identity(tf.cast(result, rate.dtype.base_dtype), name=scope),
            [tf.cast(value, tf.float64) for value in (rate, global_step, *settings)],
        )


def _periods(step: tf.Tensor, steps: tf.Tensor, staircase: bool) -> tf.Tensor:
    return tf.floor(step / steps) if staircase else step / steps


def _half_cosine(turns: tf.Tensor) -> tf.Tensor:
    """Falls from 1 to 0 as `turns` goes from 0 to 1."""
    return 0.5 * (1 + tf.cos(math.pi * turns))


def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> tf.Tensor:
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
) -> tf.Tensor:
    """learning_rate * exp(-decay_rate * global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "NaturalExpDecay", *given) as (finish, tensors):
        rate, step, steps, speed = tensors
        return finish(rate * tf.exp(-speed * _periods(step, steps, staircase)))


def inverse_time_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> tf.Tensor:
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
) -> tf.Tensor:
    """Reaches `end_learning_rate` at `decay_steps` or, with `cycle`, at its every multiple."""
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name or "PolynomialDecay", *given) as (finish, tensors):
        rate, step, steps, end, exponent = tensors
        if cycle:
            steps *= tf.maximum(tf.ceil(step / steps), 1)
        left = 1 - tf.minimum(step, steps) / steps
        return finish((rate - end) * left**exponent + end)


def cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> tf.Tensor:
    """Falls along half a cosine to `alpha` * `learning_rate`, and stays there."""
    given = learning_rate, global_step, decay_steps, alpha
    with _schedule(name or "CosineDecay", *given) as (finish, tensors):
        rate, step, steps, floor = tensors
        share = _half_cosine(tf.minimum(step, steps) / steps)
        return finish(rate * ((1 - floor) * share + floor))


def cosine_decay_restarts(
    learning_rate: TensorLike,
    global_step: TensorLike,
    first_decay_steps: TensorLike,
    t_mul: TensorLike = 2.0,
    m_mul: TensorLike = 1.0,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> tf.Tensor:
    """Cosine decays in a row, each `t_mul` times as long and `m_mul` times as high as the last."""
    given = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name or "SGDRDecay", *given) as (finish, tensors):
        rate, step, steps, longer, higher, floor = tensors
        time = step / steps
        even = tf.equal(longer, 1)
        # Periods form a geometric series, whose sum is inverted to count those that have ended.
        # The logarithms may round down at the very step of a restart.
        periods = tf.log(1 + time * (longer - 1)) / tf.log(longer) + 1e-13
        ended = tf.floor(tf.where(even, time, periods))
        length = longer**ended
        began = tf.where(even, ended, (length - 1) / (longer - 1))
        share = higher**ended * _half_cosine((time - began) / length)
        return finish(rate * ((1 - floor) * share + floor))


def piecewise_constant(
    x: TensorLike,
    boundaries: Sequence[TensorLike],
    values: Sequence[TensorLike],
    name: str | None = None,
) -> tf.Tensor:
    """values[0] while x <= boundaries[0], then values[1] while x <= boundaries[1], and so on."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(
            f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}"
        )
    with tf.name_scope(name, "PiecewiseConstant", [x]) as scope:
        x = tf.ensure_shape(tf.convert_to_tensor(x), [])
        limits = tf.cast(tf.convert_to_tensor(list(boundaries), preferred_dtype=x.dtype), x.dtype)
        passed = tf.reduce_sum(tf.cast(x > limits, tf.int32))
        return tf.gather(tf.convert_to_tensor(list(values)), passed, name=scope)
