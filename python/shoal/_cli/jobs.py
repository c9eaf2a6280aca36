"""List the jobs that were launched from here."""

import argparse
import datetime
import json
from typing import Any

from shoal._cli._launcher import run_command
from shoal._v1.platform.terminal import print_error, printable
from shoal.launch import LaunchError
from shoal.launch._agent.files import read_json
from shoal.launch._life_cycle import driver_of
from shoal.launch._state import Record, state_folder


def _summary(record: Record) -> dict[str, Any]:
    state, outcome = record.state(), record.outcome()
    return {
        "name": record.name,
        "backend": record.backend,
        "state": state,
        "status": outcome.status if outcome and state != "running" else None,
        "created": record.created,
        "tasks": [task.name for task in record.tasks],
        "folder": str(record.folder),
        "costs": driver_of(record).costs(),
        "waits_for": read_json(record.folder / "waiting.json") if state == "running" else None,
    }


def _print_table(jobs: list[dict[str, Any]]) -> None:
    rows = [("NAME", "BACKEND", "TASKS", "STATE", "STARTED")]
    for job in jobs:
        name = printable(job["name"])
        state = f"failed ({job['status']})" if job["state"] == "failed" else job["state"]
        started = datetime.datetime.fromisoformat(job["created"]).astimezone()
        rows.append((name, job["backend"], str(len(job["tasks"])), state, f"{started:%F %R}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for job in jobs:
        if job["waits_for"]:
            print(printable(f"Job {job['name']!r}: {job['waits_for']}"))
        if job["costs"]:
            print(printable(f"Job {job['name']!r} has instances {job['costs']}"))


def _list(arguments: argparse.Namespace) -> int:
    jobs, status = [], 0
    for path in sorted(state_folder().glob("jobs/*/job.json")):
        try:
            if record := Record.read(path.parent):
                jobs.append(_summary(record))
        except LaunchError as error:
            print_error(f"shoal jobs: {error}")
            status = 1
    jobs.sort(key=lambda job: job["created"])
    if arguments.json:
        print(json.dumps(jobs, indent=2))
    elif jobs:
        _print_table(jobs)
    elif status == 0:
        print("There are no jobs.")
    return status


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal jobs", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    return run_command(parser, argv, _list)
