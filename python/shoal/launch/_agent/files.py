"""The files through which the launcher's processes tell each other things.

No process is ever found by its id, which may be stale or another machine's. One is alive while it
holds its lock, and is asked to end by a file named `stop`.
"""

import contextlib
import errno
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

POLL_SECONDS = 0.05
_SPARE = ".spare"


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    draft = path.with_name(f".shoal-{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, mode: int = 0o600) -> None:
    with replacing(path, mode) as file:
        file.write(os.fsencode(text))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def reserve_space(folder: Path) -> None:
    """Sets a block aside for write_last_json, since a job's logs may fill the disk."""
    write_text(folder / _SPARE, " " * 4096)


def write_last_json(path: Path, value: Any) -> None:
    """Writes the file that says how its folder's process has ended, even on a full disk."""
    spare = path.with_name(_SPARE)
    try:
        write_json(path, value)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not spare.exists():
            raise
        with spare.open("r+b") as file:
            file.write(json.dumps(value).encode())
        spare.replace(path)
    spare.unlink(missing_ok=True)


def is_listed(path: Path) -> bool:
    """NFS remembers for up to a minute that a name was missing, so a poll must not look it up."""
    return path.name in os.listdir(path.parent)


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if is_listed(path) else None
    except FileNotFoundError:
        return None


def hold_lock(folder: Path) -> BinaryIO:
    """Waits for the folder's lock, which lasts until all copies of the file are closed."""
    lock = (folder / "lock").open("ab")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def is_locked(folder: Path) -> bool:
    try:
        with (folder / "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def ask_to_stop(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        (folder / "stop").touch()


def is_asked_to_stop(folder: Path) -> bool:
    try:
        return is_listed(folder / "stop")
    except FileNotFoundError:
        return True


def wait_for(condition: Callable[[], object], seconds: float, pause: float = POLL_SECONDS) -> bool:
    """Whether the condition came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
    return True


def runs_of(task: Path) -> list[Path]:
    """The folders of a task's runs, oldest first."""
    try:
        return [task / name for name in sorted(filter(str.isdigit, os.listdir(task)), key=int)]
    except FileNotFoundError:
        return []


def create_run(run: Path) -> None:
    run.mkdir(parents=True)
    for stream in ("stdout", "stderr"):
        (run / stream).touch()
    reserve_space(run)


class Tail:
    """Reads a file as it grows."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path, self._offset = path, offset

    def chunks(self) -> Iterator[bytes]:
        """What has been added since the last call."""
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(self._offset)
            while self._offset < end and (chunk := file.read(1 << 20)):
                self._offset += len(chunk)
                yield chunk
