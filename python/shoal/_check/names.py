"""What TensorFlow's names are under `shoal run`. It imports Shoal's modules, and no others."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
import typing
from collections.abc import Iterable, Iterator
from types import ModuleType

ROOTS = ("tensorflow", "tensorflow_estimator", "shoal")


@dataclasses.dataclass(frozen=True)
class Known:
    """Something of Shoal's, and the program's name for it."""

    name: str
    target: object = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Instance:
    """An object of one of Shoal's classes, or of a subclass."""

    cls: type


@dataclasses.dataclass(frozen=True)
class Missing:
    name: str


def _short(name: str) -> str:
    top, dot, rest = name.partition(".")
    return "tf" + dot + rest if top == "tensorflow" else name


def find_module(name: str) -> Known | Missing:
    """`name` is under one of ROOTS."""
    is_face = not name.startswith("shoal.") or (name + ".").startswith("shoal.v1.")
    # The two have the same paths, and an installed tensorflow_estimator must not answer.
    path = name.replace("tensorflow_estimator", "tensorflow", 1)
    try:
        return Known(_short(name), importlib.import_module(path) if is_face else None)
    except ImportError:
        return Missing(_short(name))


def find_member(owner: Known, name: str) -> Known | Missing | None:
    """None if only a run could tell, as for the flags in FLAGS."""
    if not isinstance(owner.target, ModuleType | type):
        return None
    try:
        return Known(f"{owner.name}.{name}", getattr(owner.target, name))
    except AttributeError:
        return (
            find_module("shoal." + name)
            if owner.name == "shoal"
            else Missing(f"{owner.name}.{name}")
        )


def _family(cls: type) -> Iterator[type]:
    yield from cls.__mro__
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        yield from _family(subclass)


@functools.cache
def _possible_attributes(cls: type) -> frozenset[str]:
    """What the class or a subclass has, or any of their methods may set."""
    names: set[str] = set()
    for relative in set(_family(cls)):
        names.update(vars(relative), getattr(relative, "__annotations__", ()))
        for member in vars(relative).values():
            names.update(member.__code__.co_names if inspect.isfunction(member) else ())
    return frozenset(names)


def find_method(owner: Instance, name: str) -> Known | Missing | None:
    label = f"{owner.cls.__name__}.{name}"
    if inspect.isfunction(method := getattr(owner.cls, name, None)):
        return Known(label, functools.partial(method))
    possible = _possible_attributes(owner.cls)
    is_open = "__getattr__" in possible or "setattr" in possible or "vars" in possible
    return None if name in possible or is_open else Missing(label)


def refusal(known: Known) -> str | None:
    """The reason, if Shoal has the name only in order to refuse it."""
    reason = inspect.getattr_static(getattr(known.target, "func", known.target), "_refusal", None)
    return reason if isinstance(reason, str) else None


def _keywords(function: object) -> Iterable[str] | None:
    """None if it takes any, or does not say."""
    if fields := getattr(getattr(function, "DESCRIPTOR", None), "fields_by_name", None):
        return list(fields)
    try:
        parameters = inspect.signature(function).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters]


def unknown_keywords(function: Known, given: Iterable[str]) -> list[str]:
    taken = _keywords(function.target)
    return [] if taken is None else [keyword for keyword in given if keyword not in taken]


def result_of(function: Known) -> Instance | None:
    """What a call gives, if that is sure to be an object of one of Shoal's classes."""
    made: object = getattr(function.target, "func", function.target)
    if inspect.isfunction(made):
        try:
            made = typing.get_type_hints(made).get("return")
        except (NameError, TypeError):
            return None
    is_ours = isinstance(made, type) and made.__module__.startswith("shoal._v1.")
    return Instance(typing.cast(type, made)) if is_ours else None


def entered(value: object) -> Instance | None:
    """What `with value as name` binds, if that is the object itself."""
    enter = getattr(value.cls, "__enter__", None) if isinstance(value, Instance) else None
    gives_itself = getattr(enter, "__annotations__", {}).get("return") in ("Self", typing.Self)
    return value if isinstance(value, Instance) and gives_itself else None
