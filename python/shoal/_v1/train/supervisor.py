"""The older way to run a training job: a plain Session, and threads that save as it goes."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.context import add_to_collection, get_collection
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.platform import logging
from shoal._v1.storage.event_files import FileWriter
from shoal._v1.storage.graph_files import write_graph
from shoal._v1.storage.saver import Saver
from shoal._v1.train.checkpoint_hook import record_checkpoint, record_graph
from shoal._v1.train.coordinator import Coordinator, LooperThread
from shoal._v1.train.endings import LOST_TASK, FaultWatch, as_fault
from shoal._v1.train.queue_runner import QueueRunner
from shoal._v1.train.report_hooks import report_rate
from shoal._v1.train.run_hook import Feeds
from shoal._v1.train.scaffold import standard_part
from shoal._v1.train.session_manager import SessionManager, attempts
from shoal._v1.train.step import find_step_counter, global_step
from shoal._v1.train.sync_rounds import rounds_of
from shoal._v1.train.tenure import end_tenure
from shoal._v1.variables.listing import global_variables
from shoal._v1.variables.variable import Variable
from shoal._wire.config_pb2 import ConfigProto, RunOptions
from shoal._wire.summary_pb2 import SessionLog, Summary

_DEFAULT: Any = 0


def _or_default(given: Any, make: Callable[[], Any]) -> Any:
    return make() if isinstance(given, int) and given == _DEFAULT else given


def _default_saver() -> Saver | None:
    savers = get_collection(GraphKeys.SAVERS)
    if not savers and global_variables():
        savers = [Saver()]
        add_to_collection(GraphKeys.SAVERS, savers[0])
    return savers[0] if savers else None


class Supervisor:
    """Sets a model up and, on the chief, saves checkpoints and summaries into `logdir`.

    An argument left at USE_DEFAULT gets the usual op, and None turns that duty off. The graph is
    finalized.
    """

    USE_DEFAULT = _DEFAULT

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Tensor | None = _DEFAULT,
        ready_for_local_init_op: Tensor | None = _DEFAULT,
        is_chief: bool = True,
        init_op: Operation | None = _DEFAULT,
        init_feed_dict: Feeds | None = None,
        local_init_op: Operation | None = _DEFAULT,
        logdir: str | None = None,
        summary_op: Tensor | None = _DEFAULT,
        saver: Saver | None = _DEFAULT,
        global_step: Variable | None = _DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: FileWriter | None = _DEFAULT,
        init_fn: Callable[[Session], object] | None = None,
        local_init_run_options: RunOptions | None = None,
    ) -> None:
        self._graph = graph or get_default_graph()
        with self._graph.as_default():
            self.ready_op = _or_default(ready_op, lambda: standard_part("ready_op"))
            self.ready_for_local_init_op = _or_default(
                ready_for_local_init_op,
                lambda: next(iter(get_collection("ready_for_local_init_op")), None),
            )
            local_init_op = _or_default(local_init_op, lambda: standard_part("local_init_op"))
            self.saver = _or_default(saver, _default_saver)
            self.summary_op = _or_default(summary_op, lambda: standard_part("summary_op"))
            self.global_step = _or_default(global_step, lambda: find_step_counter(self._graph))
            self.init_op = _or_default(init_op, lambda: standard_part("init_op"))
        self._graph.finalize()
        self.init_feed_dict = init_feed_dict
        self.is_chief = is_chief
        self.coord = Coordinator()
        self.session_manager = session_manager or SessionManager(
            local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._init_fn = init_fn
        self._stop_grace_secs = stop_grace_secs
        self._sess: Session | None = None
        self._faults = FaultWatch()
        for rounds in rounds_of(self._graph):
            rounds.is_for_training = True

        self._logdir = os.fspath(logdir) if is_chief and logdir else None
        self.save_summaries_secs = save_summaries_secs if is_chief else None
        self.save_model_secs = save_model_secs if is_chief else None
        self.save_path = self._logdir and os.path.join(self._logdir, checkpoint_basename)
        self.summary_writer: Any = None
        if is_chief:
            self.summary_writer = _or_default(
                summary_writer,
                lambda: self._logdir and FileWriter(self._logdir),
            )
        self._writer_closed = False

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: ConfigProto | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        """Returns a session whose model is ready, with the queue runners started."""
        self.coord.clear_stop()
        self._faults = FaultWatch()
        if self.is_chief:
            sess = self.session_manager.prepare_session(
                master,
                init_op=self.init_op,
                saver=self.saver,
                checkpoint_dir=self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
        else:
            sess = self.session_manager.wait_for_session(master, config, max_wait_secs)
        self.coord._serve(sess)
        try:
            if self.is_chief:
                self._write_graph()
                if start_standard_services:
                    self.start_standard_services(sess)
            if start_standard_services:
                self.start_queue_runners(sess)
        except BaseException as failure:
            self.coord._stop_after(failure)
            self.coord._close_session(sess, self._stop_grace_secs)
            raise
        self._sess = sess
        return sess

    @contextlib.contextmanager
    def managed_session(
        self,
        master: str = "",
        config: ConfigProto | None = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """The same, stopped and closed when the block ends. OutOfRangeError ends it quietly."""
        sess = self.prepare_or_wait_for_session(
            master, config, start_standard_services=start_standard_services
        )
        try:
            yield sess
        except Exception as failure:
            # The Coordinator ignores what follows a stop, which itself cancels and ends steps.
            is_heard = not self.should_stop() or self.coord._failure is not None
            if (
                not is_heard
                and as_fault(failure)
                and not isinstance(failure, errors.CancelledError)
            ):
                raise
            self.request_stop(failure)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                self.coord._close_session(sess, self._stop_grace_secs)

    def start_standard_services(self, sess: Session) -> list[threading.Thread]:
        """Starts the chief's threads that save summaries, the step rate and checkpoints."""
        if not self.is_chief:
            raise RuntimeError("Only the chief Supervisor can start the standard services")
        if not self._logdir:
            logging.warning("The Supervisor has no logdir, so it will save nothing.")
            return []
        step, writer = self._current_step(sess), self.summary_writer
        duties: list[tuple[float, Callable[[], None]]] = []
        if writer is not None and step is not None:
            writer.add_session_log(SessionLog(status=SessionLog.START), step)
        if writer is not None and self.save_summaries_secs:
            if self.summary_op is not None:
                duties.append((self.save_summaries_secs, lambda: self._save_summaries(sess)))
            if step is not None:
                duties.append((self.save_summaries_secs, self._rate_reporter(sess)))
        if self.saver is not None and self.save_model_secs:
            duties.append((self.save_model_secs, lambda: self._save_model(sess)))
        return [self.loop(secs, duty) for secs, duty in duties]

    def start_queue_runners(
        self, sess: Session, queue_runners: Iterable[QueueRunner] | None = None
    ) -> list[threading.Thread]:
        if queue_runners is None:
            queue_runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        return [
            thread
            for runner in queue_runners
            for thread in runner.create_threads(sess, coord=self.coord, daemon=True, start=True)
        ]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., object],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        """Starts a thread that calls `target` on a timer until the Supervisor stops."""
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def stop(
        self,
        threads: Iterable[threading.Thread] | None = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        """Stops and joins the threads, and raises what one of them failed with."""
        sess, self._sess = self._sess, None
        if sess is not None and not self.is_chief:
            for rounds in rounds_of(self._graph):
                rounds.leave(sess)
        self.coord._stop_after(self._faults.current())
        try:
            self.coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            end_tenure(sess, self.coord._fault)
            if close_summary_writer and self.summary_writer and not self._writer_closed:
                self.summary_writer.add_session_log(SessionLog(status=SessionLog.STOP))
                self.summary_writer.close()
                self._writer_closed = True

    def request_stop(self, ex: BaseException | tuple[Any, ...] | None = None) -> None:
        self.coord.request_stop(ex)

    def should_stop(self) -> bool:
        return self.coord._should_owner_stop()

    def stop_on_exception(self) -> contextlib.AbstractContextManager[None]:
        return self.coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    def summary_computed(
        self,
        sess: Session,
        summary: bytes | Summary,
        global_step: int | None = None,
    ) -> None:
        """Writes a summary that the program has fetched itself."""
        if not self.summary_writer:
            raise RuntimeError("Writing a summary requires a summary writer.")
        step = self._current_step(sess) if global_step is None else global_step
        self.summary_writer.add_summary(summary, step)

    def _current_step(self, sess: Session) -> int | None:
        return None if self.global_step is None else global_step(sess, self.global_step)

    def _write_graph(self) -> None:
        if self._logdir:
            write_graph(self._graph, self._logdir, "graph.pbtxt")
        if self.summary_writer:
            if self._writer_closed:
                self.summary_writer.reopen()
                self._writer_closed = False
            record_graph(self._graph, self.saver, self.summary_writer)

    def _save_summaries(self, sess: Session) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def _save_model(self, sess: Session) -> None:
        step = self._current_step(sess)
        self.saver.save(sess, self.save_path, global_step=step)
        if self.summary_writer and self.save_path and step is not None:
            record_checkpoint(self.summary_writer, self.save_path, step)

    def _rate_reporter(self, sess: Session) -> Callable[[], None]:
        last = time.monotonic(), global_step(sess, self.global_step)

        def report() -> None:
            nonlocal last
            then, before = last
            last = now, step = time.monotonic(), global_step(sess, self.global_step)
            if now > then:
                rate = (step - before) / (now - then)
                report_rate(self.summary_writer, self.global_step.op.name, rate, step)

        return report


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., object],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    master: str = "",
) -> None:
    """Calls `train_step_fn(sess, *args, **kwargs)` until the stop, through lost tasks."""
    for _ in attempts():
        with contextlib.suppress(*LOST_TASK):
            with supervisor.managed_session(master) as sess:
                while not supervisor.should_stop():
                    train_step_fn(sess, *(args or ()), **(kwargs or {}))
            return
