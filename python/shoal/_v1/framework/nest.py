"""Nested lists, tuples and mappings. A mapping's members count in the order of its sorted keys."""

import collections
from collections.abc import Callable, Iterator, Mapping
from typing import Any

__all__ = [
    "assert_same_structure", "flatten", "is_nested", "is_sequence", "map_structure",
    "pack_sequence_as",
]  # fmt: skip


def is_sequence(seq: Any) -> bool:
    return isinstance(seq, (list, tuple, Mapping))


is_nested = is_sequence


def container_like(model: Any, members: list[Any]) -> Any:
    """A container of the class of `model`; a mapping gets its keys in the order of iteration."""
    if isinstance(model, collections.defaultdict):
        return type(model)(model.default_factory, zip(model, members, strict=True))
    make: Any = type(model)
    if isinstance(model, Mapping):
        return make(dict(zip(model, members, strict=True)))
    return make(*members) if hasattr(model, "_fields") else make(members)


def members_of(container: Any) -> Any:
    return (
        [container[k] for k in sorted(container)] if isinstance(container, Mapping) else container
    )


def flatten(structure: Any) -> list[Any]:
    """The leaves, depth first."""
    if not is_sequence(structure):
        return [structure]
    return [leaf for member in members_of(structure) for leaf in flatten(member)]


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(structure):
        return next(leaves)
    members = [_pack(member, leaves) for member in members_of(structure)]
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), members, strict=True))
        members = [by_key[key] for key in structure]
    return container_like(structure, members)


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    """The inverse of flatten."""
    wanted = len(flatten(structure))
    if wanted != len(flat_sequence):
        raise ValueError(f"{structure!r} has {wanted} leaves, but {len(flat_sequence)} were given")
    return _pack(structure, iter(flat_sequence))


def _kind(container: Any) -> object:
    if isinstance(container, Mapping):
        return Mapping
    return getattr(container, "_fields", type(container))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raises ValueError if the nesting differs, and TypeError if the containers' classes do."""
    if not is_sequence(nest1) and not is_sequence(nest2):
        return
    both_nest = is_sequence(nest1) and is_sequence(nest2)
    if both_nest and check_types and _kind(nest1) != _kind(nest2):
        raise TypeError(f"{nest1!r} and {nest2!r} are containers of different classes")
    both_map = isinstance(nest1, Mapping) and isinstance(nest2, Mapping)
    if not both_nest or len(nest1) != len(nest2) or (both_map and set(nest1) != set(nest2)):
        raise ValueError(f"{nest1!r} and {nest2!r} do not have the same nested structure")
    for first, second in zip(members_of(nest1), members_of(nest2), strict=True):
        assert_same_structure(first, second, check_types)


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    """Calls `func` on the leaves that correspond, and gives the results in the same structure."""
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    results = [func(*leaves) for leaves in zip(*map(flatten, structure), strict=True)]
    return _pack(structure[0], iter(results))
