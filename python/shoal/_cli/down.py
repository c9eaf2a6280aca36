"""End a job, remove all that was made for it, and forget it and its logs."""

import argparse

from shoal._cli._launcher import run_command
from shoal._v1.platform.terminal import print_error
from shoal.launch import LaunchError
from shoal.launch._life_cycle import dismiss_supervisor, forget, release
from shoal.launch._state import Record
from shoal.launch._tools import ResultsAtRisk


def _down(arguments: argparse.Namespace) -> int:
    record = Record.named(arguments.name)
    try:
        release(dismiss_supervisor(record), keeps_results=not arguments.discard)
    except (LaunchError, OSError) as error:
        if isinstance(error, ResultsAtRisk):
            raise
        if not arguments.force:
            raise LaunchError(f"{error}; try again, or forget the job with --force") from None
        print_error(f"shoal down: some of the job may be left: {error}")
    forget(record)
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shoal down", description=__doc__, epilog="Working folders on SSH hosts stay."
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--force", action="store_true", help="forget it even if it cannot be reached"
    )
    parser.add_argument("--discard", action="store_true", help="copy no results from instances")
    return run_command(parser, argv, _down)
