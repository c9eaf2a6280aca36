"""tf.io.gfile and tf.gfile, on local files."""

import dataclasses
import os
import shutil
import stat as file_modes
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from shoal import _core
from shoal._framework import errors
from shoal._storage.paths import Path, as_op_error, local_path, using

_Listing = tuple[str, list[str], list[str]]


class GFile:
    """A file that is opened on first use. Text is UTF-8."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(
                None, None, f"mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}"
            )
        self.name = name
        self.mode = mode
        self._file: IO[bytes] | None = None
        self._was_opened = False

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            mode = self.mode.replace("b", "")
            if self._was_opened:
                mode = mode.replace("w", "a")  # Use after close() must not wipe what was written.
            self._file = open(local_path(self.name), mode + "b")  # noqa: SIM115
            self._was_opened = True
        return self._file

    def _call(self, method: str, *args: Any) -> Any:
        try:
            return getattr(self._opened(), method)(*args)
        except OSError as error:
            raise as_op_error(error, os.fsdecode(self.name)) from None

    def _require(self, purpose: str, modes: str) -> None:
        if not any(letter in self.mode for letter in modes):
            raise errors.PermissionDeniedError(
                None, None, f"{os.fsdecode(self.name)} is not open for {purpose}"
            )

    def _read(self, method: str, size: int) -> bytes:
        self._require("reading", "r+")
        return bytes(self._call(method, size))

    def _in_mode(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        """Up to `n` bytes, or all that is left: as bytes in a binary mode, otherwise as text."""
        return self._in_mode(self._read("read", n))

    def readline(self) -> Any:
        """A CRLF at its end becomes LF, in every mode."""
        return self._in_mode(self._read("readline", -1).replace(b"\r\n", b"\n"))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        self._require("writing", "wa+")
        self._call(
            "write", file_content.encode() if isinstance(file_content, str) else file_content
        )

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        if (offset is None) == (position is None):
            raise TypeError("seek() needs exactly one of offset and position")
        self._call("seek", position if offset is None else offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._call("tell"))

    def size(self) -> int:
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        if self._file is not None:
            self._call("flush")

    def close(self) -> None:
        if self._file is not None:
            try:
                self._call("close")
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
    with using(path) as local:
        info = os.stat(local)
    return FileStatistics(info.st_size, info.st_mtime_ns, file_modes.S_ISDIR(info.st_mode))


def exists(path: Path) -> bool:
    return os.path.exists(local_path(path))


def isdir(path: Path) -> bool:
    return os.path.isdir(local_path(path))


def join(path: Path, *paths: Path) -> str:
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def glob(pattern: Path | list[Path] | tuple[Path, ...]) -> list[str]:
    """The paths that fit a pattern of *, ? and [...], or any of a list of patterns."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [path for each in patterns for path in _core.matching_paths(os.fsdecode(each))]


def listdir(path: Path) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError(None, None, f"there is no directory {os.fsdecode(path)}")
    with using(path) as local:
        return sorted(os.listdir(local))


def walk(
    top: Path, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[_Listing]:
    """Yields (directory, its subdirectories, its files) for a whole tree, following links."""
    local = local_path(top)

    def report(error: OSError) -> None:
        if onerror is not None:
            onerror(as_op_error(error, local))

    return os.walk(local, topdown, report, followlinks=True)


def mkdir(path: Path) -> None:
    """Creates one level. It may exist already."""
    with using(path) as local:
        try:
            os.mkdir(local)
        except FileExistsError:
            if not os.path.isdir(local):
                raise


def makedirs(path: Path) -> None:
    with using(path) as local:
        os.makedirs(local or ".", exist_ok=True)


def remove(path: Path) -> None:
    with using(path) as local:
        os.remove(local)


def rmtree(path: Path) -> None:
    with using(path) as local:
        if os.path.isdir(local) and not os.path.islink(local):
            shutil.rmtree(local)
        else:
            os.remove(local)


def _destination(path: Path, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError(None, None, f"{os.fsdecode(path)} already exists")
    return local_path(path)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    with using(src) as local:
        shutil.copyfile(local, _destination(dst, overwrite))


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    with using(src) as local:
        os.replace(local, _destination(dst, overwrite))
