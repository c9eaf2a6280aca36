"""Stop a running task, or its whole cluster."""

import argparse

from shoal._cli import _visits
from shoal._platform.terminal import print_error, printable


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal stop", description=__doc__)
    _visits.add_flags(parser)
    parser.add_argument("--all", action="store_true", help="stop every task that it lists")
    arguments = parser.parse_args(argv)

    tasks = [("", arguments.address)]
    if arguments.all:
        (first,) = _visits.visit(tasks, arguments.timeout)
        if first.failure:
            print_error(f"shoal stop: {first.address}: {first.failure}")
            return 1
        tasks = _visits.cluster_of(first)
    visits = _visits.visit(tasks, arguments.timeout, stop=True)
    for visit in visits:
        if visit.failure:
            who = visit.task or visit.address
            print_error(f"shoal stop: {who} was not stopped: {visit.failure}")
        else:
            print(printable(f"stopped {visit.answer} at {visit.address}"))
    return 1 if any(visit.failure for visit in visits) else 0
