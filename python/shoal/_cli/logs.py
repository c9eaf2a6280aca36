"""Print the output of a job, or of one of its tasks."""

import argparse

from shoal._cli._launcher import run_command
from shoal.launch import _logs
from shoal.launch._state import Record


def _show(arguments: argparse.Namespace) -> int:
    record = Record.named(arguments.name)
    task = None if arguments.task is None else record.task_named(arguments.task)
    _logs.show(record, task, lambda: arguments.follow and record.state() == "running")
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal logs", description=__doc__)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("task", nargs="?", metavar="TASK", help="such as worker-0")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the job ends")
    return run_command(parser, argv, _show)
