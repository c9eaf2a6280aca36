"""The output of `shoal status`."""

import sys
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Column
from rich.text import Text

from shoal._cli import _figures
from shoal._v1.platform.terminal import printable

Row = dict[str, Any]
_MOST_CAUSES = 5
_MOST_RESOURCES = 5
_COLOURS = {"ok": "green", "stock": "yellow", "unreachable": "red"}


def _figures_of(row: Row) -> list[str]:
    steps = f"{row['running_steps']} running, {len(row['blocked_steps'])} blocked"
    sizes = ("variable_bytes", "memory_bytes", "bytes_sent", "bytes_received")
    activity = [steps, _time_of(row), str(row["restarts"])]
    return [row["link"], str(row["sessions"]), *activity, *(_figures.size(row[x]) for x in sizes)]


def _resource_notes(resources: list[Row]) -> Iterator[str]:
    """Every embedding table, and the largest of the others that have something to show."""
    notes = []
    for resource in sorted(resources, key=lambda resource: -resource["bytes"]):
        facts = "".join(
            f", {name}: {value}"
            for name, value in resource.items()
            if name not in ("kind", "name", "bytes") and value is not None
        )
        if facts or resource["bytes"]:
            size = _figures.size(resource["bytes"])
            note = f"{resource['kind']} '{resource['name']}' holds {size}{facts}"
            if resource["kind"] == "embedding table":
                yield note
            else:
                notes.append(note)
    yield from notes[:_MOST_RESOURCES]
    if len(notes) > _MOST_RESOURCES:
        yield f"--json lists {len(notes) - _MOST_RESOURCES} more resources"


def _backup_note(backup: Row) -> str:
    where = f"its {backup['mode']} backup on {backup['holder']}"
    if backup["state"] == "protected":
        note = f"{where} is {backup['seconds_behind'] * 1000:.0f} ms behind"
    else:
        note = f"NOT PROTECTED by {where}: {backup['error'] or 'it is ' + backup['state']}"
    held = (f"; it holds {_figures.size(size)} for {x}" for x, size in backup["holds"].items())
    return note + "".join(held)


def _notes(row: Row) -> Iterator[str]:
    if row["health"] != "ok":
        yield row["error"]
        return
    if row["metrics_port"]:
        yield f"its metrics are on port {row['metrics_port']}"
    if row["backup"]:
        yield _backup_note(row["backup"])
    for queue in row["queues"]:
        bound = "" if queue["capacity"] is None else f" of {queue['capacity']}"
        closed = ", and is closed" if queue["closed"] else ""
        yield f"queue '{queue['name']}' holds {queue['size']}{bound}{closed}"
    yield from _resource_notes(row["resources"])
    for step in sorted(row["blocked_steps"], key=lambda step: -step["seconds"]):
        causes = step["waits_for"]
        more = f" and {len(causes) - _MOST_CAUSES} more" if len(causes) > _MOST_CAUSES else ""
        listed = ", ".join(causes[:_MOST_CAUSES])
        yield f"a step has waited {step['seconds']:.1f} s for {listed}{more}"


def _time_of(row: Row) -> str:
    shares = row["time_shares"]
    return (
        " / ".join(f"{shares[name]:.0%}" for name in ("input", "ps", "compute")) if shares else ""
    )


def _progress(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        if row["health"] == "ok" and (step := row["global_step"]) is not None:
            rate = row["steps_per_second"]
            yield f"Global step {step:,}" + (
                "" if rate is None else f", {rate:,.1f} steps per second"
            )


def show(rows: list[Row], clears: bool = False) -> None:
    """Prints a row for each task, and below them its resources, blocked steps and failures."""
    if clears:
        Console().clear()
    for line in _progress(rows):
        print(line)
    amounts = ("Variables", "Memory", "Sent", "Received")
    table = _figures.new_table(
        Column("Task", overflow="fold"),
        Column("Address", overflow="fold"),
        "Health",
        "Link",
        Column("Sessions", justify="right"),
        "Steps",
        "Input / ps / compute",
        Column("Restarts", justify="right"),
        *(Column(title, justify="right") for title in amounts),
    )
    for row in rows:
        health = Text(row["health"], style=_COLOURS[row["health"]])
        figures = _figures_of(row) if row["health"] == "ok" else []
        table.add_row(printable(row["task"]), printable(row["address"]), health, *figures)
    _figures.print_table(table)
    for row in rows:
        for note in _notes(row):
            print(printable(f"{row['task']}: {note}"))
    sys.stdout.flush()
