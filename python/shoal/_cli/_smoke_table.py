"""The output of `shoal smoke`."""

from rich.table import Column
from rich.text import Text

from shoal._cli import _figures
from shoal._cli._smoke_probe import Report
from shoal._v1.platform.terminal import print_error, printable


def show(reports: list[Report]) -> None:
    """Prints the table, and each failure on standard error."""
    table = _figures.new_table(
        Column("Task", overflow="fold"),
        Column("Address", overflow="fold"),
        "Status",
        "Link",
        Column("Round trip", justify="right"),
        Column("Bandwidth", justify="right"),
    )
    for report in reports:
        names = printable(report.task), printable(report.address)
        if report.failure:
            table.add_row(*names, Text("FAILED", style="red"))
        else:
            figures = (
                _figures.duration(report.round_trip_seconds),
                _figures.rate(report.bytes_per_second),
            )
            table.add_row(*names, Text("ok", style="green"), report.link, *figures)
    _figures.print_table(table)

    failed = [report for report in reports if report.failure]
    print(f"{len(reports) - len(failed)} of {len(reports)} tasks passed.", flush=True)
    for report in failed:
        print_error(f"shoal smoke: {report.task} failed: {report.failure}")
