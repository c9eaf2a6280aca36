"""Reads Python files and notebooks into syntax trees."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from shoal._check.findings import Finding, Place, unreadable

# IPython's own lines, alone or assigned.
_MAGIC = re.compile(r"^([ \t]*)(?:\w+[ \t]*=[ \t]*)?(?:!(?!=)|%+[a-z]).*$", re.MULTILINE)
_PYTHON_2 = re.compile(r"""^\s*(print\s+[^\s(=]|exec\s+["'\w]|except\s+[\w.]+\s*,\s*\w+\s*:)""")


def is_python(path: Path) -> bool:
    if path.suffix in (".py", ".ipynb"):
        return True
    with path.open("rb") as file:
        first_line = file.readline(256)
    return first_line.startswith(b"#!") and b"python" in first_line


def _parse(source: str | bytes, place: Place) -> ast.Module | Finding:
    if isinstance(source, bytes) and source.startswith((b"\xff\xfe", b"\xfe\xff")):
        return unreadable(place, "it is saved as UTF-16, which Python cannot run")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        what = "Python 2, which Shoal cannot run" if _PYTHON_2.match(error.text or "") else None
        cause = f"it is {what or 'not valid Python 3'}: {error.msg}"
        return unreadable(Place(place.file, error.lineno or None, place.cell), cause)
    except (ValueError, RecursionError, MemoryError) as error:
        return unreadable(place, f"Python cannot parse it: {error}")


def _code_cells(notebook: bytes) -> list[tuple[int, str]]:
    cells = enumerate(json.loads(notebook)["cells"], 1)
    return [(i, "".join(cell["source"])) for i, cell in cells if cell["cell_type"] == "code"]


def parse_source(path: Path) -> Iterator[tuple[Place, ast.Module | Finding]]:
    """A tree, or the reason why there is none, for the file or for each of its cells."""
    whole, contents = Place(str(path)), path.read_bytes()
    if path.suffix != ".ipynb":
        yield whole, _parse(contents, whole)
        return
    try:
        cells = _code_cells(contents)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        yield whole, unreadable(whole, f"it is no notebook of format 4: {error!r}")
        return
    for number, code in cells:
        place = Place(whole.file, cell=number)
        is_other_language = code.startswith("%%") and not code.startswith(("%%time", "%%capture"))
        if not is_other_language:
            yield place, _parse(_MAGIC.sub(r"\1pass", code), place)
