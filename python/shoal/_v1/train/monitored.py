"""Sessions that set their model up, run hooks and outlive the loss of a task."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, TypeVar

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.platform import logging
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.endings import END_OF_INPUT, LOST_TASK, FaultWatch, as_fault
from shoal._v1.train.queue_runner import start_queue_runners
from shoal._v1.train.run_hook import (
    Feeds,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    run_with_hooks,
    watches_steps,
)
from shoal._v1.train.scaffold import ChiefSessionCreator, Scaffold, SessionCreator
from shoal._v1.train.session_manager import attempts
from shoal._v1.train.step_floor import SeenStep
from shoal._wire.config_pb2 import ConfigProto, RunOptions
from shoal._wire.trace_pb2 import RunMetadata

_Self = TypeVar("_Self", bound="MonitoredSession")
# When a thread fails its queue or the session is closed, and a step merely sees the closing.
_CUT_SHORT = (errors.OpError, RuntimeError)


class MonitoredSession:
    """A session with hooks and queue runners, whose model is ready when it has been constructed.

    If a step fails with AbortedError or UnavailableError, the session is replaced by a new one from
    `session_creator` and the step is run again. OutOfRangeError and StopIteration end a `with`
    block quietly.
    """

    _recovers_from: tuple[type[Exception], ...] = LOST_TASK
    _starts_queue_runners = True

    class StepContext:
        """What a function given to run_step_fn works with. `session` bypasses the hooks."""

        def __init__(self, session: Session, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._graph = get_default_graph()
        self._graph_was_finalized = self._graph.finalized
        self._creator = session_creator or ChiefSessionCreator()
        self._hooks = list(hooks or ())
        self._grace_secs = stop_grace_period_secs
        self._sess: Session | None = None
        self._coord = Coordinator()
        self._stop_requested = False
        self._faults = FaultWatch()
        self._seen_step = SeenStep()
        for hook in self._hooks:
            hook.begin()
        self._step_hooks = [hook for hook in self._hooks if watches_steps(hook)]
        try:
            self._connect()
        except BaseException:
            self._graph._set_finalized(self._graph_was_finalized)
            raise

    @property
    def graph(self) -> Graph | None:
        return None if self._sess is None else self._sess.graph

    def run(
        self,
        fetches: Any,
        feed_dict: Feeds | None = None,
        options: RunOptions | None = None,
        run_metadata: RunMetadata | None = None,
    ) -> Any:
        """Session.run, with whatever the hooks add."""
        while True:
            try:
                return self._run_once(fetches, feed_dict, options, run_metadata)
            except self._recovers_from as cause:
                self._recover(cause)

    def run_step_fn(self, step_fn: Callable[[StepContext], Any]) -> Any:
        """Calls `step_fn(step_context)`, from its start again after a recovery."""
        if list(inspect.signature(step_fn).parameters) != ["step_context"]:
            raise ValueError("step_fn must take one argument, named `step_context`")
        while True:
            try:
                try:
                    return step_fn(self.StepContext(self._open_session(), self._run_once))
                except _CUT_SHORT:
                    self._coord.raise_requested_exception()
                    raise
            except self._recovers_from as cause:
                self._recover(cause)

    def should_stop(self) -> bool:
        """Whether a hook or a thread has asked to stop. close() raises a thread's failure."""
        if self._sess is None or self._stop_requested:
            return True
        if not self._coord._should_owner_stop():
            return False
        if isinstance(cause := self._coord._failure, self._recovers_from):
            self._recover(cause)
            return False
        return True

    def close(self) -> None:
        self._close(self._faults.current(), ends_hooks=True)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        failure: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        out_of_input = isinstance(failure, END_OF_INPUT)
        self._close(as_fault(failure), ends_hooks=failure is None or out_of_input)
        return out_of_input

    def _open_session(self) -> Session:
        if self._sess is None:
            raise RuntimeError("Session is already closed.")
        return self._sess

    def _run_once(
        self,
        fetches: Any,
        feed_dict: Feeds | None = None,
        options: RunOptions | None = None,
        run_metadata: RunMetadata | None = None,
    ) -> Any:
        sess = self._open_session()
        if self._stop_requested:
            raise RuntimeError("Run called even after should_stop requested.")
        try:
            if isinstance(self._coord._failure, self._recovers_from):
                self._coord.raise_requested_exception()
            if not self._step_hooks:
                return sess.run(fetches, feed_dict, options, run_metadata)
            context = SessionRunContext(SessionRunArgs(fetches, feed_dict, options), sess)
            results = run_with_hooks(self._step_hooks, context, run_metadata)
        except _CUT_SHORT:
            self._coord.raise_requested_exception()
            raise
        if context.stop_requested:
            self._stop_requested = True
        return results

    def _connect(self) -> None:
        for _ in attempts():
            self._coord = Coordinator(clean_stop_exception_types=())
            try:
                with self._graph.as_default():
                    self._sess = self._creator.create_session()
                    self._coord._serve(self._sess)
                    if isinstance(self._sess, Session):
                        self._seen_step.follow(self._sess)
                    start_queue_runners(self._sess, self._coord)
                    for hook in self._hooks:
                        hook.after_create_session(self._sess, self._coord)
                return
            except BaseException as cause:
                # A failure of a thread, if one came first, is the cause.
                try:
                    self._disconnect(cause)
                    raise
                except self._recovers_from as loss:
                    logging.warning("A task is out of reach; trying again. %s", loss)

    def _recover(self, cause: Exception) -> None:
        logging.warning("A task was lost; opening a new session. %s", cause)
        with contextlib.suppress(*LOST_TASK):
            self._disconnect(cause)
        chief = self._creator if isinstance(self._creator, ChiefSessionCreator) else None
        if chief is not None:
            chief._recovering = True
        try:
            self._connect()
        finally:
            if chief is not None:
                chief._recovering = False

    def _disconnect(self, fault: BaseException | None) -> None:
        """Stops the threads and closes the session. Raises what a thread has failed with."""
        sess, self._sess = self._sess, None
        try:
            self._coord._stop_after(fault)
            self._coord.join(stop_grace_period_secs=self._grace_secs, ignore_live_threads=True)
        finally:
            if sess is not None:
                self._coord._close_session(sess, self._grace_secs)

    def _close(self, fault: BaseException | None, ends_hooks: bool) -> None:
        if self._sess is None and not ends_hooks:
            self._graph._set_finalized(self._graph_was_finalized)
            return
        sess = self._open_session()
        try:
            for hook in self._hooks if ends_hooks else ():
                hook.end(sess)
        except BaseException as failure:
            fault = fault or as_fault(failure)
            raise
        finally:
            self._graph._set_finalized(self._graph_was_finalized)
            with contextlib.suppress(*self._recovers_from):
                self._disconnect(fault)


class SingularMonitoredSession(MonitoredSession):
    """A chief's MonitoredSession that does not recover, so that its Session never changes."""

    _recovers_from = ()

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        checkpoint_dir: str | None = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, stop_grace_period_secs)

    def should_stop(self) -> bool:
        """Whether a hook or a thread has asked to stop. Raises what a thread has failed with."""
        if self._sess is not None and not self._stop_requested:
            self._coord.raise_requested_exception()
        return super().should_stop()

    def raw_session(self) -> Session | None:
        """None once it is closed."""
        return self._sess
