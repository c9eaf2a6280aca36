"""A program's functions, as the builder calls them while it traces one."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from shoal import _core
from shoal._v1.data import structure
from shoal._v1.data.structure import Nested
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import convert, operand
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.tensor import Operation, Tensor

Components = Sequence[_core.Component]


def count(value: Any, default: Any = None) -> Any:
    """An int64 operand; `default` for None."""
    value = default if value is None else value
    return None if value is None else operand(value, dtypes.int64)


def parallelism(num_parallel_calls: Any, deterministic: bool | None) -> _core.ParallelOptions:
    order = None if deterministic is None else bool(deterministic)
    return _core.ParallelOptions(count(num_parallel_calls), order)


def _is_in_function(member: Any) -> bool:
    op = member.op if isinstance(member, Tensor) else member
    return isinstance(op, Operation) and op._is_in_function()


@contextlib.contextmanager
def tracing(graph: Graph) -> Iterator[None]:
    """Makes `graph` the default. Collections do not keep the function's own nodes."""
    sizes = {name: len(collection.members) for name, collection in graph._collections.items()}
    try:
        with graph.as_default():
            yield
    finally:
        for name, collection in list(graph._collections.items()):
            start = sizes.get(name, 0)
            added = collection.members[start:]
            if any(map(_is_in_function, added)):
                graph.get_collection_ref(name)[start:] = [
                    member for member in added if not _is_in_function(member)
                ]


def _as_element(result: Any) -> Nested:
    return tuple(result) if isinstance(result, list) else result


class ElementFunction:
    """A function of the elements of `layout`. Its methods are its forms for the builder.

    Once one has been called, `gives` is the layout of the elements that come out.
    """

    def __init__(self, function: Callable[..., Any], graph: Graph, layout: Nested) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {function!r}")
        self._function, self._graph, self._layout = function, graph, layout
        self.gives = layout

    def _call(self, components: Components) -> Any:
        element = structure.from_components(self._layout, components)
        # A named tuple stays one argument.
        return self._function(*element) if type(element) is tuple else self._function(element)

    def mapping(self, components: Components) -> list[_core.Component]:
        with tracing(self._graph):
            results, self.gives = structure.to_components(_as_element(self._call(components)))
        return results

    def predicate(self, components: Components) -> Tensor:
        with tracing(self._graph):
            verdict = self._call(components)
            if structure.is_nested(_as_element(verdict)):
                raise ValueError(f"a predicate must give a scalar bool, not {verdict!r}")
            return convert(verdict)

    def expansion(self, components: Components) -> _core.Dataset:
        with tracing(self._graph):
            dataset = self._call(components)
        inner = getattr(dataset, "_flat", None)
        if not isinstance(inner, _core.Dataset):
            raise TypeError(f"the function must return a Dataset, not {dataset!r}")
        self.gives = dataset.element_spec
        return inner


class FoldFunction(ElementFunction):
    """A function of a state and an element."""

    def __init__(
        self, function: Callable[..., Any], graph: Graph, layout: Nested, initial_state: Nested
    ) -> None:
        super().__init__(function, graph, layout)
        with graph.as_default():
            self.initial, self.state = structure.to_components(initial_state)

    def _fold(self, state: Components, element: Components) -> Any:
        return self._function(
            structure.from_components(self.state, state),
            structure.from_components(self._layout, element),
        )

    def _next_state(self, state: Nested) -> list[_core.Component]:
        components, layout = structure.to_components(state)
        if not structure.have_same_layout(layout, self.state):
            raise TypeError(f"the state starts as {self.state}, but the function gives {layout}")
        return components

    def reducer(self, state: Components, element: Components) -> list[_core.Component]:
        with tracing(self._graph):
            return self._next_state(_as_element(self._fold(state, element)))

    def scanner(self, state: Components, element: Components) -> tuple[Components, Components]:
        with tracing(self._graph):
            pair = self._fold(state, element)
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise TypeError(f"a scan's function gives a state and an element, not {pair!r}")
            results, self.gives = structure.to_components(pair[1])
            return self._next_state(pair[0]), results
