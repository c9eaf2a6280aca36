"""Stopping a group of threads together."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.platform import logging
from shoal._v1.train.endings import as_fault, unraised_faults
from shoal._v1.train.tenure import ChiefSession, end_tenure


class Coordinator:
    """A stop flag shared by threads, with the first failure that raised it.

    Exceptions of `clean_stop_exception_types`, by default `OutOfRangeError`, stop the threads but
    are no failure.
    """

    def __init__(
        self, clean_stop_exception_types: Iterable[type[BaseException]] | None = None
    ) -> None:
        if clean_stop_exception_types is None:
            clean_stop_exception_types = [errors.OutOfRangeError]
        self._harmless = tuple(clean_stop_exception_types)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._failure: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self._joined = False
        # Threads inside a step that only closing the session can end. join() leaves them alone.
        self._session_threads: set[threading.Thread] = set()
        # Threads that become such after a fault, because their queue is then left open.
        self._shared_fillers: set[threading.Thread] = set()
        # The thread of the monitored session or Supervisor that this serves, if any.
        self._owner: threading.Thread | None = None
        # What has cut the owner's work short, and whether another thread has reported it.
        self._fault: BaseException | None = None
        self._is_foreign = False
        self._is_raised = False

    @property
    def joined(self) -> bool:
        return self._joined

    def should_stop(self) -> bool:
        return self._stopped.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stopped.wait(timeout)

    def request_stop(self, ex: BaseException | tuple[Any, ...] | None = None) -> None:
        """`ex`, an exception or `sys.exc_info()`, is raised by join() if it is the first cause."""
        failure = ex[1] if isinstance(ex, tuple) else ex
        if failure is not None and not isinstance(failure, BaseException):
            failure = ValueError(f"request_stop takes an exception or sys.exc_info(), not {ex!r}")
        if isinstance(failure, self._harmless):
            failure = None
        with self._lock:
            if self._joined and failure is not None:
                raise failure  # Nobody else is left to hear of it.
            if not self._stopped.is_set():
                self._failure = failure
                if self._owner is not None and failure is not None:
                    self._fault = as_fault(failure)
                    self._is_foreign = threading.current_thread() is not self._owner
                self._stopped.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined = False
            if self._failure is not None:
                unraised_faults.discard(self._failure)
            self._failure = self._fault = None
            self._is_foreign = self._is_raised = False
            self._stopped.clear()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Hands whatever the block raises to request_stop()."""
        try:
            yield
        except BaseException as failure:
            self.request_stop(failure)

    def raise_requested_exception(self) -> None:
        if self._failure is not None:
            self._is_raised = True
            unraised_faults.discard(self._failure)
            raise self._failure

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for `threads` and the registered ones, then raises the failure, if there was one.

        Once a stop has been requested they have `stop_grace_period_secs` to end.
        """
        with self._lock:
            waiting = self._threads.union(threads or ()) - self._session_threads
        for thread in waiting:
            while thread.is_alive() and not self.should_stop():
                thread.join(0.05)
        if self._fault is not None:
            self._session_threads |= self._shared_fillers
            waiting -= self._shared_fillers
        deadline = time.monotonic() + stop_grace_period_secs
        for thread in waiting:
            if thread.is_alive():
                thread.join(max(0.0, deadline - time.monotonic()))
        with self._lock:
            self._joined = True
            self._threads.clear()
            self._shared_fillers.clear()
        self.raise_requested_exception()
        late = sorted(thread.name for thread in waiting if thread.is_alive())
        if late:
            complaint = f"Coordinator stopped with threads still running: {', '.join(late)}"
            if not ignore_live_threads:
                raise RuntimeError(complaint)
            logging.info(complaint)

    def _serve(self, sess: Session) -> None:
        """Makes this the Coordinator of `sess`, whose owner is the calling thread."""
        self._owner = threading.current_thread()
        if isinstance(sess, ChiefSession):
            sess.reported_fault = lambda: self._fault

    def _should_owner_stop(self) -> bool:
        """Unless something raises the fault that ends the loop, the program fails at its exit."""
        if not self.should_stop():
            return False
        if self._is_foreign and self._fault is not None and not self._is_raised:
            unraised_faults.add(self._fault)
        return True

    def _stop_after(self, fault: BaseException | None) -> None:
        """Stops for the owner, which raises its `fault` itself."""
        self._fault = self._fault or fault
        self.request_stop()

    def _wake_owner(self, sess: Session) -> None:
        """Fails the step in which the owner may wait for a queue that nobody fills any more."""
        if self._is_foreign:
            end_tenure(sess, self._fault)
            sess.close()

    def _close_session(self, sess: Session, grace_secs: float) -> None:
        """Closes `sess`, and waits for the threads which that ends."""
        end_tenure(sess, self._fault)
        sess.close()
        while self._session_threads:
            if (thread := self._session_threads.pop()).is_alive():
                thread.join(grace_secs)


class LooperThread(threading.Thread):
    """Calls `target`, or a subclass's run_loop(), on a timer until `coord` stops.

    With no interval, one call follows another at once.
    """

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., object] | None = None,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"coord must be a Coordinator, not {coord!r}")
        if target is None and (args or kwargs):
            raise ValueError("args and kwargs need a target")
        super().__init__(daemon=True)
        self._coord = coord
        self._interval = timer_interval_secs or 0.0
        self._call = target, args or (), kwargs or {}
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., object],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        """Makes such a thread and starts it."""
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(0.0, due - time.monotonic())):
                due += self._interval
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called on the thread before the first round."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)

    def stop_loop(self) -> None:
        """Called on the thread after the last round, unless that failed."""
