"""Time updates, reads and partitioned reads on a cluster."""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING

from shoal._cli import _clusters
from shoal._v1.platform.terminal import print_error

if TYPE_CHECKING:
    from shoal._cli._bench_workloads import Measurement

_LOCAL_TASKS = (("ps", 0), ("ps", 1))


def _measure(jobs: _clusters.Jobs, timeout: float) -> "list[Measurement]":
    from rich.console import Console
    from rich.progress import Progress

    from shoal._cli._bench_workloads import WORKLOADS, Bench

    console = Console(stderr=True)
    # Redrawn only between workloads, so that drawing takes nothing from them.
    progress = Progress(
        console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
    found = []
    with _clusters.guest(jobs, "bench") as server, progress:
        bench = Bench(server.target, jobs, timeout)
        bar = progress.add_task("", total=len(WORKLOADS))
        for done, name in enumerate(WORKLOADS):
            progress.update(bar, description=name, completed=done, refresh=True)
            found.append(bench.measure(name))
    return found


def _show(measurements: "list[Measurement]") -> None:
    from rich.table import Column

    from shoal._cli import _figures

    table = _figures.new_table(
        "Workload", "Link", Column("Time", justify="right"), Column("Rate", justify="right")
    )
    for one in measurements:
        rate = _figures.rate(one.bytes / one.seconds) if one.bytes else ""
        table.add_row(one.workload, one.link, _figures.duration(one.seconds), rate)
    _figures.print_table(table)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shoal bench",
        description=__doc__,
        epilog="Without --cluster it uses the cluster in TF_CONFIG or, if that is not set, "
        "two local ps processes of its own.",
    )
    _clusters.add_flags(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    arguments = parser.parse_args(argv)
    # Here, so that `shoal --help` does not load the graph builder.
    import shoal.v1 as tf

    try:
        with _clusters.given_or_local(arguments.cluster, _LOCAL_TASKS) as jobs:
            measurements = _measure(jobs, arguments.timeout)
    except (ValueError, OSError, ArithmeticError, tf.errors.OpError) as error:
        print_error(f"shoal bench: {error}")
        return 2 if isinstance(error, ValueError | tf.errors.InvalidArgumentError) else 1
    if arguments.json:
        print(json.dumps([dataclasses.asdict(one) for one in measurements], indent=2))
    else:
        _show(measurements)
    return 0
