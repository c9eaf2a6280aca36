"""Default arguments for layers, within a `with` block."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Defaults = Mapping[Callable[..., Any], Mapping[str, Any]]

_defaults: contextvars.ContextVar[Defaults] = contextvars.ContextVar("arg_scope")


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Lets arg_scope give `func` its keyword arguments."""

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **{**_defaults.get({}).get(scoped, {}), **kwargs})

    vars(scoped)["_has_arg_scope"] = True
    return scoped


def has_arg_scope(func: Callable[..., Any]) -> bool:
    return hasattr(func, "_has_arg_scope")


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Defaults]:
    """Adds defaults for the listed functions. It gives all that hold, which it also takes back."""
    if isinstance(list_ops_or_scope, Mapping):
        if kwargs:
            raise ValueError("a scope that is entered again takes no further arguments")
        defaults = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, (list, tuple)):
        defaults = dict(_defaults.get({}))
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function!r} is not decorated with add_arg_scope")
            defaults[function] = {**defaults.get(function, {}), **kwargs}
    else:
        raise TypeError(f"expected a list of functions or a scope, not {list_ops_or_scope!r}")
    token = _defaults.set(defaults)
    try:
        yield defaults
    finally:
        _defaults.reset(token)
