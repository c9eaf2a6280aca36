"""Hooks that start, feed and stop a training loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._v1.client.session import Session
from shoal._v1.framework.tensor import Tensor
from shoal._v1.platform import logging
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.endings import NanLossDuringTrainingError
from shoal._v1.train.periodic import StepWatcher
from shoal._v1.train.run_hook import (
    Feeds,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from shoal._v1.train.session_manager import attempts
from shoal._v1.train.step import global_step, step_reader


class StopAtStepHook(StepWatcher):
    """Stops at global step `last_step`, or `num_steps` after the step that the session found."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give either num_steps or last_step, and not both")
        self._num_steps = num_steps or 0
        self._last_step = last_step

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if self._last_step is None:
            self._last_step = self._read_step(session) + self._num_steps

    def _is_due(self, step: int) -> bool:
        return self._last_step is not None and step >= self._last_step

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        run_context.request_stop()


class NanTensorHook(SessionRunHook):
    """Raises NanLossDuringTrainingError, or merely stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Tensor, fail_on_nan_loss: bool = True) -> None:
        self._request = SessionRunArgs(loss_tensor)
        self._fail = fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        loss = run_values.results
        is_nan = loss != loss if isinstance(loss, np.generic) else np.isnan(loss).any()
        if not is_nan:
            return
        if self._fail:
            raise NanLossDuringTrainingError
        logging.warning("The loss is NaN, so training stops.")
        run_context.request_stop()


class FinalOpsHook(SessionRunHook):
    """Fetches `final_ops` into `final_ops_values` just before the session closes."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Feeds | None = None) -> None:
        self._fetches = final_ops
        self._feeds = final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Session) -> None:
        if self._fetches is not None:
            self.final_ops_values = session.run(self._fetches, self._feeds)


class FeedFnHook(SessionRunHook):
    """Feeds each step what `feed_fn()` returns."""

    def __init__(self, feed_fn: Callable[[], Feeds]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class GlobalStepWaiterHook(SessionRunHook):
    """Holds this worker's first step back until the others have reached `wait_until_step`."""

    def __init__(self, wait_until_step: int) -> None:
        self._first_step = wait_until_step

    def begin(self) -> None:
        self._reader = step_reader(self)
        self._waiting = self._first_step > 0

    def before_run(self, run_context: SessionRunContext) -> None:
        if not self._waiting:
            return
        logging.info("Waiting for global step %d before training.", self._first_step)
        for _ in attempts():
            if global_step(run_context.session, self._reader) >= self._first_step:
                break
        self._waiting = False
