"""How the rest of this package takes paths."""

import os

from shoal import _core

Path = str | bytes | os.PathLike[str]


def local_path(path: Path) -> str:
    """`path` as the system knows it. Raises UnimplementedError for a URL such as gs://."""
    return os.fsdecode(_core.local_path(os.fsencode(path)))
