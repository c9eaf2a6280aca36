"""From what an input_fn returns to a model's features and labels."""

from __future__ import annotations

from typing import Any, NamedTuple

from shoal._v1.client.session import Session
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.run_hook import SessionRunHook


class Input(NamedTuple):
    features: Any
    labels: Any
    hooks: list[SessionRunHook]  # The session needs them to read it.


class _StartIterator(SessionRunHook):
    def __init__(self, initializer: Operation) -> None:
        self._initializer = initializer

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        session.run(self._initializer)


def parse_input_fn_result(result: Any) -> Input:
    """`result` is features, a pair of features and labels, or a dataset of either."""
    hooks: list[SessionRunHook] = []
    if hasattr(result, "make_initializable_iterator"):
        with get_default_graph().device("/cpu:0"):
            iterator = result.make_initializable_iterator()
            result = iterator.get_next()
        hooks.append(_StartIterator(iterator.initializer))
    if not isinstance(result, list | tuple):
        return Input(result, None, hooks)
    if len(result) != 2:
        raise ValueError(
            f"input_fn must give features or (features, labels), but gave {len(result)} things"
        )
    return Input(result[0], result[1], hooks)
