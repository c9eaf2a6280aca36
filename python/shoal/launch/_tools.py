"""Runs other programs, and turns their failures into one line."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import shoal

PACKAGE = Path(shoal.__file__).absolute().parent

_T = TypeVar("_T")
_R = TypeVar("_R")
_CALL = (
    "import importlib, sys; _, path, module, function, *arguments = sys.argv; "
    "sys.path.insert(0, path); "
    "sys.exit(getattr(importlib.import_module(module), function)(*arguments))"
)


class LaunchError(Exception):
    """A job could not be started, reached or ended. The message is one line."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class ResultsAtRisk(LaunchError):
    """Machines were kept, as they may hold the only copy of a job's results."""


def require(tool: str) -> None:
    if shutil.which(tool) is None:
        raise LaunchError(f"`{tool}` is needed, but it is not on the PATH")


def down_command(name: str) -> str:
    return shlex.join(["shoal", "down", *["--"] * name.startswith("-"), name])


def last_line(text: bytes) -> str:
    return text.decode(errors="replace").strip().rpartition("\n")[2].strip()


def run_tool(command: Sequence[str], stdin: str = "", **options: Any) -> str:
    """The standard output of a command that must succeed."""
    require(command[0])
    done = subprocess.run(command, input=os.fsencode(stdin), capture_output=True, **options)
    if done.returncode != 0:
        # Go programs put lines of their log before the cause.
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = " ".join(line for line in lines if not line[1:5].isdigit())
        cause = cause.removeprefix(f"{command[0]}: ") or f"it ended with status {done.returncode}"
        raise LaunchError(f"{command[0]}: {cause}")
    return os.fsdecode(done.stdout)


def command_calling(function: Callable[..., object], *arguments: str | Path) -> list[str]:
    """Calls one of the launcher's functions in a new process, whatever its environment."""
    target = [str(PACKAGE.parent), function.__module__, function.__name__]
    return [sys.executable, "-P", "-c", _CALL, *target, *map(str, arguments)]


def start_detached(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Starts a process that outlives this one and its terminal."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options}
    process = subprocess.Popen(command, start_new_session=True, **options)
    _detached[:] = [other for other in _detached if other.poll() is None] + [process]
    return process


# Kept so that they are reaped, and so that Python does not warn that they still run.
_detached: list[subprocess.Popen[bytes]] = []


def in_parallel(function: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Tries every item, and only then raises the first failure."""
    with ThreadPoolExecutor(8) as threads:  # sshd refuses some logins beyond ten at once.
        futures = [threads.submit(function, item) for item in items]
    return [future.result() for future in futures]
