"""Calls a program's functions, which ask for what they need by naming their parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

_T = TypeVar("_T")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _open_parameters(fn: Callable[..., object]) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(fn).parameters
    except ValueError:  # Some built-in functions have no signature.
        return {}
    bound = fn.keywords if isinstance(fn, functools.partial) else {}
    return {n: p for n, p in parameters.items() if p.kind in _BY_NAME and n not in bound}


def fn_args(fn: Callable[..., object]) -> tuple[str, ...]:
    """The names of the parameters that are not bound yet."""
    return tuple(_open_parameters(fn))


def call_with(fn: Callable[..., _T], /, **available: Any) -> _T:
    """Passes those of `available` that `fn` names."""
    return fn(**{name: available[name] for name in fn_args(fn) if name in available})


def check_parameters(
    role: str, fn: Any, offered: Collection[str], required: Collection[str] = ()
) -> None:
    """Raises ValueError unless `fn` takes all that is required, and needs only what is offered."""
    if not callable(fn):
        raise ValueError(f"{role} must be a function, not {fn!r}")
    parameters = _open_parameters(fn)
    label = f"{role} {getattr(fn, '__name__', fn)!r}"
    for name in required:
        if name not in parameters:
            raise ValueError(f"{label} must have a parameter named `{name}`")
    for name, parameter in parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            raise ValueError(
                f"{label} has the parameter `{name}`, but can be given only {', '.join(offered)}"
            )
