"""Timing an action, and showing the result."""

import statistics
import sys
import time
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Column, Table


def median_seconds(action: Callable[[], object], most_runs: int, budget: float = 0.5) -> float:
    """Times `action` for up to `budget` seconds, after a run that warms it up."""
    action()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while not times or (len(times) < most_runs and time.perf_counter() < deadline):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def rate(per_second: float) -> str:
    return f"{per_second / 1e6:.0f} MB/s" if per_second < 1e9 else f"{per_second / 1e9:.1f} GB/s"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def new_table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)


def print_table(table: Table) -> None:
    """Cells are shown as they are: a style takes a `Text`, and a name takes `printable`."""
    # In a log, each row keeps to one line.
    width = None if sys.stdout.isatty() else 1000
    Console(width=width, markup=False, emoji=False).print(table)
