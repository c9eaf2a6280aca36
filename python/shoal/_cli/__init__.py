"""The `shoal` command. Each module here is a subcommand, with a docstring and `main(argv)`."""

import importlib
import os
import sys
from types import ModuleType

import shoal
from shoal._v1.platform.terminal import printable


def _subcommands() -> list[str]:
    files = os.listdir(os.path.dirname(__file__))
    return sorted(name[:-3] for name in files if name.endswith(".py") and name[0] != "_")


def _load(subcommand: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{subcommand}")


def _usage() -> str:
    summaries = {name: (_load(name).__doc__ or "").partition("\n")[0] for name in _subcommands()}
    rows = "".join(f"  {name:<12}{summary}\n" for name, summary in summaries.items())
    return (
        f"usage: shoal COMMAND [ARGS]\n\ncommands:\n{rows}\n"
        "`shoal COMMAND --help` explains one, and `shoal --version` prints the version."
    )


def main(argv: list[str] | None = None) -> int:
    """Runs a subcommand and returns its exit status."""
    first, *rest = (sys.argv[1:] if argv is None else argv) or [""]
    if first in _subcommands():
        try:
            return int(_load(first).main(rest))
        except KeyboardInterrupt:
            return 130
    if first in ("-h", "--help"):
        print(_usage())
        return 0
    if first == "--version":
        print(f"shoal {shoal.__version__}")
        return 0
    if first:
        print(f"shoal: there is no command '{printable(first)}'\n", file=sys.stderr)
    print(_usage(), file=sys.stderr)
    return 2


def server_main() -> int:
    """The installed `shoal-server` command, which becomes the native program."""
    return main(["serve", *sys.argv[1:]])
