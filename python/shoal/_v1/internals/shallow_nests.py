"""Nests that are taken apart only as deep as another, shallower one goes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shoal._v1.framework import nest


def _keyed(container: Any) -> list[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return [(key, container[key]) for key in sorted(container)]
    return list(zip(getattr(container, "_fields", range(len(container))), container, strict=True))


def _outline(container: Any) -> Any:
    """The container, with None for each member."""
    return nest.container_like(container, [None] * len(container))


def _members_up_to(shallow: Any, deep: Any, check_types: bool) -> Iterator[Any]:
    if not nest.is_sequence(shallow):
        yield deep
        return
    if not nest.is_sequence(deep):
        raise TypeError(f"{deep!r} must be a container, like {shallow!r}")
    nest.assert_same_structure(_outline(shallow), _outline(deep), check_types)
    for (_, outer), (_, member) in zip(_keyed(shallow), _keyed(deep), strict=True):
        yield from _members_up_to(outer, member, check_types)


def flatten_up_to(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> list[Any]:
    """The parts of `input_tree` that lie where `shallow_tree` has its leaves."""
    return list(_members_up_to(shallow_tree, input_tree, check_types))


def assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    flatten_up_to(shallow_tree, input_tree, check_types)


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, check_types: bool = True
) -> Any:
    parts = (flatten_up_to(shallow_tree, tree, check_types) for tree in inputs)
    results = [func(*members) for members in zip(*parts, strict=True)]
    return nest.pack_sequence_as(shallow_tree, results)


def flatten_with_tuple_paths(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each leaf, after the keys, fields and positions that lead to it."""
    if not nest.is_sequence(structure):
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key, member in _keyed(structure)
        for path, leaf in flatten_with_tuple_paths(member)
    ]


def flatten_with_joined_string_paths(structure: Any, separator: str = "/") -> list[tuple[str, Any]]:
    return [(separator.join(map(str, p)), leaf) for p, leaf in flatten_with_tuple_paths(structure)]
