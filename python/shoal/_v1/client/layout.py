"""Works out, once for each kind of step, what its fetches and feed keys stand for.

A composite, such as a SparseTensor, has `_parts()`, the tensors that it is made of,
`_assemble(values)`, which joins their fetched values, and `_split(value)`, the reverse.
"""

from collections.abc import Callable, Iterable
from typing import Any

from shoal import _core
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.tensor import Operation, Tensor

_Splitter = Callable[[Any], list[Any]]


def _element(graph: Graph, obj: Any, role: str, allow_operation: bool) -> Any:
    try:
        return graph.as_graph_element(obj, allow_operation=allow_operation)
    except (KeyError, TypeError, ValueError) as error:
        # Stock's classes: anything wrong with a feed key is a TypeError.
        wrong_kind = isinstance(error, TypeError) or not allow_operation
        error_class = TypeError if wrong_kind else ValueError
        raise error_class(f"Cannot interpret {role} {obj!r}: {error.args[0]}") from None


def _feed_key(graph: Graph, key: Any) -> tuple[list[Tensor], _Splitter | None]:
    """The tensors that a key feeds and, unless it is just one, what splits its value."""
    if hasattr(key, "_parts"):
        return [_feed_key(graph, part)[0][0] for part in key._parts()], key._split
    if not isinstance(key, tuple):
        tensor = _element(graph, key, "feed_dict key", allow_operation=False)
        if not graph.is_feedable(tensor):
            raise ValueError(f"{tensor!r} may not be fed: the graph was built on its value")
        return [tensor], None
    members = [_feed_key(graph, member) for member in key]

    def split(value: Any) -> list[Any]:
        if not isinstance(value, (list, tuple)) or len(value) != len(members):
            raise ValueError(f"the feed_dict key {key!r} needs a list of {len(members)} values")
        pairs = zip(members, value, strict=True)
        return [part for (_, inner), item in pairs for part in (inner(item) if inner else [item])]

    return [tensor for tensors, _ in members for tensor in tensors], split


def _fetch(graph: Graph, obj: Any) -> Any:
    element = _element(graph, obj, "fetch", allow_operation=True)
    if not graph.is_fetchable(element):
        raise ValueError(f"{element!r} is in a branch, a loop or a function: it is not fetchable")
    return element


def lay_out(
    graph: Graph, fetches: Any, feed_keys: Iterable[Any], echo_feeds: bool = True
) -> _core.StepLayout:
    """With `echo_feeds`, a tensor that is both fed and fetched is not asked of the engine."""
    keys = [_feed_key(graph, key) for key in feed_keys]
    feeds = [tensor for tensors, _ in keys for tensor in tensors]
    positions = {tensor: position for position, tensor in enumerate(feeds)}
    if len(positions) < len(feeds):
        twice = next(tensor for i, tensor in enumerate(feeds) if positions[tensor] != i)
        raise ValueError(f"'{twice.name}' is fed twice")

    leaves = [
        ([_fetch(graph, part) for part in leaf._parts()], leaf._assemble)
        if hasattr(leaf, "_parts")
        else ([_fetch(graph, leaf)], None)
        for leaf in _core.fetch_leaves(fetches)
    ]
    wanted = dict.fromkeys(element for elements, _ in leaves for element in elements)
    targets = [element for element in wanted if isinstance(element, Operation)]
    tensors = [element for element in wanted if isinstance(element, Tensor)]
    echoed = [tensor for tensor in tensors if echo_feeds and tensor in positions]
    fetched = [tensor for tensor in tensors if not (echo_feeds and tensor in positions)]
    numbers = {tensor: number for number, tensor in enumerate(fetched + echoed)}
    return _core.StepLayout(
        fetched,
        targets,
        feeds,
        [split for _, split in keys],
        [positions[tensor] for tensor in echoed],
        [([numbers[e] for e in elements if e in numbers], join) for elements, join in leaves],
    )
