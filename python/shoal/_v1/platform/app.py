"""The start of a program that takes flags."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from absl import flags

_HELP = {"help", "h", "helpshort", "helpfull"}


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    """Parses the flags, calls `main` with the other arguments, and exits with its result."""
    program = sys.modules["__main__"]
    try:
        rest = flags.FLAGS(sys.argv if argv is None else argv, known_only=True)
    except flags.Error as error:
        sys.exit(f"{error}\nPass --help to see the flags.")
    if any(word.startswith("-") and word.lstrip("-") in _HELP for word in rest[1:]):
        print(program.__doc__ or f"usage: {rest[0]} [flags]", flags.FLAGS.get_help(), sep="\n")
        sys.exit(0)
    sys.exit((main or program.main)(rest))
