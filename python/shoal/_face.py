"""What the modules of shoal.v1 share: late loading, and a clear error for a missing name."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_FACE = "shoal.v1"


def lacks(name: str) -> str:
    """The message for a TensorFlow name or module path that Shoal does not have."""
    return f"Shoal has no '{name}'. dir() of a module lists the names that it has."


def submodules(module_name: str) -> list[str]:
    """The public modules inside a loaded package."""
    folders = getattr(sys.modules[module_name], "__path__", [])
    entries = (entry for folder in folders for entry in os.listdir(folder))
    return sorted(e.removesuffix(".py") for e in entries if e[0] not in "_." and e[-1] != "~")


def resolver(module_name: str, late: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """Returns the `__getattr__` of a module of shoal.v1, and gives the module its `__dir__`.

    Submodules load on first use. So do the names in `late`, which maps a module to the names that
    it provides, separated by spaces; "public=private" renames one.
    """
    module = sys.modules[module_name]
    namespace = vars(module)
    sources = {}
    for source, names in (late or {}).items():
        for entry in names.split():
            public, _, private = entry.partition("=")
            sources[public] = (source, private or public)

    def public_names() -> list[str]:
        loaded = (name for name in namespace if not name.startswith("_"))
        return sorted({*loaded, *sources, *submodules(module_name)})

    def resolve(name: str) -> Any:
        if name == "__all__":
            return public_names()
        if name in sources:
            source, private = sources[name]
            value = getattr(importlib.import_module(source), private)
        elif name in submodules(module_name):
            value = importlib.import_module(f"{module_name}.{name}")
        else:
            raise AttributeError(lacks(f"tf{module_name.removeprefix(_FACE)}.{name}"))
        namespace[name] = value
        return value

    # With a path, `from module import missing` goes on to ask _MissingModules.
    namespace.setdefault("__path__", [])
    namespace["__dir__"] = public_names
    return resolve


class _MissingModules:
    """The last finder to be asked: it words the failure to import a name from shoal.v1."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name.startswith(_FACE + "."):
            raise ModuleNotFoundError(lacks("tf" + name.removeprefix(_FACE)))


sys.meta_path.append(_MissingModules())
