"""Run a TensorFlow 1 program on Shoal.

usage: shoal run PROGRAM [ARGS]
       shoal run -m MODULE [ARGS]
       shoal run -c CODE [ARGS]

PROGRAM is a Python file, or any command that starts Python programs. In it, and in every
interpreter that it starts, `import tensorflow` gives shoal.v1. This process becomes the program,
so its id, its signals and its exit status are the program's.
"""

import os
import signal
import sys

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_ALIASES = os.path.join(_PACKAGE, "_aliases")


def _is_for_python(program: str) -> bool:
    """Whether this interpreter, which has Shoal, should run it instead of the system."""
    if program.startswith("-") or program.endswith(".py"):
        return True
    if not os.path.isfile(program):
        return False
    if not os.access(program, os.X_OK):
        return True
    with open(program, "rb") as file:
        first_line = file.readline(256)
    return first_line.startswith(b"#!") and b"python" in first_line


def main(argv: list[str]) -> int:
    if argv[:1] == ["--"]:
        argv = argv[1:]
    if not argv or argv[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    inherited = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_ALIASES, *inherited]))
    # Python ignores these two, and a signal that is ignored stays so across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        command = [sys.executable, *argv] if _is_for_python(argv[0]) else argv
        os.execvp(command[0], command)
    except OSError as error:
        print(f"shoal run: cannot run '{argv[0]}': {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
