"""Run a task's command and restart it when it fails, as each pod of a launched job does."""

import argparse
from pathlib import Path

from shoal._cli import _launch_flags
from shoal.launch import _in_pod


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shoal keep",
        usage="%(prog)s [FLAGS] COMMAND [ARGS]",
        description=__doc__,
        epilog="The status is 143 after SIGTERM. Otherwise it is the command's last, "
        "or 1 in place of one from 128.",
        allow_abbrev=False,
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND [ARGS]")
    _launch_flags.add_restart_flags(parser)
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="keep the restarts and the status there as JSON"
    )
    arguments = parser.parse_args(argv)
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        parser.error("there is no command to run")
    return _in_pod.keep(command, arguments.max_restarts, arguments.forgive_after, arguments.report)
