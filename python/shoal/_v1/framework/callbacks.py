"""The Python functions that this process's kernels may call, each under a secret token."""

import atexit
import functools
import os
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph

# It takes NumPy values. It gives None, one value, or a list or a tuple of values.
Callback: TypeAlias = Callable[..., Any]
Finder: TypeAlias = Callable[[str], Callback | None]

# How long an exiting program lets the calls that have begun go on.
_EXIT_TIMEOUT_MS = 1000
_CODES: list[tuple[type[BaseException], int]] = [
    (ValueError, errors.INVALID_ARGUMENT),
    (TypeError, errors.INVALID_ARGUMENT),
    (StopIteration, errors.OUT_OF_RANGE),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (NotImplementedError, errors.UNIMPLEMENTED),
]

_by_token: weakref.WeakValueDictionary[str, Callback] = weakref.WeakValueDictionary()
_finders: list[Finder] = [_by_token.get]


class _OwnedByGraph(list[Callback]):
    """Keeps a graph's functions for as long as it lives."""


def register(function: Callback, graph: Graph) -> str:
    """The token by which a node of `graph` may call `function`."""
    _start()
    token, own = f"pyfunc_{os.urandom(16).hex()}", functools.partial(function)
    graph._extension(_OwnedByGraph).append(own)
    _by_token[token] = own
    return token


def add_finder(finder: Finder) -> None:
    """Asks `finder` for the tokens that are not from `register`."""
    _start()
    if finder not in _finders:
        _finders.append(finder)


@functools.cache
def _start() -> None:
    _core.set_callback_handler(_call)
    atexit.register(_core.stop_callbacks, _EXIT_TIMEOUT_MS)


def as_array(value: Any) -> NDArray[Any]:
    """Numbers keep NumPy's types. Strings become objects, which keep their trailing zero bytes."""
    array = np.asarray(value)
    return np.array(value, object) if array.dtype.kind in "SU" else array


def _call(token: bytes, arguments: Sequence[Any]) -> tuple[int, bytes, list[Any]] | None:
    function = next(filter(None, (find(token.decode("latin-1")) for find in _finders)), None)
    if function is None:
        return None
    try:
        results = function(*arguments)
        if not isinstance(results, (list, tuple)):
            results = [] if results is None else [results]
        return errors.OK, b"", [as_array(result) for result in results]
    except BaseException as error:
        code = next((code for kind, code in _CODES if isinstance(error, kind)), errors.UNKNOWN)
        frames = traceback.format_tb(error.__traceback__)[1:]
        message = "".join([*traceback.format_exception_only(error), "Traceback:\n", *frames])
        return code, message.encode(errors="backslashreplace"), []
