"""How the rest of this package takes paths."""

import os
from typing import Any

from shoal import _core

Path = str | bytes | os.PathLike[str]


def as_paths(paths: Any) -> Any:
    """A path, or a list of them, as an op takes it. Anything else stays as it is."""
    if isinstance(paths, (list, tuple)):
        return [as_paths(path) for path in paths]
    return os.fsencode(paths) if isinstance(paths, (str, os.PathLike)) else paths


def resolve_path(path: Path) -> str:
    """`path` as the system knows it. Raises UnimplementedError for a URL such as gs://."""
    return os.fsdecode(_core.resolve_path(os.fsencode(path)))
