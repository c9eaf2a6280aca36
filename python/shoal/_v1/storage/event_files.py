"""Writes and reads the event files that TensorBoard shows."""

import atexit
import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import ClassVar, Self, SupportsInt

from shoal import _core
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.storage.paths import Path
from shoal._v1.storage.records import tf_record_iterator
from shoal._wire.graph_pb2 import GraphDef
from shoal._wire.meta_graph_pb2 import MetaGraphDef
from shoal._wire.summary_pb2 import Event, SessionLog, Summary, TaggedRunMetadata
from shoal._wire.trace_pb2 import RunMetadata


class FileWriter:
    """Writes a new event file in `logdir`.

    Each event is in the file when its call returns, which is sooner than any `max_queue` or
    `flush_secs` asks for. One that the file cannot take, as on a full disk, is no error: it waits
    in memory, and is tried again with the next one, at flush(), at close() and at exit.
    """

    def __init__(
        self,
        logdir: Path,
        graph: Graph | GraphDef | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: GraphDef | None = None,
        filename_suffix: str | None = None,
        session: object = None,
    ) -> None:
        del max_queue, flush_secs
        if session is not None:
            raise NotImplementedError("Shoal's FileWriter cannot write through a `session`")
        self._logdir = os.fsdecode(logdir)
        self._suffix = os.fsdecode(filename_suffix or "")
        self._writer: _core.SummaryWriter | None = None
        self._run_tags: set[str] = set()
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Event) -> None:
        if writer := self._writer:
            writer.add_event(event.SerializeToString())
        else:
            warnings.warn(
                f"the FileWriter for '{self._logdir}' is closed, and drops events until reopen()",
                stacklevel=2,
            )

    def _add(self, event: Event, step: SupportsInt | None) -> None:
        event.wall_time = time.time()
        event.step = 0 if step is None else int(step)
        self.add_event(event)

    def add_summary(self, summary: Summary | bytes, global_step: SupportsInt | None = None) -> None:
        if isinstance(summary, bytes):
            summary = Summary.FromString(summary)
        self._add(Event(summary=summary), global_step)

    def add_session_log(
        self, session_log: SessionLog, global_step: SupportsInt | None = None
    ) -> None:
        self._add(Event(session_log=session_log), global_step)

    def add_graph(
        self,
        graph: Graph | GraphDef | None,
        global_step: SupportsInt | None = None,
        graph_def: GraphDef | None = None,
    ) -> None:
        if graph is not None and graph_def is not None:
            raise ValueError("give either graph or graph_def, not both")
        given = graph_def if graph is None else graph
        if isinstance(given, Graph):
            given = given.as_graph_def(add_shapes=True)
        if not isinstance(given, GraphDef):
            raise TypeError(f"expected a Graph or a GraphDef, not {type(given).__name__}")
        self._add(Event(graph_def=given.SerializeToString()), global_step)

    def add_meta_graph(
        self, meta_graph_def: MetaGraphDef, global_step: SupportsInt | None = None
    ) -> None:
        if not isinstance(meta_graph_def, MetaGraphDef):
            raise TypeError(f"expected a MetaGraphDef, not {type(meta_graph_def).__name__}")
        self._add(Event(meta_graph_def=meta_graph_def.SerializeToString()), global_step)

    def add_run_metadata(
        self, run_metadata: RunMetadata, tag: str, global_step: SupportsInt | None = None
    ) -> None:
        if tag in self._run_tags:
            raise ValueError(f"this writer already has run metadata with the tag '{tag}'")
        self._run_tags.add(tag)
        tagged = TaggedRunMetadata(tag=tag, run_metadata=run_metadata.SerializeToString())
        self._add(Event(tagged_run_metadata=tagged), global_step)

    def flush(self) -> None:
        if writer := self._writer:
            writer.flush()

    def close(self) -> None:
        self.flush()
        self._writer = None

    def reopen(self) -> None:
        """After close(), starts another file."""
        if self._writer is None:
            self._writer = _core.SummaryWriter(self._logdir, self._suffix)
            _open_writers.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_open_writers: weakref.WeakSet[FileWriter] = weakref.WeakSet()


@atexit.register
def _flush_open_writers() -> None:
    # An exiting interpreter does not destroy what a daemon thread or a cycle still holds.
    for writer in list(_open_writers):
        if writer._writer is not None and not writer._writer.flush():
            writer.close()  # This logs how many events are lost.


class FileWriterCache:
    """One FileWriter for each directory, as TensorBoard follows only one file in each."""

    _writers: ClassVar[dict[str, FileWriter]] = {}
    # A signal handler may come here while its own thread holds the lock.
    _lock = threading.RLock()

    @classmethod
    def get(cls, logdir: Path) -> FileWriter:
        """The directory's writer. A new one starts with the default graph."""
        key = os.fsdecode(logdir)
        with cls._lock:
            if key not in cls._writers:
                cls._writers.setdefault(key, FileWriter(key, get_default_graph()))
            return cls._writers[key]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            writers, cls._writers = cls._writers, {}
        for writer in writers.values():
            writer.close()


def _renew_cache_lock() -> None:
    FileWriterCache._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_cache_lock)


def summary_iterator(path: Path) -> Iterator[Event]:
    """The events of one file. Raises DataLossError at a damaged or cut-off one."""
    return map(Event.FromString, tf_record_iterator(path))
