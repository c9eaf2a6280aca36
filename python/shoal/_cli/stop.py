"""Stop a running task, or its whole cluster."""

import argparse
import sys

from shoal._cli import _visits


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal stop", description=__doc__)
    _visits.add_flags(parser)
    parser.add_argument("--all", action="store_true", help="stop every task that it lists")
    arguments = parser.parse_args(argv)

    tasks = [("", arguments.address)]
    if arguments.all:
        (first,) = _visits.visit(tasks, arguments.timeout)
        if first.failure:
            print(f"shoal stop: {first.address}: {first.failure}", file=sys.stderr)
            return 1
        tasks = _visits.cluster_of(first)
    visits = _visits.visit(tasks, arguments.timeout, stop=True)
    for visit in visits:
        if visit.failure:
            who = visit.task or visit.address
            print(f"shoal stop: {who} was not stopped: {visit.failure}", file=sys.stderr)
        else:
            print(f"stopped {visit.answer} at {visit.address}")
    return 1 if any(visit.failure for visit in visits) else 0
