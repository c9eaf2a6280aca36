"""Threads that keep a queue filled."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.context import add_to_collection
from shoal._v1.framework.defaults import get_default_session
from shoal._v1.framework.tensor import Operation
from shoal._v1.ops import queues
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.tidying import run_if_possible


class _Crew:
    """Counts the threads that fill one queue in one session."""

    def __init__(self, size: int) -> None:
        self.working = size
        self._lock = threading.Lock()

    def leave(self) -> bool:
        """Returns whether the caller was the last."""
        with self._lock:
            self.working -= 1
            return self.working == 0


class QueueRunner:
    """Runs each of `enqueue_ops` over and over, on a thread of its own.

    A thread ends at one of `queue_closed_exception_types`, by default `OutOfRangeError`, and the
    last to do so closes the queue.
    """

    def __init__(
        self,
        queue: queues.QueueBase | None = None,
        enqueue_ops: Iterable[Operation] | None = None,
        close_op: Operation | None = None,
        cancel_op: Operation | None = None,
        queue_closed_exception_types: tuple[type[Exception], ...] | None = None,
    ) -> None:
        self.enqueue_ops = list(enqueue_ops or ())
        if queue is None or not self.enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and at least one enqueue op")
        endings = queue_closed_exception_types
        if endings is None:
            endings = (errors.OutOfRangeError,)
        elif not (
            isinstance(endings, tuple)
            and endings
            and all(issubclass(ending, errors.OpError) for ending in endings)
        ):
            raise TypeError(
                f"queue_closed_exception_types must be a tuple of tf.errors types, not {endings!r}"
            )
        self.queue = queue
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = endings
        # What threads without a coordinator have raised.
        self.exceptions_raised: list[Exception] = []
        self._crews: weakref.WeakKeyDictionary[Session, _Crew] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return str(self.queue.name)

    def create_threads(
        self,
        sess: Session,
        coord: Coordinator | None = None,
        daemon: bool = False,
        start: bool = False,
    ) -> list[threading.Thread]:
        """Returns none if this session's threads are at work already.

        With `coord`, one more thread closes the queue when a stop is requested. A shared queue is
        left open if a fault stops a monitored session or a Supervisor: whoever goes on would take
        its closing for the end of the input.
        """
        with self._lock:
            if sess in self._crews and self._crews[sess].working:
                return []
            crew = self._crews[sess] = _Crew(len(self.enqueue_ops))
            self.exceptions_raised = []
        threads = [
            threading.Thread(
                target=self._fill,
                args=(sess, op, crew, coord),
                name=f"fill {self.name} {number}",
                daemon=daemon,
            )
            for number, op in enumerate(self.enqueue_ops)
        ]
        if coord is not None:
            closer = threading.Thread(
                target=self._cancel_on_stop,
                args=(sess, coord),
                name=f"close {self.name}",
                daemon=daemon,
            )
            self._enlist(threads, coord)
            coord.register_thread(closer)
            threads.append(closer)
        if start:
            for thread in threads:
                thread.start()
        return threads

    def _enlist(self, fillers: list[threading.Thread], coord: Coordinator) -> None:
        for thread in fillers:
            coord.register_thread(thread)
        if self._is_shared():
            coord._shared_fillers.update(fillers)

    def _is_shared(self) -> bool:
        handle = getattr(self.queue, "queue_ref", None)
        if handle is None or not handle.op.type.endswith("QueueV2"):
            return False
        return bool(handle.op.get_attr("shared_name"))

    def _stays_open(self, coord: Coordinator | None) -> bool:
        return coord is not None and coord._fault is not None and self._is_shared()

    def _fill(self, sess: Session, op: Operation, crew: _Crew, coord: Coordinator | None) -> None:
        exhausted = False
        try:
            while coord is None or not coord.should_stop():
                sess.run(op)
        except self.queue_closed_exception_types:
            exhausted = True
        except Exception as failure:
            if coord is None:
                self.exceptions_raised.append(failure)
                raise
            if not coord.should_stop():  # Otherwise the stop itself cut the step short.
                coord.request_stop(failure)
        finally:
            if crew.leave() and exhausted and not self._stays_open(coord):
                run_if_possible(sess, self.close_op)

    def _cancel_on_stop(self, sess: Session, coord: Coordinator) -> None:
        coord.wait_for_stop()
        if self._stays_open(coord):
            coord._wake_owner(sess)
        else:
            self._cancel(sess, coord)

    def _cancel(self, sess: Session, coord: Coordinator) -> None:
        run_if_possible(sess, self.cancel_op)


def add_queue_runner(qr: QueueRunner, collection: str = "queue_runners") -> None:
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Session | None = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = "queue_runners",
) -> list[threading.Thread]:
    """Makes the threads of every queue runner in the session's graph."""
    if sess is None:
        sess = get_default_session()
    if sess is None:
        raise ValueError("start_queue_runners needs `sess`, or a default session")
    if getattr(sess, "_starts_queue_runners", False):
        return []
    if not hasattr(sess, "run"):
        raise TypeError(f"sess must be a Session, not {sess!r}")
    return [
        thread
        for runner in sess.graph.get_collection(collection)
        for thread in runner.create_threads(sess, coord=coord, daemon=daemon, start=start)
    ]
