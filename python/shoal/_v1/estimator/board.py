"""Where a job's trainers leave notes for each other: variables on its first parameter server.

They are reached through a graph, a session and a thread of their own, so they cost the program's
steps nothing, and its checkpoints have no trace of them. TensorFlow's servers can hold them too.
"""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Sequence
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.framework import dtypes, errors
from shoal._v1.framework.apply import apply
from shoal._v1.framework.graph import Graph
from shoal._v1.ops.sources import placeholder
from shoal._v1.train.tidying import tidy_up_options
from shoal._wire.config_pb2 import ConfigProto

Note = dict[str, Any]

POLL_SECS = 0.2
_DEVICE = "/job:ps/task:0"


class Board:
    """One task's view: it writes the note `own`, and reads the notes `others`."""

    def __init__(self, master: str, own: str, others: Sequence[str]) -> None:
        self._master, self._graph = master, Graph()
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        self._thread: threading.Thread | None = None
        with self._graph.as_default(), self._graph.device(_DEVICE):
            self._notes = {
                name: apply(
                    "VariableV2", shape=[], dtype=dtypes.string, shared_name=f"shoal_job/{name}"
                )
                for name in (own, *others)
            }
            self._text = placeholder(dtypes.string, [])
            self._write = apply("Assign", self._notes[own], self._text).op
            self._is_set = {
                name: apply("IsVariableInitialized", self._notes[name]) for name in others
            }

    def exchange(self, write: Callable[[], Note | None]) -> dict[str, Note] | None:
        """Posts what `write` gives, if anything. Returns the others, or None if the ps is away."""
        with self._lock:
            try:
                config = ConfigProto(device_filters=[_DEVICE])
                sess = self._session = self._session or Session(self._master, self._graph, config)
                options = tidy_up_options()
                if (note := write()) is not None:
                    sess.run(self._write, {self._text: json.dumps(note)}, options)
                is_set = sess.run(self._is_set, options=options)
                posted = {name: self._notes[name] for name in is_set if is_set[name]}
                return {
                    name: json.loads(x) for name, x in sess.run(posted, options=options).items()
                }
            except errors.OpError:  # The program's own steps report it, or wait for the task.
                self._disconnect()
                return None

    def repeat(self, action: Callable[[], object]) -> None:
        """Calls `action` several times a second, on another thread, until close()."""

        def loop() -> None:
            while not self._is_closed.wait(POLL_SECS):
                action()

        if self._thread is None:
            self._thread = threading.Thread(target=loop, name="job board", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        if self._thread is not None:
            self._thread.join()
        self._disconnect()

    def _disconnect(self) -> None:
        sess, self._session = self._session, None
        if sess is not None:
            with contextlib.suppress(errors.OpError):
                sess.close()
