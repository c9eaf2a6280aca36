"""What Keras keeps for a process or a graph: default types, names, the mode and a session."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.flow.branches import cond
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, is_tensor
from shoal._v1.framework.defaults import get_default_session
from shoal._v1.framework.graph import Graph, get_default_graph, reset_default_graph
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise, sources
from shoal._v1.variables.listing import global_variables

__all__ = [
    "clear_session", "epsilon", "floatx", "get_session", "get_uid", "learning_phase",
    "learning_phase_scope", "reset_uids", "set_epsilon", "set_floatx", "set_learning_phase",
    "set_session",
]  # fmt: skip

_floatx = "float32"
_epsilon = 1e-7


class _GraphState:
    def __init__(self) -> None:
        self.uids: collections.Counter[str] = collections.Counter()
        self.phase: int | Tensor | None = None
        self.session: Session | None = None
        # How many of the global variables each session has been seen to hold.
        self.initialized: collections.Counter[Session] = collections.Counter()


def _state(graph: Graph | None = None) -> _GraphState:
    state: _GraphState = (graph or get_default_graph())._extension(_GraphState)
    return state


def floatx() -> str:
    return _floatx


def set_floatx(value: str) -> None:
    global _floatx
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"floatx must be float16, float32 or float64, not {value!r}")
    _floatx = value


def epsilon() -> float:
    return _epsilon


def set_epsilon(value: float) -> None:
    global _epsilon
    _epsilon = value


def get_uid(prefix: str = "") -> int:
    """1, 2 and so on, for each prefix in the default graph."""
    _state().uids[prefix] += 1
    return _state().uids[prefix]


def reset_uids() -> None:
    _state().uids.clear()


def snake_case(name: str) -> str:
    """What a layer of that class is called. The variables in a checkpoint depend on it."""
    snake = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return "private" + snake if snake.startswith("_") else snake


def unused_name(name: str) -> str:
    """`name`, and then `name` with "_1", "_2" and so on."""
    number = get_uid(name) - 1
    return f"{name}_{number}" if number else name


def learning_phase() -> int | Tensor:
    """The mode of layers that are not told one. Unless it was set, it may be fed, and is False."""
    state, graph = _state(), get_default_graph()
    if state.phase is None:
        with graph.control_dependencies(None), graph.name_scope(None):
            state.phase = sources.placeholder_with_default(False, [], "keras_learning_phase")
    return state.phase


def set_learning_phase(value: int) -> None:
    if value not in (0, 1):
        raise ValueError(f"the learning phase must be 0 or 1, not {value!r}")
    _state().phase = value


@contextlib.contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    state = _state()
    outer = state.phase
    set_learning_phase(value)
    try:
        yield
    finally:
        state.phase = outer


def by_mode(
    training: TensorLike, train: Callable[[], TensorLike], infer: Callable[[], TensorLike]
) -> TensorLike:
    """Builds only the branch that is needed, unless `training` is a tensor."""
    if is_tensor(training):
        return cond(elementwise.cast(training, dtypes.bool), train, infer)
    return train() if training else infer()


def set_session(session: Session) -> None:
    _state(session.graph).session = session


def get_session() -> Session:
    """The default session, or else Keras's own. It initializes the variables that have no value."""
    state = _state()
    session: Any = get_default_session() or state.session
    if session is None:
        session = state.session = Session()
    new = global_variables()[state.initialized[session] :]
    if new and not session.graph.finalized:
        flags = session.run([variable.is_initialized() for variable in new])
        session.run([v.initializer for v, flag in zip(new, flags, strict=True) if not flag])
    state.initialized[session] += len(new)
    return session  # type: ignore[no-any-return]


def clear_session() -> None:
    """Starts a new default graph, and with it new names."""
    if session := _state().session:
        session.close()
    reset_default_graph()
