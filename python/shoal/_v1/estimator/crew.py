"""The hooks by which a chief and its workers end together.

Each of the chief's runs has an id, which workers repeat in their notes. So the parameter servers
may have served another job before.
"""

from __future__ import annotations

import math
import os
import time

from shoal._v1.client.session import Session
from shoal._v1.estimator.board import POLL_SECS, Board, Note
from shoal._v1.estimator.fitting import JobHook
from shoal._v1.estimator.input_length import input_ends
from shoal._v1.estimator.role import TaskType
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.framework import errors
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.platform import logging
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.run_hook import SessionRunContext, SessionRunValues
from shoal._v1.train.session_manager import attempts
from shoal._v1.train.sync_rounds import rounds_of
from shoal._v1.train.tenure import patience_with_peers

_CHIEF = "chief"
_STARTING, _TRAINING, _OVER = "starting", "training", "over"
# How long after the chief a worker may begin, and still be waited for. It is also the least that
# the chief waits for an input that may never end.
GRACE_SECS = 30.0
_WAIT_FOR_NEXT_CHIEF_SECS = 300


def _worker(index: int) -> str:
    return f"worker_{index}"


class ChiefHook(JobHook):
    """Waits for the workers if the chief's input ends first, and stops them when the chief ends."""

    def __init__(self, config: RunConfig) -> None:
        self._workers = [_worker(i) for i in config.cluster_spec.task_indices(TaskType.WORKER)]
        self.board = Board(config.master, _CHIEF, self._workers)
        self._note = {"run": os.urandom(8).hex(), "phase": _STARTING}
        # Each worker's last note, and when it was new.
        self._heard: dict[str, tuple[Note, float]] = {}
        self._began: float | None = None
        self._input_ended: float | None = None

    def begin(self) -> None:
        self.board.repeat(self._exchange)

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        # A round of a synchronous job cannot do without its chief's gradients.
        self._may_wait = not rounds_of(session.graph)
        self._began = self._began or time.monotonic()
        # While a ps was away, the workers could not be heard.
        self._connected = time.monotonic()
        self._enter(_TRAINING)

    def wait_for_others(self) -> bool:
        now = time.monotonic()
        is_first_call, self._input_ended = self._input_ended is None, self._input_ended or now
        awaited = [name for name in self._workers if self._may_wait and now < self._deadline(name)]
        if awaited and is_first_call:
            logging.info("The chief's input has ended; waiting for %s.", ", ".join(awaited))
        if awaited:
            time.sleep(POLL_SECS)
        elif cut := [n for n in self._workers if not self._heard.get(n, ({}, 0))[0].get("done")]:
            logging.warning("The chief's input has ended, so the job ends without %s.", cut)
        return bool(awaited)

    def end(self, session: Session) -> None:
        self._enter(_OVER)

    def _deadline(self, worker: str) -> float:
        assert self._began is not None and self._input_ended is not None
        if worker not in self._heard:
            return self._began + GRACE_SECS
        note, heard = self._heard[worker]
        if note["done"] or note["ends"] is False:
            return -math.inf
        as_long_again = self._input_ended + max(GRACE_SECS, self._input_ended - self._began)
        presumed_dead = max(heard, self._connected) + patience_with_peers()
        return min(presumed_dead, math.inf if note["ends"] else as_long_again)

    def _enter(self, phase: str) -> None:
        self._note["phase"] = phase
        self._exchange()

    def _exchange(self) -> None:
        for name, note in (self.board.exchange(lambda: self._note) or {}).items():
            if note["run"] == self._note["run"] and note != self._heard.get(name, (None,))[0]:
                self._heard[name] = note, time.monotonic()


class WorkerHook(JobHook):
    """Shows the chief that this worker lives, and stops it when the chief has ended."""

    def __init__(self, config: RunConfig, max_steps: int | None) -> None:
        self._name, self._max_steps = _worker(config.task_id), max_steps
        self.board = Board(config.master, self._name, [_CHIEF, self._name])
        self._note: Note = {"run": None, "done": False, "ends": None, "heartbeat": 0}
        self._phase: str | None = None  # It stays None if the chief is TensorFlow's.
        self._has_joined = False

    def begin(self) -> None:
        ends = input_ends(get_default_graph())
        # With max_steps an endless input does end, though maybe too late to wait for.
        self._note["ends"] = None if ends is False and self._max_steps is not None else ends

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if not self._has_joined:
            self._wait_for_chief()
            self._has_joined = True
        self._exchange()
        self.board.repeat(self._exchange)
        if self._phase == _OVER:
            logging.warning("The job ended before this worker could begin.")
            coord.request_stop()

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._phase == _OVER:
            run_context.request_stop()

    def end(self, session: Session) -> None:
        self._note["done"] = True
        self._exchange()

    def _wait_for_chief(self) -> None:
        """A model that is ready may be an earlier job's, which the next chief will replace."""
        began = time.monotonic()
        for _ in attempts():
            if (notes := self.board.exchange(lambda: None)) is None:
                return
            chief, earlier = notes.get(_CHIEF, {}), notes.get(self._name, {})
            is_stale = chief.get("phase") == _OVER and chief["run"] == earlier.get("run")
            if not is_stale and chief.get("phase") != _STARTING:
                self._note["run"] = chief.get("run")
                return
            if is_stale and time.monotonic() > began + _WAIT_FOR_NEXT_CHIEF_SECS:
                message = (
                    "The last job on these parameter servers has ended, and no new chief came in "
                    f"{_WAIT_FOR_NEXT_CHIEF_SECS} secs"
                )
                raise errors.DeadlineExceededError(None, None, message)

    def _exchange(self) -> None:
        self._note["heartbeat"] += 1
        if chief := (self.board.exchange(lambda: self._note) or {}).get(_CHIEF):
            self._note["run"], self._phase = chief["run"], chief["phase"]
