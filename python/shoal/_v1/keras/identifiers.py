"""Activations, initializers and the like, given as an object, a name or a configuration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Catalog(NamedTuple):
    """The things of one kind that have names."""

    kind: str
    members: Mapping[str, Callable[..., Any]]

    def get(self, identifier: Any) -> Any:
        """None for None, and otherwise something to call. A class is instantiated."""
        if isinstance(identifier, (str, Mapping)):
            return self.deserialize(identifier)
        if identifier is not None and not callable(identifier):
            raise ValueError(f"{identifier!r} is no {self.kind}, nor the name of one")
        return identifier() if isinstance(identifier, type) else identifier

    def deserialize(self, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        if config is None:
            return None
        name = config if isinstance(config, str) else config["class_name"]
        found = {**self.members, **(custom_objects or {})}.get(name)
        if found is None:
            raise ValueError(f"Unknown {self.kind} {name!r}. Shoal has {', '.join(self.members)}.")
        if not isinstance(found, type):
            return found
        return found() if isinstance(config, str) else found(**config["config"])


def serialize(member: Any) -> Any:
    """A function's name, or an object's class and configuration."""
    if hasattr(member, "get_config"):
        return {"class_name": type(member).__name__, "config": member.get_config()}
    return None if member is None else member.__name__


class Configured:
    """An object whose attributes are the arguments of its constructor."""

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        return cls(**config)
