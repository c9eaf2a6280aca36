"""Shows tasks' output, a whole line at a time."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from shoal._v1.platform.terminal import printable
from shoal.launch._agent.files import POLL_SECONDS, Tail
from shoal.launch._state import Record, TaskRecord

_COLOURS = (36, 33, 32, 35, 34)
_LONGEST_LINE = 1 << 16


class _Stream:
    def __init__(self, path: Path, prefix: bytes) -> None:
        self._tail, self._prefix, self._rest = Tail(path), prefix, b""

    def text(self, is_last: bool) -> Iterator[bytes]:
        for chunk in self._tail.chunks():
            if not self._prefix:
                yield chunk
                continue
            # A lone carriage return ends a line too, or a progress bar would never be seen.
            lines = (self._rest + chunk).splitlines(keepends=True)
            is_whole = lines[-1].endswith(b"\n") or len(lines[-1]) > _LONGEST_LINE
            self._rest = b"" if is_whole else lines.pop()
            yield b"".join(map(self._line, lines))
        if is_last and self._rest:
            yield self._line(self._rest)

    def _line(self, line: bytes) -> bytes:
        return self._prefix + line.rstrip(b"\r\n") + b"\n"


def _prefixes(tasks: list[TaskRecord]) -> dict[str, bytes]:
    width = max(len(task.name) for task in tasks) + 2
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    prefixes = {}
    for index, task in enumerate(tasks):
        label = f"[{printable(task.name)}]".ljust(width)
        if is_coloured:
            label = f"\033[{_COLOURS[index % len(_COLOURS)]}m{label}\033[0m"
        prefixes[task.name] = f"{label} ".encode()
    return prefixes


def show(record: Record, only: TaskRecord | None, goes_on: Callable[[], bool]) -> None:
    """Copies one task's output as it is, or that of all with a prefix, to standard output."""
    tasks = [only] if only else record.tasks
    prefixes = {only.name: b""} if only else _prefixes(tasks)
    streams: dict[Path, _Stream] = {}
    while True:
        is_last = not goes_on()
        for task in tasks:
            for path in (run / name for run in record.runs(task) for name in ("stdout", "stderr")):
                stream = streams.setdefault(path, _Stream(path, prefixes[task.name]))
                sys.stdout.buffer.writelines(stream.text(is_last))
        sys.stdout.buffer.flush()
        if is_last:
            return
        time.sleep(POLL_SECONDS)


def last_lines(record: Record, task: TaskRecord, count: int = 20) -> list[str]:
    """Of a launched task."""
    lines: list[bytes] = []
    for name in ("stdout", "stderr"):
        path = record.task_folder(task) / "0" / name
        tail = Tail(path, max(0, path.stat().st_size - _LONGEST_LINE))
        lines += b"".join(tail.chunks()).splitlines()
    return [line.decode(errors="replace") for line in lines[-count:]]
