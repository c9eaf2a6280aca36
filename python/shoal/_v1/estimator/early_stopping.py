"""Hooks that end training when its evaluations say so."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Iterator

from shoal._v1.client.session import Session
from shoal._v1.estimator.estimator import Estimator, saved_step
from shoal._v1.estimator.fitting import ProgressHook
from shoal._v1.estimator.results import read_eval_metrics
from shoal._v1.framework import dtypes
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.platform import logging
from shoal._v1.storage.paths import Path
from shoal._v1.train.control_hooks import StopAtStepHook
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.periodic import SecondOrStepTimer, StepWatcher
from shoal._v1.train.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from shoal._v1.variables import initializers
from shoal._v1.variables.scope import AUTO_REUSE, get_variable, variable_scope
from shoal._v1.variables.variable import Variable

_Comparison = Callable[[float, float], bool]


def _stop_signal() -> Variable:
    """TensorFlow's hooks have the same variable, so workers and checkpoints carry over."""
    with variable_scope("signal_early_stopping", reuse=AUTO_REUSE):
        signal: Variable = get_variable(
            "STOP",
            shape=[],
            dtype=dtypes.bool,
            initializer=initializers.Constant(False),
            collections=[GraphKeys.GLOBAL_VARIABLES],
            trainable=False,
        )
    return signal


class _SignalStop(StepWatcher, ProgressHook):
    """The chief's part."""

    def __init__(self, should_stop: Callable[[], object], timer: SecondOrStepTimer) -> None:
        self._should_stop, self._timer = should_stop, timer

    def begin(self) -> None:
        super().begin()
        signal = _stop_signal()
        self._lower, self._raise = signal.assign(False), signal.assign(True)

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        # A checkpoint may hold the signal that ended an earlier run.
        session.run(self._lower)
        self._timer.reset()

    def _is_due(self, step: int) -> bool:
        return self._timer.should_trigger_for_step(step)

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        self._timer.update_last_triggered_step(step)
        if self._should_stop():
            logging.info("Requesting early stopping at global step %d", step)
            run_context.session.run(self._raise)
            run_context.request_stop()


class _ObeyStop(SessionRunHook):
    """A worker's part."""

    def begin(self) -> None:
        self._request = SessionRunArgs(_stop_signal())

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results:
            run_context.request_stop()


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], object],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Every task must train with it. The chief calls `should_stop_fn`, and stops them all."""
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be a tf.estimator.Estimator, not {estimator!r}")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ValueError("Give one of run_every_secs and run_every_steps, and None for the other")
    if not estimator.config.is_chief:
        return _ObeyStop()
    return _SignalStop(should_stop_fn, SecondOrStepTimer(run_every_secs, run_every_steps))


def _history(folder: Path, metric: str, min_steps: int) -> Iterator[tuple[int, float]]:
    for step, results in read_eval_metrics(folder).items():
        if metric not in results:
            raise KeyError(f"Early stopping needs {metric!r}, but evaluation gave {list(results)}")
        if step >= min_steps:
            yield step, results[metric]


def _threshold_hook(passes: _Comparison, doc: str) -> Callable[..., SessionRunHook]:
    def make(
        estimator: Estimator,
        metric_name: str,
        threshold: float,
        eval_dir: Path | None = None,
        min_steps: int = 0,
        run_every_secs: float | None = 60,
        run_every_steps: int | None = None,
    ) -> SessionRunHook:
        def has_passed() -> bool:
            history = _history(eval_dir or estimator.eval_dir(), metric_name, min_steps)
            return any(passes(value, threshold) for _, value in history)

        return make_early_stopping_hook(estimator, has_passed, run_every_secs, run_every_steps)

    make.__doc__ = doc
    return make


stop_if_higher_hook = _threshold_hook(operator.gt, "Stops once the metric is over `threshold`.")
stop_if_lower_hook = _threshold_hook(operator.lt, "Stops once the metric is under `threshold`.")


def _stalling(
    estimator: Estimator,
    folder: Path | None,
    metric: str,
    since: int,
    limit: int,
    beats: _Comparison,
) -> Callable[[], bool]:
    def has_stalled() -> bool:
        best: tuple[int, float] | None = None
        for step, value in _history(folder or estimator.eval_dir(), metric, since):
            if best is None or beats(value, best[1]):
                best = step, value
            if step - best[0] >= limit:
                return True
        return False

    return has_stalled


def stop_if_no_increase_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: Path | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Stops once an evaluation is that many steps after the one with the highest metric."""
    limit = max_steps_without_increase
    test = _stalling(estimator, eval_dir, metric_name, min_steps, limit, operator.gt)
    return make_early_stopping_hook(estimator, test, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: Path | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    """Stops once an evaluation is that many steps after the one with the lowest metric."""
    limit = max_steps_without_decrease
    test = _stalling(estimator, eval_dir, metric_name, min_steps, limit, operator.lt)
    return make_early_stopping_hook(estimator, test, run_every_secs, run_every_steps)


class _StopAtCheckpointStep(StopAtStepHook):
    def __init__(self, estimator: Estimator, last_step: int, pause_secs: float) -> None:
        super().__init__(last_step=last_step)
        self._estimator, self._pause_secs = estimator, pause_secs

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        if self._is_due(saved_step(self._estimator.latest_checkpoint())):
            run_context.request_stop()
        else:
            time.sleep(self._pause_secs)


def make_stop_at_checkpoint_step_hook(
    estimator: Estimator, last_step: int, wait_after_file_check_secs: float = 30
) -> SessionRunHook:
    """Stops the chief at `last_step`, and the workers once a checkpoint has reached it."""
    if estimator.config.is_chief:
        return StopAtStepHook(last_step=last_step)
    return _StopAtCheckpointStep(estimator, last_step, wait_after_file_check_secs)
