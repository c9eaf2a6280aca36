"""Say what a program, a graph or a SavedModel uses and Shoal lacks, without running it."""

import argparse
import collections
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from shoal._check.findings import Finding, Place, Way, will_work
from shoal._v1.platform.terminal import print_error, printable

_WAYS = {
    Way.SERVERS_OF_PS: ("replace the parameter servers", "shoal serve"),
    Way.ALL_SERVERS: ("replace the workers' servers too", "shoal run --frontend tensorflow"),
    Way.NO_TENSORFLOW: ("drop TensorFlow", "shoal run"),
}
_VERDICTS = {True: "works", False: "does not work", None: "may work"}


def _position(place: Place) -> str:
    cell = None if place.cell is None else f"cell {place.cell}"
    return ":".join(str(part) for part in (place.file, cell, place.line) if part is not None)


def _lines(findings: list[Finding]) -> Iterator[str]:
    """One for each use in a program, and one for all nodes of a graph that lack the same."""
    groups: dict[object, list[Finding]] = collections.defaultdict(list)
    for finding in findings:
        is_node = finding.place.node is not None
        groups[(finding.place.file, finding.message) if is_node else finding].append(finding)
    for first, *others in groups.values():
        place, line = first.place, f"{_position(first.place)}: {first.message}"
        if place.node is not None:
            function = f" of function '{place.function}'" if place.function else ""
            more = f" and {len(others)} more" if others else ""
            line += f" (node '{place.node}'{function}{more})"
        yield line


def _show(files: list[str], findings: list[Finding]) -> None:
    for line in _lines(findings):
        print(printable(line))
    count = len({finding.name for finding in findings})
    outcome = f"{count} missing or unreadable" if count else "nothing is missing"
    print("\n" * bool(findings) + f"Checked {len(files)} file{'s' * (len(files) > 1)}: {outcome}.")
    verdicts = {way: will_work(way, findings) for way in Way}
    for way, (action, command) in _WAYS.items():
        print(f"  {way.value}. {action:<34}{_VERDICTS[verdicts[way]]:<15}{command}")
    if None in verdicts.values():
        print("Ops decide what may work: check the job's graph.pbtxt, or a .meta file, to know.")


def _as_json(files: list[str], findings: list[Finding]) -> str:
    missing = [
        {"kind": x.kind, "name": x.name, "message": x.message, **dataclasses.asdict(x.place)}
        for x in findings
    ]
    ways = [
        {"way": way.value, "action": action, "command": command, "works": will_work(way, findings)}
        for way, (action, command) in _WAYS.items()
    ]
    return json.dumps({"files": files, "missing": missing, "ways": ways}, indent=2)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shoal check", description=__doc__, epilog="The status is 1 if something is missing."
    )
    parser.add_argument(
        "path",
        metavar="PATH",
        type=Path,
        help="a Python file, a notebook, a graph file, a SavedModel, or a folder of any of them",
    )
    parser.add_argument("--json", action="store_true", help="print one object with all findings")
    arguments = parser.parse_args(argv)

    # Here, so that `shoal --help` does not load them.
    from shoal import _alias_paths
    from shoal._check.paths import check_path

    _alias_paths.install()
    try:
        files, findings = check_path(arguments.path)
    except OSError as error:
        print_error(f"shoal check: cannot read '{arguments.path}': {error.strerror}")
        return 2
    if not files and not findings:
        print_error(f"shoal check: there is no program, graph or SavedModel in '{arguments.path}'")
        return 2
    if arguments.json:
        print(_as_json(files, findings))
    else:
        _show(files, findings)
    return 1 if findings else 0
