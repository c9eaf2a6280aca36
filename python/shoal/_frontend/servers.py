"""Shoal's servers behind TensorFlow's own class Server."""

import contextlib
import importlib
import os
import sys
from collections.abc import Collection, Iterator
from typing import Any

from shoal._frontend import callbacks


@contextlib.contextmanager
def _tensorflows_errors() -> Iterator[None]:
    from shoal._v1.framework.errors import OpError

    try:
        yield
    except OpError as error:
        errors = importlib.import_module("tensorflow.python.framework.errors")
        kind = errors.exception_type_from_error_code(error.error_code)
        raise kind(None, None, error.message) from None


class _OurServer:
    def __init__(self, definition: Any) -> None:
        # A process whose servers are all TensorFlow's never loads the engine.
        from shoal._v1.client.server import Server
        from shoal._v1.framework.callbacks import add_finder

        add_finder(callbacks.find)
        self._task = f"/job:{definition.job_name}/task:{definition.task_index}"
        self._is_started = False
        with _tensorflows_errors():
            self.server = Server(definition, start=False)

    def start(self) -> None:
        if self._is_started:
            return
        with _tensorflows_errors():
            self.server.start()
        self._is_started = True
        if os.environ.get("SHOAL_LOG", "") in ("", "debug", "info"):
            print(f"shoal: serving {self._task} at {self.server.target}", file=sys.stderr)


class ServerCalls:
    """TensorFlow's C API, but that the servers of `jobs`, or of all jobs if None, are Shoal's."""

    def __init__(self, stock: Any, jobs: Collection[str] | None) -> None:
        self._stock, self._jobs = stock, jobs
        messages = importlib.import_module("tensorflow.core.protobuf.tensorflow_server_pb2")
        self._parse = messages.ServerDef.FromString

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def TF_NewServer(self, serialized: bytes) -> Any:
        definition = self._parse(serialized)
        if self._jobs is None or definition.job_name in self._jobs:
            return _OurServer(definition)
        return self._stock.TF_NewServer(serialized)

    def TF_ServerStart(self, server: Any) -> None:
        if isinstance(server, _OurServer):
            server.start()
        else:
            self._stock.TF_ServerStart(server)

    def TF_ServerJoin(self, server: Any) -> None:
        if isinstance(server, _OurServer):
            server.server.join()
        else:
            self._stock.TF_ServerJoin(server)

    def TF_ServerStop(self, server: Any) -> None:
        """Comes when a Server is collected. Programs rely on it to go on serving all the same."""
        if not isinstance(server, _OurServer):
            self._stock.TF_ServerStop(server)

    def TF_ServerTarget(self, server: Any) -> Any:
        if isinstance(server, _OurServer):
            return server.server.target
        return self._stock.TF_ServerTarget(server)
