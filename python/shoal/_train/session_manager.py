"""Getting a session whose model is ready: by initialising it, restoring it or waiting for it."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import shoal.v1 as tf

# What a step raises when a task has gone away or has been started again.
LOST_TASK = (tf.errors.AbortedError, tf.errors.UnavailableError)

_FIRST_PAUSE_SECS = 0.01
_LONGEST_PAUSE_SECS = 0.25
_NAMES_SHOWN = 10


def attempts(max_secs: float = math.inf, longest_pause: float = math.inf) -> Iterator[None]:
    """Yields at once, and then after ever longer pauses until `max_secs` have passed."""
    deadline = time.monotonic() + max_secs
    pause = _FIRST_PAUSE_SECS
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, longest_pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE_SECS)
        yield


def _what_is_missing(sess: tf.Session, check: tf.Tensor | None) -> str:
    """Runs a readiness check, which lists names. Returns "" if it passes."""
    if check is None:
        return ""
    try:
        names = sess.run(check)
    except tf.errors.FailedPreconditionError as failure:
        if "uninitialized" not in str(failure):
            raise
        return str(failure.message)
    if names is None or names.dtype.kind in "iu" or names.size == 0:
        return ""
    shown = ", ".join(name.decode(errors="replace") for name in names.flat[:_NAMES_SHOWN])
    more = f" and {names.size - _NAMES_SHOWN} more" if names.size > _NAMES_SHOWN else ""
    return f"Variables not initialized: {shown}{more}"


class SessionManager:
    """Opens sessions on `graph`.

    `ready_op` and `ready_for_local_init_op` list the variables that still lack a value. A waiting
    worker looks four times a second, or every `recovery_wait_secs` if that is sooner.
    """

    def __init__(
        self,
        local_init_op: tf.Operation | None = None,
        ready_op: tf.Tensor | None = None,
        ready_for_local_init_op: tf.Tensor | None = None,
        graph: tf.Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: tf.RunOptions | None = None,
        local_init_feed_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("ready_for_local_init_op is of no use without a local_init_op")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or tf.get_default_graph()
        self._longest_pause = recovery_wait_secs
        self._local_init_run_options = local_init_run_options
        self._local_init_feed_dict = local_init_feed_dict
        # Set while the session being prepared replaces one that lost a task.
        self._recovering = False

    def prepare_session(
        self,
        master: str,
        init_op: tf.Operation | None = None,
        saver: tf.train.Saver | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: tf.ConfigProto | None = None,
        init_feed_dict: Mapping[Any, Any] | None = None,
        init_fn: Callable[[tf.Session], object] | None = None,
    ) -> tf.Session:
        """Restores the latest checkpoint or, if there is none, runs `init_op` and `init_fn`."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._opening(master, config) as sess:
            if not self._restore(
                sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            ) and not (self._recovering and self._survived(sess)):
                if init_op is None and init_fn is None and self._local_init_op is None:
                    raise RuntimeError(
                        "Model is not initialized and no init_op or init_fn or local_init_op "
                        "was given"
                    )
                if init_op is not None:
                    sess.run(init_op, init_feed_dict)
                if init_fn is not None:
                    init_fn(sess)
            if missing := self._finish(sess):
                raise RuntimeError(f"Init operations did not make model ready. {missing}")
            return sess

    def recover_session(
        self,
        master: str,
        saver: tf.train.Saver | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: tf.ConfigProto | None = None,
    ) -> tuple[tf.Session, bool]:
        """Returns a session, and whether a checkpoint has made its model ready."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._opening(master, config) as sess:
            restored = self._restore(
                sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            )
            missing = self._finish(sess)
            return sess, restored and not missing

    def wait_for_session(
        self,
        master: str,
        config: tf.ConfigProto | None = None,
        max_wait_secs: float = math.inf,
    ) -> tf.Session:
        """Waits until another process has made the model ready."""
        patience = math.inf if max_wait_secs is None else max_wait_secs
        missing = ""
        with self._opening(master, config) as sess:
            for _ in attempts(patience, self._longest_pause):
                reported, missing = missing, self._finish(sess)
                if not missing:
                    return sess
                if not reported:
                    tf.logging.info("Waiting for the chief to make the model ready. %s", missing)
            raise tf.errors.DeadlineExceededError(
                None,
                None,
                f"Session was not ready after waiting {patience:g} secs. {missing}",
            )

    @contextlib.contextmanager
    def _opening(self, master: str, config: tf.ConfigProto | None) -> Iterator[tf.Session]:
        """A session that stays open unless the block fails."""
        sess = tf.Session(master, graph=self._graph, config=config)
        try:
            yield sess
        except BaseException:
            sess.close()
            raise

    def _restore(
        self,
        sess: tf.Session,
        saver: tf.train.Saver | None,
        directory: str | None,
        path: str | None,
        patience: float,
    ) -> bool:
        if directory and path:
            raise ValueError("Give checkpoint_dir or checkpoint_filename_with_path, not both")
        if saver is None:
            return False
        if path:
            saver.restore(sess, os.fspath(path))
            return True
        for _ in attempts(patience, self._longest_pause) if directory else ():
            state = tf.train.get_checkpoint_state(directory)
            if state is not None and state.model_checkpoint_path:
                if self._recovering:
                    tf.logging.warning("Going back to %s.", state.model_checkpoint_path)
                saver.restore(sess, state.model_checkpoint_path)
                saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
                return True
        return False

    def _survived(self, sess: tf.Session) -> bool:
        """Whether the lost task took none of the model with it."""
        check = self._ready_for_local_init_op
        missing = _what_is_missing(sess, self._ready_op if check is None else check)
        if missing:
            tf.logging.error(
                "TRAINING STARTS OVER: a task came back without its variables and there is no "
                "checkpoint, so all progress is lost. Set checkpoint_dir to resume instead. %s",
                missing,
            )
        return not missing

    def _finish(self, sess: tf.Session) -> str:
        """Sets up this process's own variables if it can. Returns what the model still lacks."""
        if self._local_init_op is not None:
            if missing := _what_is_missing(sess, self._ready_for_local_init_op):
                return missing
            sess.run(
                self._local_init_op,
                self._local_init_feed_dict,
                self._local_init_run_options,
            )
        return _what_is_missing(sess, self._ready_op)
