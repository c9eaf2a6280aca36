"""Tells what a job has written on a host from what was copied there."""

import os
import tarfile
from pathlib import Path
from typing import IO

from shoal.launch._agent.files import read_json, write_json

# Both lie in the working folder. Savers list their folders in the second, each ended by a NUL.
_COPIES = ".shoal-copies"
SAVED_FOLDERS = ".shoal-saved-folders"


def _stamp(path: Path) -> list[int]:
    info = path.lstat()
    return [info.st_size, info.st_mtime_ns]


def note_copies(folder: Path, copies: list[Path]) -> None:
    known = read_json(folder / _COPIES) or {}
    write_json(folder / _COPIES, known | {str(path): _stamp(path) for path in copies})


def _files_in(folder: Path) -> list[Path]:
    found = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]


def find_results(folder: Path) -> dict[str, Path]:
    """The files that are no copies, and those that Savers wrote elsewhere, by their new names."""
    folder = folder.resolve()
    if not folder.is_dir():
        return {}
    copies = read_json(folder / _COPIES) or {}
    results = {
        str(path.relative_to(folder)): path
        for path in _files_in(folder)
        if path.name not in (_COPIES, SAVED_FOLDERS) and copies.get(str(path)) != _stamp(path)
    }
    listed = (folder / SAVED_FOLDERS).read_bytes() if (folder / SAVED_FOLDERS).exists() else b""
    for saved in {Path(os.fsdecode(name)) for name in listed.split(b"\0") if name}:
        if not saved.is_relative_to(folder) and (saved / "checkpoint").exists():
            results |= {f"elsewhere{path}": path for path in _files_in(saved)}
    return results


def pack_results(results: dict[str, Path], stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive:
        for folder in sorted({str(each) for name in results for each in Path(name).parents}):
            entry = tarfile.TarInfo(folder)
            entry.type = tarfile.DIRTYPE
            archive.addfile(entry)
        for name, path in results.items():
            archive.add(path, name)
