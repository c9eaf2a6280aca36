"""Go to a task: its window, a shell on its host or, for a local process, its live output."""

import argparse
import os

from shoal import _cli
from shoal._cli._launcher import run_command
from shoal.launch import LaunchError
from shoal.launch._life_cycle import driver_of
from shoal.launch._state import Record
from shoal.launch._tools import require


def _attach(arguments: argparse.Namespace) -> int:
    record = Record.named(arguments.name)
    task, driver = record.task_named(arguments.task), driver_of(record)
    if not record.hosts and not record.resources.get("created"):
        raise LaunchError(f"the job {record.name!r} is not running")
    if record.state() in ("succeeded", "failed", "stopped") and not driver.costs():
        raise LaunchError(f"the job {record.name!r} has ended; `shoal logs` shows its output")
    program, *words = driver.attach_command(task)
    if program != "shoal":
        require(program)
        os.execvp(program, [program, *words])
    return _cli.main(words)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal attach", description=__doc__)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("task", metavar="TASK", help="such as worker-0")
    return run_command(parser, argv, _attach)
