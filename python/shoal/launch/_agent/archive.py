"""Sends a file or a folder down a stream."""

import fnmatch
import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from shoal.launch._agent.files import replacing


def pack(source: Path, stream: IO[bytes], exclude: Sequence[str] = ()) -> None:
    """Symbolic links inside a folder stay links.

    A pattern leaves out what it matches by name, or by path within `source`. The pattern
    `*/NAME/..` leaves out every folder that holds NAME.
    """
    source = source.resolve(strict=True)
    markers = [pattern.split("/")[1] for pattern in exclude if pattern.endswith("/..")]

    def is_excluded(path: Path) -> bool:
        names = (path.name, str(path.relative_to(source)))
        return any(os.path.exists(path / marker) for marker in markers) or any(
            fnmatch.fnmatchcase(name, pattern) for name in names for pattern in exclude
        )

    def add(path: Path) -> None:
        if not (path.is_symlink() or path.is_file() or path.is_dir()):
            return
        archive.inodes.clear()  # type: ignore[attr-defined]  # Or a second name becomes a link.
        archive.add(path, str(path.relative_to(source)), recursive=False)
        if path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                if not is_excluded(child):
                    add(child)

    with tarfile.open(fileobj=stream, mode="w|") as archive:
        add(source)


def unpack(stream: IO[bytes], destination: Path) -> list[Path]:
    """Makes `destination` what was packed, and gives the files. A folder keeps its other files."""
    root, files = destination.resolve(), []
    root.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            path = root / member.name
            if path != root and (
                path.name == ".." or not path.parent.resolve().is_relative_to(root)
            ):
                raise OSError(f"{member.name!r} would land outside {root}")
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym() and path != root:
                path.unlink(missing_ok=True)
                path.symlink_to(member.linkname)
            elif member.isfile() and (content := archive.extractfile(member)):
                with replacing(path, member.mode & 0o777) as file:
                    shutil.copyfileobj(content, file)
                files.append(path)
    return files
