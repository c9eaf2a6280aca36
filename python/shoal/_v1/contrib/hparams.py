"""Named settings that keep their types."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

_ASSIGNMENT = re.compile(r"\s*([A-Za-z][\w.]*)\s*=\s*(?:\[([^\]]*)\]\s*|([^,\[]*))(?:,|$)")
_FLAGS = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}


def _as_type(name: str, kind: type, value: Any) -> Any:
    """An integer may stand for a float, but nothing else changes its kind."""
    if kind is type(None):
        return value
    kinds: dict[Any, Any] = {int: numbers.Integral, float: numbers.Real, str: (str, bytes)}
    if not isinstance(value, kinds.get(kind, kind)) or isinstance(value, bool) != (kind is bool):
        raise ValueError(f"the hyperparameter {name} is of type {kind.__name__}, unlike {value!r}")
    return kind(value) if kind in (int, float) else value


def _from_text(name: str, kind: type, text: str) -> Any:
    try:
        return _FLAGS[text.strip()] if kind is bool else kind(text)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{text!r} is no {kind.__name__}, as {name} must be") from None


class HParams:
    """Each keyword becomes an attribute. Its value fixes the type, and whether it is a list."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("Shoal's HParams takes keywords, not an HParamDef")
        self._model_structure = model_structure
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name {name} is taken, so no hyperparameter can have it")
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(f"the list {name} needs a member, to tell its type")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            wanted = "a list" if is_list else "a single value"
            raise ValueError(f"the hyperparameter {name} is {wanted}, unlike {value!r}")
        typed = [_as_type(name, kind, member) for member in (value if is_list else [value])]
        setattr(self, name, typed if is_list else typed[0])

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse(self, values: str) -> HParams:
        """Takes text such as "rate=0.1,units=[64,32],norm=true"."""
        parsed: dict[str, Any] = {}
        position = 0
        while values[position:].strip():
            if not (match := _ASSIGNMENT.match(values, position)):
                raise ValueError(f"expected name=value or name=[values] at {values[position:]!r}")
            (name, members, single), position = match.groups(), match.end()
            if name not in self or name in parsed:
                raise ValueError(f"the hyperparameter {name} is unknown, or is set twice")
            texts = [single] if members is None else members.replace(",", " ").split()
            typed = [_from_text(name, self._hparam_types[name][0], text) for text in texts]
            parsed[name] = typed[0] if members is None else typed
        return self.override_from_dict(parsed)

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        """It leaves out functions."""
        plain = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(plain, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
