"""Each thread's default graph and default session."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

_T = TypeVar("_T")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


stacks = _Stacks()


def remove_last(stack: list[_T], entry: _T) -> None:
    """Not always the top: an InteractiveSession may be closed in any order."""
    for position in reversed(range(len(stack))):
        if stack[position] is entry:
            del stack[position]
            return


@contextlib.contextmanager
def pushed(stack: list[Any], entry: _T) -> Iterator[_T]:
    stack.append(entry)
    try:
        yield entry
    finally:
        remove_last(stack, entry)


def get_default_session() -> Any:
    """The innermost session that was made the default on this thread, or None."""
    return stacks.sessions[-1] if stacks.sessions else None


def session_for(element: Any, session: Any) -> Any:
    """The session in which `eval` or `run` is to compute `element`."""
    session = get_default_session() if session is None else session
    if session is None:
        raise ValueError(
            f"No default session is registered to run '{element.name}' in: "
            "pass `session=`, or use `with session.as_default():`"
        )
    if session.graph is not element.graph:
        raise ValueError(f"'{element.name}' belongs to another graph than the session's")
    return session
