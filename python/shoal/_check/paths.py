"""Checks whatever a path holds."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from shoal._check import graphs
from shoal._check.findings import Finding, Place, unreadable
from shoal._check.programs import Program
from shoal._check.sources import is_python

_GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta")
_NOT_THE_PROGRAMS = ("__pycache__", "site-packages", "node_modules")


class Report(NamedTuple):
    files: list[str]
    findings: list[Finding]


def _files_in(folder: Path, findings: list[Finding]) -> Iterator[Path]:
    """Leaves out hidden folders and installed packages."""

    def on_error(error: OSError) -> None:
        findings.append(unreadable(Place(error.filename), f"cannot list it: {error.strerror}"))

    for parent, folders, files in os.walk(folder, onerror=on_error):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_THE_PROGRAMS
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(files)))


def _check_graph_file(path: Path, is_asked_for: bool, report: Report) -> None:
    try:
        report.findings.extend(graphs.check_graph_file(path))
    except OSError as error:
        report.findings.append(unreadable(Place(str(path)), f"cannot read it: {error.strerror}"))
    except graphs.NotAGraph as error:
        # Programs keep other messages, such as their settings, under the same suffixes.
        if not is_asked_for and path.suffix != ".meta" and path.name != "graph.pbtxt":
            return
        report.findings.append(unreadable(Place(str(path)), str(error)))
    report.files.append(str(path))


def check_path(path: Path) -> Report:
    """Raises OSError if there is nothing at `path`."""
    path.stat()
    report, is_folder = Report([], []), path.is_dir()
    top = path if is_folder else path.parent
    while (top / "__init__.py").exists() and top.resolve().parents:
        top = top / ".."
    program, models = Program(top), set()
    for file in _files_in(path, report.findings) if is_folder else [path]:
        if file.name in graphs.MODEL_FILES:
            if file.parent not in models:
                models.add(file.parent)
                report.files.append(str(file))
                report.findings.extend(graphs.check_saved_model(file.parent))
        elif file.suffix in (".py", ".ipynb") or (not is_folder and is_python(file)):
            program.read(file)
        elif file.suffix in _GRAPH_SUFFIXES or not is_folder:
            _check_graph_file(file, not is_folder, report)
    findings = dict.fromkeys(report.findings + program.finish())

    def position(finding: Finding) -> tuple[str, int, int]:
        return finding.place.file, finding.place.cell or 0, finding.place.line or 0

    return Report(sorted(report.files + program.files), sorted(findings, key=position))
