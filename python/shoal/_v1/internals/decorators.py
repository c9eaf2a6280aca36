"""Decorators that code copied out of TensorFlow still wears."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from shoal._v1.ops.arguments import either
from shoal._v1.platform import logging

_F = TypeVar("_F", bound=Callable[..., Any])


def _unchanged(target: _F) -> _F:
    return target


class tf_export:
    """Leaves its target as it is. In TensorFlow too, the names matter only to its own build."""

    def __init__(self, *names: str, **options: object) -> None:
        self.names = names

    def __call__(self, target: _F) -> _F:
        return target

    def export_constant(self, module_name: str, name: str) -> None:
        """The same for a constant."""


estimator_export = keras_export = deprecated_endpoints = tf_export
# Shoal has no types, such as ragged tensors, to dispatch on.
add_dispatch_support = _unchanged


def _warning(
    date: str | None,
    instructions: str,
    warn_once: bool,
    what_is_used: Callable[[Callable[[], dict[str, Any]]], list[str]],
) -> Callable[[_F], _F]:
    """`what_is_used` gets a way to find a call's arguments, and says which parts are deprecated."""

    def decorate(target: _F) -> _F:
        function: Any = vars(target).get("__init__") if isinstance(target, type) else target
        function = function or target.__init__
        warned: set[str] = set()

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            def arguments() -> dict[str, Any]:
                return {**inspect.signature(function).bind(*args, **kwargs).arguments, **kwargs}

            for part in what_is_used(arguments):
                if not (warn_once and part in warned):
                    warned.add(part)
                    when = f"after {date}" if date else "in a future version"
                    text = "%s%s is deprecated, and will be removed %s: %s"
                    logging.warning(text, target.__name__, part, when, instructions)
            return function(*args, **kwargs)

        if not isinstance(target, type):
            return cast(_F, wrapper)
        target.__init__ = wrapper  # type: ignore[misc]
        return target

    return decorate


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Callable[[_F], _F]:
    """Logs a warning when the function or the class is called."""
    return _warning(date, instructions, warn_once, lambda _: [""])


def deprecated_args(
    date: str | None, instructions: str, *names: str | tuple[str, object], warn_once: bool = True
) -> Callable[[_F], _F]:
    """Logs a warning when one of these is given. A pair is a name and a value that is fine."""

    def used(arguments: Callable[[], dict[str, Any]]) -> list[str]:
        given = arguments()
        entries = ((entry,) if isinstance(entry, str) else entry for entry in names)
        return [
            f"({name}=)"
            for name, *fine in entries
            if name in given and not any(given[name] is value for value in fine)
        ]

    return _warning(date, instructions, warn_once, used)


def deprecated_arg_values(
    date: str | None, instructions: str, warn_once: bool = True, **values: object
) -> Callable[[_F], _F]:
    """Logs a warning when one of these arguments is given that value."""

    def used(arguments: Callable[[], dict[str, Any]]) -> list[str]:
        given = arguments()
        return [f"({k}={v!r})" for k, v in values.items() if k in given and given[k] == v]

    return _warning(date, instructions, warn_once, used)


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    """The one of the two that was given."""
    return either(**{old_name: old_value, new_name: new_value})
