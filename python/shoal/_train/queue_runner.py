"""Threads that keep a queue filled."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterable

import shoal.v1 as tf
from shoal._train.coordinator import Coordinator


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
        queue: tf.QueueBase | None = None,
        enqueue_ops: Iterable[tf.Operation] | None = None,
        close_op: tf.Operation | None = None,
        cancel_op: tf.Operation | None = None,
        queue_closed_exception_types: tuple[type[Exception], ...] | None = None,
    ) -> None:
        self.enqueue_ops = list(enqueue_ops or ())
        if queue is None or not self.enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and at least one enqueue op")
        endings = queue_closed_exception_types
        if endings is None:
            endings = (tf.errors.OutOfRangeError,)
        elif not (
            isinstance(endings, tuple)
            and endings
            and all(issubclass(ending, tf.errors.OpError) for ending in endings)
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
        self._crews: weakref.WeakKeyDictionary[tf.Session, _Crew] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return str(self.queue.name)

    def create_threads(
        self,
        sess: tf.Session,
        coord: Coordinator | None = None,
        daemon: bool = False,
        start: bool = False,
    ) -> list[threading.Thread]:
        """Returns none if this session's threads are at work already.

        With `coord`, one more thread closes the queue when a stop is requested.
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

    def _fill(
        self, sess: tf.Session, op: tf.Operation, crew: _Crew, coord: Coordinator | None
    ) -> None:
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
            if crew.leave() and exhausted:
                run_if_possible(sess, self.close_op)

    def _cancel_on_stop(self, sess: tf.Session, coord: Coordinator) -> None:
        coord.wait_for_stop()
        run_if_possible(sess, self.cancel_op)


# A task that has gone for good must not hold up the end of a program.
_TIDY_UP_MS = 5000


def run_if_possible(sess: tf.Session, fetches: object) -> None:
    """Runs a step of tidying up, which is needless if the session, queue or task has gone."""
    with contextlib.suppress(tf.errors.OpError, RuntimeError):
        sess.run(fetches, options=tf.RunOptions(timeout_in_ms=_TIDY_UP_MS))


def add_queue_runner(qr: QueueRunner, collection: str = "queue_runners") -> None:
    tf.add_to_collection(collection, qr)


def start_queue_runners(
    sess: tf.Session | None = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = "queue_runners",
) -> list[threading.Thread]:
    """Makes the threads of every queue runner in the session's graph."""
    if sess is None:
        sess = tf.get_default_session()
    if sess is None:
        raise ValueError("start_queue_runners needs `sess`, or a default session")
    if isinstance(sess, tf.train.MonitoredSession):
        return []  # It has started them itself.
    return [
        thread
        for runner in sess.graph.get_collection(collection)
        for thread in runner.create_threads(sess, coord=coord, daemon=daemon, start=start)
    ]
