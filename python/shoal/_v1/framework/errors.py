"""The failures of steps, servers and files: a class for each of gRPC's status codes."""

from __future__ import annotations

from typing import Any, ClassVar

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_CLASSES: dict[int, type[OpError]] = {}


class OpError(Exception):
    """A failure with a code and, if one is at fault, a node of the graph."""

    _code: ClassVar[int] = UNKNOWN

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls._code = code
            _CLASSES[code] = cls

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(message)
        self._node_def, self._op, self._message = node_def, op, message
        self._error_code = self._code if error_code is None else error_code
        self._node_name = ""

    @property
    def message(self) -> str:
        return self._message

    @property
    def error_code(self) -> int:
        return self._error_code

    @property
    def op(self) -> Any:
        """The Operation that failed, or None."""
        return self._op

    @property
    def node_def(self) -> Any:
        return self._op.node_def if self._node_def is None and self._op else self._node_def

    def __reduce__(self) -> tuple[Any, ...]:
        # An Operation cannot leave its process.
        return type(self), (self.node_def, None, self._message), {"_error_code": self._error_code}


class CancelledError(OpError, code=CANCELLED):
    """The step was cancelled, or its session or queue was closed."""


class UnknownError(OpError, code=UNKNOWN):
    """A failure that fits no other class."""


class InvalidArgumentError(OpError, code=INVALID_ARGUMENT):
    """A value, a shape, a device or a graph is wrong."""


class DeadlineExceededError(OpError, code=DEADLINE_EXCEEDED):
    """A timeout expired."""


class NotFoundError(OpError, code=NOT_FOUND):
    """A file, a node or a resource does not exist."""


class AlreadyExistsError(OpError, code=ALREADY_EXISTS):
    """What was to be created exists."""


class PermissionDeniedError(OpError, code=PERMISSION_DENIED):
    """The caller may not do this."""


class ResourceExhaustedError(OpError, code=RESOURCE_EXHAUSTED):
    """Memory or disk space ran out."""


class FailedPreconditionError(OpError, code=FAILED_PRECONDITION):
    """Something else must happen first, such as a variable's initialisation."""


class AbortedError(OpError, code=ABORTED):
    """The session is gone, because a task restarted or was reset."""


class OutOfRangeError(OpError, code=OUT_OF_RANGE):
    """The input has ended."""


class UnimplementedError(OpError, code=UNIMPLEMENTED):
    """Shoal cannot do this."""


class InternalError(OpError, code=INTERNAL):
    """An invariant was broken."""


class UnavailableError(OpError, code=UNAVAILABLE):
    """A task cannot be reached."""


class DataLossError(OpError, code=DATA_LOSS):
    """A file is damaged or cut off."""


class UnauthenticatedError(OpError, code=UNAUTHENTICATED):
    """The caller did not prove who it is."""


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _CLASSES[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    return cls._code


def from_status(code: int, message: str, node_name: str) -> OpError:
    """The exception for a failure in the engine. A session finds `op` by the node's name."""
    error = _CLASSES.get(code, UnknownError)(None, None, message)
    error._node_name = node_name
    return error
