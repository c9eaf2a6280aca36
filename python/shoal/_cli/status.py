"""Show how a running job or cluster is doing: what each task holds, and what its steps wait for."""

import argparse
import json
import os
import time
from collections.abc import Callable
from typing import Any

from shoal._cli import _admin, _clusters
from shoal._v1.platform.terminal import print_error
from shoal.launch import LaunchError
from shoal.launch._life_cycle import driver_of
from shoal.launch._plan import role_and_index
from shoal.launch._state import Record, job_folder

Rows = list[dict[str, Any]]
_SAMPLE_SECONDS = 0.5
_WATCH_SECONDS = 2.0


class _NoAnswer(Exception):
    pass


def _describe(request: Any) -> dict[str, Any]:
    row = {"task": request.task, "address": request.address}
    if request.failure:
        health = "stock" if request.is_stock else "unreachable"
        return {**row, "health": health, "error": request.failure}
    report = json.loads(request.answer)
    del report["cluster"]
    return {**row, "health": "ok", "link": request.link, **report}


def _add_rates(row: dict[str, Any], earlier: dict[str, Any], seconds: float) -> None:
    """The shares of time are those of the last moment if a step ended in it, or else of all."""
    before, now = earlier.get("global_step"), row.get("global_step")
    row["steps_per_second"] = None if before is None or now is None else (now - before) / seconds
    spent = row["steps"]["seconds"]
    if "steps" in earlier and row["steps"]["count"] > earlier["steps"]["count"]:
        spent = {name: max(x - earlier["steps"]["seconds"][name], 0) for name, x in spent.items()}
    whole = sum(spent.values())
    row["time_shares"] = {name: x / whole for name, x in spent.items()} if whole else None


def _ask_cluster(addresses: list[str], timeout: float) -> Rows:
    """The first address that answers gives the cluster. A job that counts steps is asked twice."""
    for address in addresses:
        (first,) = _admin.ask([("", address.removeprefix("grpc://"))], timeout)
        if not first.failure:
            break
    else:
        raise _NoAnswer(f"{first.address}: {first.failure}")
    rows = [_describe(request) for request in _admin.ask(_admin.cluster_of(first), timeout)]
    live, started = [row for row in rows if row["health"] == "ok"], time.monotonic()
    earlier = [dict(row) for row in live]
    if any(row["global_step"] is not None for row in live):
        # The last of them may have taken the whole timeout, so the first sample is taken anew.
        tasks = [(row["task"], row["address"]) for row in live]
        earlier, started = list(map(_describe, _admin.ask(tasks, timeout))), time.monotonic()
        time.sleep(_SAMPLE_SECONDS)
        for row, request in zip(live, _admin.ask(tasks, timeout), strict=True):
            row.update(_describe(request))
    for row, before in zip(live, earlier, strict=True):
        _add_rates(row, before, max(time.monotonic() - started, _SAMPLE_SECONDS))
    return rows


def _ask_job(name: str, timeout: float) -> Rows:
    """Only a process beside the tasks may be able to reach them."""
    record = Record.named(name)
    if record.plan is None:
        raise _NoAnswer(f"the job {name!r} has no cluster: it was made by create_job")
    if (state := record.state()) not in ("running", "unwatched"):
        raise _NoAnswer(f"the job {name!r} has ended: it is {state}")
    driver = driver_of(record)
    words = ["shoal", "status", "--json", f"--timeout={timeout}", *driver.addresses()]
    done = driver.run_beside_tasks(words)
    try:
        rows: Rows = json.loads(done.stdout)
    except ValueError:
        cause = done.stderr.strip().removeprefix("shoal status: ")
        raise _NoAnswer(cause or "no task has answered") from None
    untold = {
        "/job:{}/task:{}".format(*role_and_index(task.name)): driver.untold_restarts(task)
        for task in record.tasks
    }
    for row in rows:
        if row["health"] == "ok":
            row["restarts"] += untold.get(row["task"], 0)
    return rows


def _show(rows: Rows, as_json: bool, indent: int | None) -> None:
    if as_json:
        print(json.dumps(rows, indent=indent), flush=True)
    else:
        # Here, so that `shoal --help` does not load rich.
        from shoal._cli import _status_table

        _status_table.show(rows, clears=indent is None)


def _watch(ask: Callable[[], Rows], as_json: bool, has_ended: Callable[[], bool]) -> int:
    while not has_ended():
        try:
            _show(ask(), as_json, None)
        except (_NoAnswer, LaunchError) as error:
            print_error(f"shoal status: {error}")
        time.sleep(_WATCH_SECONDS - _SAMPLE_SECONDS)
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="shoal status", description=__doc__)
    add = parser.add_argument
    add("where", nargs="+", metavar="JOB|ADDRESS", help="a job's name, or tasks as host:port")
    _clusters.add_timeout(parser)
    add("--json", action="store_true", help="print a list with an object per task")
    add("--watch", action="store_true", help="show it again every two seconds, until the job ends")
    parser.epilog = "With an address, the token is read from SHOAL_TOKEN or SHOAL_TOKEN_FILE."
    arguments = parser.parse_args(argv)
    name = arguments.where[0]
    is_job = len(arguments.where) == 1 and (":" not in name or os.path.isdir(job_folder(name)))

    def ask() -> Rows:
        if is_job:
            return _ask_job(name, arguments.timeout)
        return _ask_cluster(arguments.where, arguments.timeout)

    def has_ended() -> bool:
        return is_job and Record.named(name).state() not in ("running", "unwatched")

    try:
        if arguments.watch and not has_ended():
            return _watch(ask, arguments.json, has_ended)
        rows = ask()
    except (_NoAnswer, LaunchError) as error:
        print_error(f"shoal status: {error}")
        return 1
    _show(rows, arguments.json, 2)
    return 1 if any(row["health"] == "unreachable" for row in rows) else 0
