"""Rewrites the generated part of docs/compatibility.md from the op registry and from shoal.v1.

    PYTHONPATH=build/release/python python scripts/compatibility.py [--check]

With --check it changes nothing, and fails if the page is out of date.
"""

import difflib
import pathlib
import sys
import textwrap
from collections.abc import Iterator
from types import ModuleType

import shoal.v1 as tf
from shoal import _alias_paths

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "compatibility.md"
MARK = "<!-- scripts/compatibility.py writes the rest of this page. -->\n"


def listing(names: list[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 120, break_on_hyphens=False)


def name_sections(module: ModuleType, path: str) -> Iterator[str]:
    members = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    inside = {
        name: member
        for name, member in members.items()
        if isinstance(member, ModuleType) and member.__name__ == f"{module.__name__}.{name}"
    }
    if own := sorted(members.keys() - inside.keys(), key=lambda name: (name.lower(), name)):
        yield f"### `{path}`\n\n{listing(own)}"
    for name in sorted(inside.keys() - {"raw_ops"}):
        yield from name_sections(inside[name], f"{path}.{name}")


def generated() -> str:
    ops = "\n".join(f"| `{op}` | {getattr(tf.raw_ops, op).__doc__} |" for op in dir(tf.raw_ops))
    parts = [
        "## Python names",
        *name_sections(tf, "tf"),
        "## Import paths",
        "Under `shoal run`, `tensorflow` and `tensorflow.compat.v1` are `shoal.v1`, and each module"
        " above can be imported.\nThese paths under `tensorflow` offer the same names where stock"
        " keeps them:",
        listing(sorted(_alias_paths.PATHS)),
        "## Ops",
        "A graph may use these, and `tf.raw_ops` has a function for each.",
        f"| Op | What it does |\n|---|---|\n{ops}",
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def main() -> int:
    page = PAGE.read_text()
    current = page[: page.index(MARK)] + MARK + generated()
    if "--check" not in sys.argv:
        PAGE.write_text(current)
    elif page != current:
        changes = difflib.unified_diff(page.splitlines(), current.splitlines(), n=0, lineterm="")
        print(*changes, f"\n{PAGE.name} is out of date: run scripts/compatibility.py", sep="\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
