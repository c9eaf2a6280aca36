"""Which variable scopes have been opened, for making default names unique."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any


@dataclasses.dataclass
class _Scope:
    was_opened: bool = False
    inside: dict[str, _Scope] = dataclasses.field(default_factory=dict)
    # For a default name inside, a number below which every suffix is taken.
    suffixes: dict[str, int] = dataclasses.field(default_factory=dict)


class ScopeNames:
    """A tree of names. No call costs more for the number of other scopes."""

    def __init__(self) -> None:
        self._root = _Scope()
        # While a scope is entered again, each change: the table, the key and the value before.
        self._changes: list[tuple[dict[str, Any], str, Any]] | None = None

    def unused_suffix(self, name: str) -> str:
        """The first of "", "_1", "_2" and so on that makes `name` one that is not taken."""
        *path, last = name.split("/")
        parent = self._find(path)
        number = parent.suffixes.setdefault(last, 0)
        while True:
            suffix = f"_{number}" if number else ""
            if last + suffix not in parent.inside or not parent.inside[last + suffix].was_opened:
                self._change(parent.suffixes, last, number)
                return suffix
            number += 1

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[None]:
        """Takes `name`. Those inside it are free again afterwards, for a second pass to find."""
        scope = self._find(name.split("/"))
        self._change(vars(scope), "was_opened", True)
        try:
            yield
        finally:
            self._change(vars(scope), "inside", {})
            self._change(vars(scope), "suffixes", {})

    @contextlib.contextmanager
    def entered_again(self, name: str) -> Iterator[None]:
        """Takes `name`, and afterwards leaves all other names as they were."""
        self._change(vars(self._find(name.split("/"))), "was_opened", True)
        outer_changes, self._changes = self._changes, []
        changes = self._changes
        try:
            yield
        finally:
            for table, key, value in reversed(changes):
                table[key] = value
            self._changes = outer_changes

    def _find(self, path: list[str]) -> _Scope:
        scope = self._root
        for name in path:
            if name not in scope.inside:
                scope.inside[name] = _Scope()
            scope = scope.inside[name]
        return scope

    def _change(self, table: dict[str, Any], key: str, value: Any) -> None:
        if self._changes is not None:
            self._changes.append((table, key, table[key]))
        table[key] = value
