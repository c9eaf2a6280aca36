"""The output of `shoal smoke`."""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from shoal._cli._smoke_probe import Report


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _rate(per_second: float) -> str:
    return f"{per_second / 1e6:.0f} MB/s" if per_second < 1e9 else f"{per_second / 1e9:.1f} GB/s"


def show(reports: list[Report]) -> None:
    """Prints the table, and each failure on standard error."""
    table = Table(
        Column("Task", overflow="fold"),
        Column("Address", overflow="fold"),
        "Status",
        "Link",
        Column("Round trip", justify="right"),
        Column("Bandwidth", justify="right"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for report in reports:
        names = Text(report.task), Text(report.address)
        if report.failure:
            table.add_row(*names, "[red]FAILED")
        else:
            figures = _duration(report.round_trip_seconds), _rate(report.bytes_per_second)
            table.add_row(*names, "[green]ok", report.link, *figures)
    # In a log, each task keeps to one line.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)

    failed = [report for report in reports if report.failure]
    print(f"{len(reports) - len(failed)} of {len(reports)} tasks passed.", flush=True)
    for report in failed:
        print(f"shoal smoke: {report.task} failed: {report.failure}", file=sys.stderr)
