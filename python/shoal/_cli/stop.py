"""Stop a running task, or its whole cluster."""

import argparse

from shoal._cli import _admin
from shoal._v1.platform.terminal import print_error, printable


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal stop", description=__doc__)
    _admin.add_flags(parser)
    parser.add_argument("--all", action="store_true", help="stop every task that it lists")
    arguments = parser.parse_args(argv)

    tasks = [("", arguments.address)]
    if arguments.all:
        (first,) = _admin.ask(tasks, arguments.timeout)
        if first.failure:
            print_error(f"shoal stop: {first.address}: {first.failure}")
            return 1
        tasks = _admin.cluster_of(first)
    requests = _admin.ask(tasks, arguments.timeout, stop=True)
    for request in requests:
        if request.failure:
            who = request.task or request.address
            print_error(f"shoal stop: {who} was not stopped: {request.failure}")
        else:
            print(printable(f"stopped {request.answer} at {request.address}"))
    return 1 if any(request.failure for request in requests) else 0
