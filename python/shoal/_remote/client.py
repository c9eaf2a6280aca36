"""A connection to a server, and handles to what it holds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from shoal import _core
from shoal._remote.builder import Computation
from shoal._remote.types import Type, expect

# Longer than any job, and short enough for the engine's clock.
_LONGEST_TIMEOUT_S = 10**9


class Buffer:
    """A handle to an array or a tuple on a server.

    The elements never change. They are freed with the last handle to them, or to a tuple that holds
    them.
    """

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: _core.RemoteBuffer) -> None:
        self._core = core

    @property
    def type(self) -> Type:
        return Type._wrap(self._core.type)

    @property
    def is_deleted(self) -> bool:
        return self._core.is_deleted

    def download(self) -> Any:
        """An array of the caller's own, or nested tuples of them."""
        return self._core.download()

    def wait(self) -> None:
        """Returns once the server has the value, or raises the reason why it never will."""
        self._core.wait()

    def destructure(self) -> list[Buffer]:
        """New handles to a tuple's elements. Nothing is copied, and this handle stays good."""
        if not self._core.type.is_tuple:
            raise TypeError(f"only a tuple can be destructured, not {self.type}")
        return [Buffer(part) for part in self._core.destructure()]

    def delete(self) -> None:
        """Gives the handle up now. Work that was asked for earlier is not affected."""
        self._core.delete()

    def __repr__(self) -> str:
        return f"<Buffer {self.type}{', deleted' if self.is_deleted else ''}>"


class Executable:
    """A handle to a compiled computation on a server. It is freed as a Buffer is."""

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: _core.RemoteExecutable) -> None:
        self._core = core

    @property
    def parameter_types(self) -> tuple[Type, ...]:
        return tuple(map(Type._wrap, self._core.parameter_types))

    @property
    def result_type(self) -> Type:
        return Type._wrap(self._core.result_type)

    @property
    def is_deleted(self) -> bool:
        return self._core.is_deleted

    def execute(self, *arguments: Buffer) -> Buffer:
        """No data moves, and the arguments stay as they are."""
        return Buffer(self._core.execute([expect(each, Buffer)._core for each in arguments]))

    def wait(self) -> None:
        """Returns once the server has compiled it."""
        self._core.wait()

    def delete(self) -> None:
        self._core.delete()


class Usage(NamedTuple):
    """What a server holds for all its clients. Elements that two arrays share count twice."""

    arrays: int
    bytes: int
    executables: int


class Client:
    """A connection to one server, which carries out its calls in order.

    `target` is any task's "host:port", with or without "grpc://", and is waited for; an empty one
    stands for a private server in this process. `timeout` limits each wait, in seconds.

    `upload`, `compile` and `execute` do not wait for the server. A failure there takes the place of
    the result, and of all that is computed from it, and is raised by `download` or `wait`.
    """

    __slots__ = ("__weakref__", "_core")

    def __init__(self, target: str = "", timeout: float | None = None) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout}")
        milliseconds = math.ceil(1000 * min(timeout or 0, _LONGEST_TIMEOUT_S))
        self._core = _core.RemoteClient(target, milliseconds)

    @property
    def task(self) -> str:
        """The server's name, such as "/job:worker/task:0"."""
        return self._core.task

    @property
    def link(self) -> str:
        """How the server is reached: "in-process", "shared-memory" or "tcp"."""
        return self._core.link

    def upload(self, value: Any) -> Buffer:
        """Copies what `np.asarray(value)` gives, or nested tuples of such values."""
        return Buffer(self._core.upload(value))

    def make_tuple(self, elements: Iterable[Buffer]) -> Buffer:
        """Nothing is copied, and the elements' handles stay good."""
        return Buffer(self._core.make_tuple([expect(each, Buffer)._core for each in elements]))

    def compile(self, computation: Computation) -> Executable:
        return Executable(self._core.compile(expect(computation, Computation)._core))

    def usage(self) -> Usage:
        """What the server holds once it has carried out this client's earlier calls."""
        return Usage(*self._core.usage())

    def close(self) -> None:
        """Stops what is running for this client, and frees all that it holds."""
        self._core.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
