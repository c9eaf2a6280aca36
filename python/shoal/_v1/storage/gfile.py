"""tf.io.gfile and tf.gfile, on local files."""

import dataclasses
import io
import os
from collections.abc import Callable, Iterator
from typing import Any, Self

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.storage.paths import Path, resolve_path

_Listing = tuple[str, list[str], list[str]]
_COPY_BYTES = 1 << 20
_READ_AHEAD_BYTES = 1 << 16


class _RawFile(io.RawIOBase):
    """The engine's file, as Python's own buffers and line readers take one."""

    def __init__(self, file: _core.SeekableFile) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._file.read_into(buffer)

    def write(self, data: Any) -> int:
        self._file.write(data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def send(self) -> None:
        self._file.flush()

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.close()


class GFile:
    """A file that is opened on first use. Text is UTF-8.

    What is written goes to the file at once. So a full disk fails that call, and nothing is left
    for an exit to lose or for a forked child to write again.
    """

    def __init__(self, name: Path, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(
                None, None, f"mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}"
            )
        self.name = name
        self.mode = mode
        self._file: _RawFile | io.BufferedReader | None = None
        self._was_opened = False

    def _opened(self) -> _RawFile | io.BufferedReader:
        if self._file is None:
            mode = self.mode.replace("b", "")
            if self._was_opened:
                mode = mode.replace("w", "a")  # Use after close() must not wipe what was written.
            raw = _RawFile(_core.open_file(os.fsencode(self.name), mode))
            self._file = io.BufferedReader(raw, _READ_AHEAD_BYTES) if mode == "r" else raw
            self._was_opened = True
        return self._file

    def _require(self, purpose: str, modes: str) -> None:
        if not any(letter in self.mode for letter in modes):
            raise errors.PermissionDeniedError(
                None, None, f"{os.fsdecode(self.name)} is not open for {purpose}"
            )

    def _reader(self) -> _RawFile | io.BufferedReader:
        self._require("reading", "r+")
        return self._opened()

    def _in_mode(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        """Up to `n` bytes, or all that is left: as bytes in a binary mode, otherwise as text."""
        return self._in_mode(self._reader().read(n) or b"")

    def readline(self) -> Any:
        """A CRLF at its end becomes LF, in every mode."""
        return self._in_mode(self._reader().readline().replace(b"\r\n", b"\n"))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        self._require("writing", "wa+")
        given = file_content.encode() if isinstance(file_content, str) else file_content
        self._opened().write(memoryview(given).cast("B"))

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        if (offset is None) == (position is None):
            raise TypeError("seek() needs exactly one of offset and position")
        self._opened().seek(offset or position or 0, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._opened().tell()

    def size(self) -> int:
        return stat(self.name).length

    def flush(self) -> None:
        """Uploads an object as it is so far. Nothing of a local file is ever held back."""
        if isinstance(self._file, _RawFile):
            self._file.send()

    def close(self) -> None:
        if self._file is not None:
            try:
                self._file.close()
            finally:
                self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


@dataclasses.dataclass(frozen=True)
class FileStatistics:
    length: int
    mtime_nsec: int
    is_directory: bool


def stat(path: Path) -> FileStatistics:
    return FileStatistics(*_core.stat_path(os.fsencode(path)))


def exists(path: Path) -> bool:
    return _core.path_exists(os.fsencode(path))


def isdir(path: Path) -> bool:
    return _core.is_directory(os.fsencode(path))


def join(path: Path, *paths: Path) -> str:
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def glob(pattern: Path | list[Path] | tuple[Path, ...]) -> list[str]:
    """The paths that fit a pattern of *, ? and [...], or any of a list of patterns."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [os.fsdecode(p) for each in patterns for p in _core.matching_paths(os.fsencode(each))]


def listdir(path: Path) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError(None, None, f"there is no directory {os.fsdecode(path)}")
    return list(map(os.fsdecode, _core.list_directory(os.fsencode(path))))


def walk(
    top: Path, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[_Listing]:
    """Yields (directory, its subdirectories, its files) for a whole tree, following links."""
    directory = resolve_path(top)
    listing: _Listing = directory, [], []
    try:
        for name in listdir(directory):
            (listing[1] if isdir(join(directory, name)) else listing[2]).append(name)
    except errors.OpError as error:
        if onerror is not None:
            onerror(error)
        return
    if topdown:
        yield listing
    for name in listing[1]:
        yield from walk(join(directory, name), topdown, onerror)
    if not topdown:
        yield listing


def mkdir(path: Path) -> None:
    """Creates one level. It may exist already."""
    _core.make_directory(os.fsencode(path))


def makedirs(path: Path) -> None:
    _core.make_directories(os.fsencode(path))


def remove(path: Path) -> None:
    _core.remove_file(os.fsencode(path))


def rmtree(path: Path) -> None:
    _core.remove_tree(os.fsencode(path))


def _destination(path: Path, overwrite: bool) -> bytes:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError(None, None, f"{os.fsdecode(path)} already exists")
    return os.fsencode(path)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    with GFile(src, "rb") as source, GFile(_destination(dst, overwrite), "wb") as target:
        chunk = source.read(_COPY_BYTES)
        if _core.is_same_file(os.fsencode(src), os.fsencode(dst)):
            raise errors.InvalidArgumentError(None, None, f"{os.fsdecode(dst)} is its own source")
        target.write(chunk)
        while chunk := source.read(_COPY_BYTES):
            target.write(chunk)


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    _core.rename_file(os.fsencode(src), _destination(dst, overwrite))
