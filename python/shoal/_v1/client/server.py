"""A task of a cluster, inside this process."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from shoal import _core
from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.client.config import session_options
from shoal._v1.framework import errors


def _check_protocol(protocol: str | None) -> None:
    if protocol in (None, "", "grpc"):
        return
    if not str(protocol).startswith("grpc+"):
        raise errors.NotFoundError(None, None, f"there is no protocol {protocol!r}; use 'grpc'")
    warnings.warn(f"Shoal ignores the protocol {protocol!r} and picks its own links", stacklevel=3)


def _only(choices: list[Any], what: str) -> Any:
    if len(choices) != 1:
        raise ValueError(f"Must specify an explicit `{what}`, one of {choices}.")
    return choices[0]


@contextlib.contextmanager
def _on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """Does nothing if the program has a handler of its own, or off the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def handle(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A second one ends the process.
        action()

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


# The targets of this process's servers that SIGTERM has stopped.
_terminated: set[str] = set()


def exit_if_terminated(target: str) -> None:
    """Many programs have no `else` after a ps's join(), and would wait for that server for ever."""
    if target in _terminated:
        sys.exit(128 + signal.SIGTERM)


class Server:
    """Serves until `stop()` or the end of the process, even if nothing refers to it any more.

    Port 0 picks a free port, which `target` and `server_def` then show.
    """

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        given, port = server_or_cluster_def, 0
        if hasattr(given, "default_session_config"):  # A ServerDef.
            job_name = given.job_name if job_name is None else job_name
            task_index = given.task_index if task_index is None else task_index
            protocol = protocol or given.protocol
            if given.HasField("default_session_config"):
                merged = type(given.default_session_config)()
                for layer in (given.default_session_config, config):
                    merged.MergeFrom(layer or type(merged)())
                config = merged
            given, port = given.cluster, given.port
        _check_protocol(protocol)
        self._cluster = ClusterSpec(given)
        self._job: str = _only(self._cluster.jobs, "job_name") if job_name is None else job_name
        if task_index is None:
            task_index = _only(self._cluster.task_indices(self._job), "task_index")
        self._task = int(task_index)
        if port:
            host = self._cluster.task_address(self._job, self._task).rpartition(":")[0]
            self._cluster._jobs[self._job][self._task] = f"{host}:{port}"
        self._config = config
        self._options = session_options(config)
        if config is not None and config.cluster_def.job:
            message = "a Server's config cannot have a cluster_def: give that to each Session"
            raise errors.UnimplementedError(None, None, message)
        self._server: _core.Server | None = None
        if start:
            self.start()

    @classmethod
    def _started(cls, server: _core.Server, config: Any) -> Server:
        self = cls.__new__(cls)
        self._server, self._config = server, config
        self._job, self._task = server.job, server.task
        return self

    def _running(self) -> _core.Server:
        if self._server is None:
            jobs: Any = self._cluster._jobs
            self._server = _core.start_server(jobs, self._job, self._task, self._options)
            _terminated.discard(self.target)
        return self._server

    def start(self) -> None:
        self._running()

    def join(self) -> None:
        """Waits until `stop()`, `shoal stop` or SIGTERM stops the server. Ctrl-C ends the wait.

        In a launched job SIGTERM raises SystemExit, so that the task counts as failed.
        """
        if self._server is not None:
            with _on_sigterm(self._terminate):
                self._server.join()
            if "SHOAL_JOB_NAME" in os.environ:
                exit_if_terminated(self.target)

    def _terminate(self) -> None:
        _terminated.add(self.target)
        self.stop()

    def stop(self) -> None:
        """Fails the running steps, drops all variables and queues, and frees the port."""
        if self._server is not None:
            self._server.stop()

    @property
    def target(self) -> str:
        """ "grpc://host:port", for a Session."""
        if self._server is None:
            return "grpc://" + self._cluster.task_address(self._job, self._task)
        return self._server.target

    @property
    def server_def(self) -> Any:
        from shoal._wire.config_pb2 import ServerDef

        cluster = self._cluster if self._server is None else ClusterSpec(self._server.jobs)
        return ServerDef(
            cluster=cluster.as_cluster_def(),
            job_name=self._job,
            task_index=self._task,
            protocol="grpc",
            default_session_config=self._config,
        )

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> Server:
        """A cluster of one task, on a free loopback port."""
        return Server({"local": ["localhost:0"]}, config=config, start=start)


def create_local_cluster(
    num_workers: int,
    num_ps: int,
    protocol: str = "grpc",
    worker_config: Any = None,
    ps_config: Any = None,
) -> tuple[list[Server], list[Server]]:
    """Starts the jobs "worker" and "ps" in this process, and gives the servers of each."""
    _check_protocol(protocol)
    options = session_options(worker_config), session_options(ps_config)
    servers = _core.start_local_cluster(num_workers, num_ps, *options)
    return (
        [Server._started(server, worker_config) for server in servers[:num_workers]],
        [Server._started(server, ps_config) for server in servers[num_workers:]],
    )
