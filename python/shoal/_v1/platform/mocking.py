"""Replaces attributes for the length of a test."""

import contextlib
from unittest import mock


class StubOutForTesting:
    """Whatever it has set is put back by `CleanUp`, or at the end of a `with` block."""

    def __init__(self) -> None:
        self._plain, self._smart = contextlib.ExitStack(), contextlib.ExitStack()

    def Set(self, parent: object, child_name: str, new_child: object) -> None:
        self._plain.enter_context(mock.patch.object(parent, child_name, new_child))

    def SmartSet(self, obj: object, attr_name: str, new_attr: object) -> None:
        """Like Set, but an attribute that an object has from its class is set in the class."""
        is_own = isinstance(obj, type) or attr_name in getattr(obj, "__dict__", ())
        owner = obj if is_own else type(obj)
        self._smart.enter_context(mock.patch.object(owner, attr_name, new_attr))

    def UnsetAll(self) -> None:
        self._plain.close()

    def SmartUnsetAll(self) -> None:
        self._smart.close()

    def CleanUp(self) -> None:
        self.SmartUnsetAll()
        self.UnsetAll()

    def __enter__(self) -> "StubOutForTesting":
        return self

    def __exit__(self, *failure: object) -> None:
        self.CleanUp()
