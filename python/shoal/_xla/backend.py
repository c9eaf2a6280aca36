"""XLA's names for a client, its buffers and its executables. A backend has one device, number 0."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

from shoal import remote
from shoal._xla.shapes import ProgramShape, Shape


def _check_device(device: int) -> None:
    if device != 0:
        raise ValueError(f"a backend has one device, number 0; there is no device {device}")


@dataclasses.dataclass(slots=True)
class CompileOptions:
    num_replicas: int = 1


class Backend:
    def __init__(self, client: remote.Client, platform: str) -> None:
        self._client = client
        self.platform = platform

    def device_count(self) -> int:
        return 1

    def buffer_from_pyval(self, pyval: Any, device: int = 0) -> Buffer:
        _check_device(device)
        return Buffer(self._client.upload(pyval))

    def make_tuple(self, buffers: Iterable[Buffer], device_ordinal: int = 0) -> Buffer:
        _check_device(device_ordinal)
        return Buffer(self._client.make_tuple(_handles(buffers)))

    def delete_buffer(self, buffer: Buffer) -> None:
        buffer.delete()

    def destructure_tuple(self, buffer: Buffer) -> list[Buffer]:
        return buffer.destructure()

    def compile(
        self, computation: Computation, compile_options: CompileOptions | None = None
    ) -> Executable:
        if compile_options is not None and compile_options.num_replicas != 1:
            raise ValueError("a backend has one device, so num_replicas must be 1")
        return Executable(self._client.compile(computation._built), self)


@functools.cache
def _backend_of_process(pid: int) -> Backend:
    return Backend(remote.Client(), "cpu")


def get_local_backend(name: str | None = None) -> Backend:
    """The backend that computes in this process."""
    if name not in (None, "cpu"):
        raise ValueError(f"the only local backend is 'cpu', not {name!r}")
    return _backend_of_process(os.getpid())


class Buffer:
    """A handle to an array or a tuple on a backend."""

    def __init__(self, handle: remote.Buffer) -> None:
        self._handle = handle

    @staticmethod
    def from_pyval(pyval: Any, device: int = 0, backend: Backend | None = None) -> Buffer:
        return (backend or get_local_backend()).buffer_from_pyval(pyval, device)

    @staticmethod
    def make_tuple(
        buffers: Iterable[Buffer], backend: Backend | None = None, device: int = 0
    ) -> Buffer:
        return (backend or get_local_backend()).make_tuple(buffers, device)

    def to_py(self) -> Any:
        return self._handle.download()

    def block_host_until_ready(self) -> None:
        self._handle.wait()

    def destructure(self) -> list[Buffer]:
        return [Buffer(part) for part in self._handle.destructure()]

    def shape(self) -> Shape:
        return Shape(self._handle.type)

    def device(self) -> int:
        return 0

    def delete(self) -> None:
        self._handle.delete()

    def is_deleted(self) -> bool:
        return self._handle.is_deleted


def _handles(buffers: Iterable[Buffer]) -> list[remote.Buffer]:
    handles = []
    for buffer in buffers:
        if not isinstance(buffer, Buffer):
            raise TypeError(
                f"expected a Buffer, not {type(buffer).__name__}; see Buffer.from_pyval"
            )
        handles.append(buffer._handle)
    return handles


class Executable:
    """A handle to a compiled computation on a backend."""

    def __init__(self, handle: remote.Executable, backend: Backend) -> None:
        self._handle = handle
        self._backend = backend

    def DeviceOrdinals(self) -> list[int]:
        return [0]

    def Execute(self, arguments: Iterable[Buffer] = ()) -> Buffer:
        return Buffer(self._handle.execute(*_handles(arguments)))

    def ExecutePerReplica(self, arguments: Sequence[Iterable[Buffer]] = ((),)) -> list[Buffer]:
        if len(arguments) != 1:
            raise ValueError(f"there is one replica, but arguments for {len(arguments)}")
        return [self.Execute(arguments[0])]

    def ExecuteWithPythonValues(self, arguments: Iterable[Any] = ()) -> Any:
        return execute_with_python_values(self, arguments)

    def Delete(self) -> None:
        self._handle.delete()


def execute_with_python_values(
    executable: Executable, arguments: Iterable[Any] = (), backend: Backend | None = None
) -> Any:
    """Uploads the arguments, by default to the executable's backend, and downloads the result."""
    upload = (backend or executable._backend).buffer_from_pyval
    return executable.Execute([upload(argument) for argument in arguments]).to_py()


class Computation:
    """What `ComputationBuilder.Build` gives."""

    def __init__(self, built: remote.Computation, backend: Backend | None = None) -> None:
        self._built = built
        self._backend = backend

    def GetProgramShape(self) -> ProgramShape:
        return ProgramShape(
            tuple(map(Shape, self._built.parameter_types)), self.GetReturnValueShape()
        )

    def GetReturnValueShape(self) -> Shape:
        return Shape(self._built.result_type)

    def GetHloText(self) -> str:
        """A listing for people to read. XLA's tools cannot parse it."""
        return str(self._built)

    def Compile(
        self,
        argument_shapes: Iterable[Shape] | None = None,
        compile_options: CompileOptions | None = None,
        backend: Backend | None = None,
    ) -> Executable:
        given, own = tuple(argument_shapes or ()), self.GetProgramShape().parameter_shapes
        if given and given != own:
            raise ValueError(f"'{self._built.name}' takes {list(own)}, not {list(given)}")
        return (backend or self._backend or get_local_backend()).compile(self, compile_options)

    def CompileWithExampleArguments(
        self,
        arguments: Iterable[Any] = (),
        compile_options: CompileOptions | None = None,
        backend: Backend | None = None,
    ) -> Executable:
        return self.Compile(map(Shape.from_pyval, arguments), compile_options, backend)
