"""Getting a session whose model is ready: by initialising it, restoring it or waiting for it."""

from __future__ import annotations

import contextlib
import math
import os
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from shoal import _core
from shoal._v1.client.server import exit_if_terminated
from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_reader import load_variable
from shoal._v1.storage.checkpoint_state import checkpoint_exists, get_checkpoint_state
from shoal._v1.storage.saver import Saver
from shoal._v1.train.chief_note import Note
from shoal._v1.train.partial_restore import restores_on
from shoal._v1.train.step import find_step_counter
from shoal._v1.train.sync_rounds import rounds_of
from shoal._v1.train.tenure import ChiefSession, Tenure, model_behind
from shoal._wire.config_pb2 import ConfigProto, RunOptions

_FIRST_PAUSE_SECS = 0.01
_LONGEST_PAUSE_SECS = 0.25
_NAMES_SHOWN = 10

_Session = TypeVar("_Session", bound=Session)


def attempts(max_secs: float = math.inf, longest_pause: float = math.inf) -> Iterator[None]:
    """Yields at once, and then after ever longer pauses until `max_secs` have passed."""
    deadline = time.monotonic() + max_secs
    pause = _FIRST_PAUSE_SECS
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, longest_pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE_SECS)
        yield


def _what_is_missing(sess: Session, check: Tensor | None) -> str:
    """Runs a readiness check, which lists names. Returns "" if it passes."""
    if check is None:
        return ""
    try:
        names = sess.run(check)
    except errors.FailedPreconditionError as failure:
        if "uninitialized" not in str(failure):
            raise
        return str(failure.message)
    if names is None or names.dtype.kind in "iu" or names.size == 0:
        return ""
    shown = ", ".join(name.decode(errors="replace") for name in names.flat[:_NAMES_SHOWN])
    more = f" and {names.size - _NAMES_SHOWN} more" if names.size > _NAMES_SHOWN else ""
    return f"Variables not initialized: {shown}{more}"


def _check_source(directory: str | None, path: str | None) -> None:
    if directory and path:
        raise ValueError("Give checkpoint_dir or checkpoint_filename_with_path, not both")


def _steps_since(sess: Session, checkpoint: str, step: int | None) -> str:
    if step is not None:
        with contextlib.suppress(errors.NotFoundError):
            saved = load_variable(checkpoint, find_step_counter(sess.graph).op.name).item()
            return f"{max(step - saved, 0)} steps, from step {saved} on"
    return "its updates since the checkpoint"


class SessionManager:
    """Opens sessions on `graph`.

    `ready_op` and `ready_for_local_init_op` list the variables that still lack a value. A waiting
    worker looks four times a second, or every `recovery_wait_secs` if that is sooner.
    """

    def __init__(
        self,
        local_init_op: Operation | None = None,
        ready_op: Tensor | None = None,
        ready_for_local_init_op: Tensor | None = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: RunOptions | None = None,
        local_init_feed_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("ready_for_local_init_op is of no use without a local_init_op")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._longest_pause = recovery_wait_secs
        self._local_init_run_options = local_init_run_options
        self._local_init_feed_dict = local_init_feed_dict
        # Set while the session being prepared replaces one that lost a task.
        self._recovering = False
        self._tenure: Callable[[], Tenure | None] = lambda: None

    def prepare_session(
        self,
        master: str,
        init_op: Operation | None = None,
        saver: Saver | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: ConfigProto | None = None,
        init_feed_dict: Mapping[Any, Any] | None = None,
        init_fn: Callable[[Session], object] | None = None,
    ) -> Session:
        """Restores the latest checkpoint or, if there is none, runs `init_op` and `init_fn`.

        A chief that resumes a job does neither if the model is still whole on its tasks, and in an
        asynchronous job restores only the tasks that have lost their part. Raises
        FailedPreconditionError while another chief has some of the variables.
        """
        directory, path = checkpoint_dir, checkpoint_filename_with_path
        _check_source(directory, path)
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._opening(ChiefSession, master, config) as sess:
            saver_def = getattr(saver, "saver_def", None) if directory or path else None
            set_up_ops = [init_op, saver_def and saver_def.restore_op_name]
            tenure = self._take_charge(sess, set_up_ops, directory, path)
            if tenure is None:
                if not self._restore(sess, saver, directory, path, patience) and not (
                    self._recovering and self._survived(sess)
                ):
                    self._initialise(sess, init_op, init_feed_dict, init_fn)
                self._require_ready(sess)
                return sess

            leftovers = {rounds: rounds.clear(sess) for rounds in rounds_of(self._graph)}
            survivors = tenure.survivors(sess, self._recovering)
            is_kept = tenure.keep_if_whole(survivors) and self._resume(sess, saver, directory)
            if not is_kept and not self._mend(sess, tenure, survivors, saver, directory, path):
                tenure.renew()
                if not self._restore(sess, saver, directory, path, patience):
                    if self._recovering or survivors:
                        self._survived(sess)
                    self._initialise(sess, init_op, init_feed_dict, init_fn)
                tenure.confirm()
                self._require_ready(sess)
            for rounds, had_leftovers in leftovers.items():
                rounds.start(sess, is_kept, had_leftovers or tenure.follows_unfinished)
            return sess

    def recover_session(
        self,
        master: str,
        saver: Saver | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: ConfigProto | None = None,
    ) -> tuple[Session, bool]:
        """Returns a session, and whether a checkpoint has made its model ready."""
        _check_source(checkpoint_dir, checkpoint_filename_with_path)
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._opening(Session, master, config) as sess:
            restored = self._restore(
                sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            )
            missing = self._finish(sess)
            return sess, restored and not missing

    def wait_for_session(
        self,
        master: str,
        config: ConfigProto | None = None,
        max_wait_secs: float = math.inf,
    ) -> Session:
        """Waits until another process has made the model ready."""
        patience = math.inf if max_wait_secs is None else max_wait_secs
        missing = ""
        with self._opening(Session, master, config) as sess:
            for rounds in rounds_of(self._graph):
                rounds.wait_for_chief(sess, patience)
            for _ in attempts(patience, self._longest_pause):
                reported, missing = missing, self._finish(sess)
                if not missing:
                    return sess
                if not reported:
                    logging.info("Waiting for the chief to make the model ready. %s", missing)
            raise errors.DeadlineExceededError(
                None,
                None,
                f"Session was not ready after waiting {patience:g} secs. {missing}",
            )

    @contextlib.contextmanager
    def _opening(
        self, kind: type[_Session], master: str, config: ConfigProto | None
    ) -> Iterator[_Session]:
        """A session that stays open unless the block fails."""
        exit_if_terminated(master)
        sess = kind(master, self._graph, config)
        try:
            yield sess
        except BaseException:
            sess.close()
            raise

    def _take_charge(
        self, sess: ChiefSession, set_up: object, directory: str | None, path: str | None
    ) -> Tenure | None:
        """None if no variable or table outlives the session."""
        # A program that asks for another session has given up the last one, as after a lost task.
        if earlier := self._tenure():
            earlier.abandon()
        checks = [self._ready_op, self._ready_for_local_init_op]
        variables, tables = model_behind(self._graph, [set_up, checks] if sess.sess_str else [])
        if not variables and not tables:
            return None
        tenure = sess.tenure = Tenure(sess, variables, tables, directory, path)
        self._tenure = weakref.ref(tenure)
        tenure.take(self._recovering)
        return tenure

    def _resume(self, sess: Session, saver: Saver | None, directory: str | None) -> bool:
        """Returns whether the model is ready as it is."""
        try:
            if self._finish(sess):
                return False
        except errors.FailedPreconditionError:  # A local variable needs one that has no value.
            return False
        logging.warning(
            "Keeping the live model, which is whole on its tasks. To start a job afresh instead, "
            "restart them or call tf.Session.reset."
        )
        if saver is not None and directory and (state := get_checkpoint_state(directory)):
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _mend(
        self,
        sess: Session,
        tenure: Tenure,
        survivors: list[Note],
        saver: Saver | None,
        directory: str | None,
        path: str | None,
    ) -> bool:
        """Restores just the tasks that have lost their part, if it can."""
        lost = tenure.lost_sites(sess, survivors)
        state = get_checkpoint_state(directory) if lost and directory else None
        latest = os.fspath(path or (state.model_checkpoint_path if state else ""))
        if not lost or not latest or not checkpoint_exists(latest):
            return False
        if not isinstance(saver, Saver) or saver.saver_def is None:
            return False
        devices = sorted({site.device for site in lost})
        restore = sess.graph.get_operation_by_name(saver.saver_def.restore_op_name.split(":")[0])
        if not (restores := restores_on(restore, devices)):
            return False
        latest = latest if path else _core.with_latest_delta(latest)
        tenure.mend(survivors, lost)
        saver._restore(sess, latest, restores)
        step = tenure.catch_up()
        # The Saver may leave out some variables, which only the program's own set-up can give.
        if self._finish(sess):
            return False
        tenure.confirm()
        for device in devices:
            logging.warning(
                "%s came back empty and has lost %s: it is restored from %s. The other tasks keep "
                "their variables.", device, _steps_since(sess, latest, step), latest,
            )  # fmt: skip
        if state is not None:
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _initialise(
        self,
        sess: Session,
        init_op: Operation | None,
        feeds: Mapping[Any, Any] | None,
        init_fn: Callable[[Session], object] | None,
    ) -> None:
        if init_op is None and init_fn is None and self._local_init_op is None:
            raise RuntimeError(
                "Model is not initialized and no init_op or init_fn or local_init_op was given"
            )
        if init_op is not None:
            sess.run(init_op, feeds)
        if init_fn is not None:
            init_fn(sess)

    def _require_ready(self, sess: Session) -> None:
        if missing := self._initialise_locals(sess):
            raise RuntimeError(
                f"Init operations did not make model ready for local_init. {missing}"
            )
        if missing := _what_is_missing(sess, self._ready_op):
            raise RuntimeError(f"Init operations did not make model ready. {missing}")

    def _restore(
        self,
        sess: Session,
        saver: Saver | None,
        directory: str | None,
        path: str | None,
        patience: float,
    ) -> bool:
        if saver is None:
            return False
        if path:
            saver.restore(sess, os.fspath(path))
            return True
        if not directory:
            return False
        for _ in attempts(patience, self._longest_pause):
            state = get_checkpoint_state(directory)
            if state is not None and state.model_checkpoint_path:
                latest = state.model_checkpoint_path
                if checkpoint_exists(latest):
                    latest = _core.with_latest_delta(latest)
                if self._recovering:
                    logging.warning("Going back to %s.", latest)
                saver.restore(sess, latest)
                saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
                return True
        return False

    def _survived(self, sess: Session) -> bool:
        """Whether the lost task took none of the model with it. If it did, the log says so."""
        check = self._ready_for_local_init_op
        missing = _what_is_missing(sess, self._ready_op if check is None else check)
        if missing:
            logging.error(
                "TRAINING STARTS OVER: a task came back without its variables and there is no "
                "checkpoint, so all progress is lost. Set checkpoint_dir to resume instead. %s",
                missing,
            )
        return not missing

    def _finish(self, sess: Session) -> str:
        """Sets up this process's own variables if it can. Returns what the model still lacks."""
        return self._initialise_locals(sess) or _what_is_missing(sess, self._ready_op)

    def _initialise_locals(self, sess: Session) -> str:
        """Returns what the model lacks for that, if anything."""
        if self._local_init_op is None:
            return ""
        missing = _what_is_missing(sess, self._ready_for_local_init_op)
        if not missing:
            sess.run(self._local_init_op, self._local_init_feed_dict, self._local_init_run_options)
        return missing
