"""Doing something every so many steps or seconds."""

from __future__ import annotations

import time

from shoal._v1.client.session import Session
from shoal._v1.train.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from shoal._v1.train.step import step_reader


class SecondOrStepTimer:
    """Is due at first, and then each time that `every_secs` or `every_steps` have passed."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give a period either in seconds or in steps, and not both")
        self._every_secs = every_secs
        self._every_steps = every_steps
        self.reset()

    def reset(self) -> None:
        self._last_step: int | None = None
        self._last_time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._last_step is None:
            return True
        if self._every_secs is not None:
            return (
                step != self._last_step and time.monotonic() >= self._last_time + self._every_secs
            )
        return step != self._last_step and step >= self._last_step + (self._every_steps or 0)

    def update_last_triggered_step(self, step: int) -> tuple[float, int] | tuple[None, None]:
        """Returns the seconds and steps since the last call, or Nones the first time."""
        step_before, time_before = self._last_step, self._last_time
        self._last_step, self._last_time = step, time.monotonic()
        if step_before is None:
            return None, None
        return self._last_time - time_before, step - step_before

    def last_triggered_step(self) -> int | None:
        return self._last_step


class StepWatcher(SessionRunHook):
    """A hook that acts at certain global steps.

    The count that rides along with each step costs no round trip but may be behind, so it only
    decides when the true count is worth a step of its own.
    """

    def begin(self) -> None:
        self._global_step_tensor = step_reader(self)
        self._request = SessionRunArgs(self._global_step_tensor)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._is_due(int(run_values.results) + 1):
            step = self._read_step(run_context.session)
            if self._is_due(step):
                self._act(run_context, step)

    def _read_step(self, session: Session) -> int:
        return int(session.run(self._global_step_tensor))

    def _is_due(self, step: int) -> bool:
        raise NotImplementedError

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        raise NotImplementedError
