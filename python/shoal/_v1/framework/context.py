"""The scopes and the collections of the default graph."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from shoal._v1.framework import defaults
from shoal._v1.framework.graph import get_default_graph, graph_of

__all__ = [
    "add_to_collection", "add_to_collections", "colocate_with", "container",
    "control_dependencies", "device", "get_collection", "get_collection_ref", "init_scope",
    "name_scope", "op_scope",
]  # fmt: skip


class name_scope:
    """Puts a prefix on the names of new nodes, and gives that prefix.

    `default_name` is used if `name` is None. The graph of `values` is the default inside.
    """

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        if name is None and default_name is None and values is not None:
            raise ValueError("name_scope needs a name or a default_name when it is given values")
        self.name = default_name if name is None else name
        self._values = values or ()

    def __enter__(self) -> str:
        graph = self._graph = graph_of(self._values)
        self._scope = graph._enter_name_scope(self.name or "")
        self._pushed = graph is not get_default_graph()
        if self._pushed:
            defaults.stacks.graphs.append(graph)
        return graph._name_prefix()

    def __exit__(self, *failure: object) -> None:
        self._scope.exit()
        if self._pushed:
            defaults.remove_last(defaults.stacks.graphs, self._graph)


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> name_scope:
    return name_scope(name, default_name, values)


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    return graph_of([op]).colocate_with(op, ignore_existing)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    return get_default_graph().control_dependencies(control_inputs)


def container(container_name: str) -> AbstractContextManager[str]:
    return get_default_graph().container(container_name)


def init_scope() -> AbstractContextManager[None]:
    """Lifts new nodes out of any branch, loop and control dependency."""
    return control_dependencies(None)


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
