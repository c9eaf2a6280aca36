"""Run a TensorFlow 1 program on Shoal.

usage: shoal run [OPTIONS] PROGRAM [ARGS]
       shoal run [OPTIONS] -m MODULE [ARGS]
       shoal run [OPTIONS] -c CODE [ARGS]

PROGRAM is a Python file, or any command that starts Python programs. In it, and in every
interpreter that it starts, `import tensorflow` gives shoal.v1. This process becomes the program,
so its id, its signals and its exit status are the program's.

options:
  --frontend tensorflow  keep the installed TensorFlow, to build graphs and as the client, and make
                         the servers that the program starts Shoal's (default: shoal)
  --only-jobs JOB,JOB    with that: only these jobs' servers are Shoal's
"""

import os
import signal
import sys

from shoal import _frontend
from shoal._v1.platform.terminal import print_error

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


def _take_options(argv: list[str]) -> tuple[dict[str, str], list[str]]:
    """Our options, and the rest, in which any other option is the interpreter's."""
    options = {}
    while argv and argv[0].partition("=")[0] in ("--frontend", "--only-jobs"):
        name, has_value, value = argv[0].partition("=")
        if not has_value and len(argv) < 2:
            raise ValueError(f"{name} needs a value")
        options[name], argv = (value, argv[1:]) if has_value else (argv[1], argv[2:])
    return options, argv[1:] if argv[:1] == ["--"] else argv


def _choose_frontend(options: dict[str, str], program: str) -> None:
    """Sets the environment, in place of whatever an outer `shoal run` chose."""
    frontend = options.get("--frontend", "shoal")
    folders = {"shoal": _ALIASES, "tensorflow": _frontend.ON_PATH}
    if frontend not in folders:
        raise ValueError(f"--frontend is '{frontend}', but must be shoal or tensorflow")
    os.environ.pop(_frontend.ONLY_JOBS, None)
    if "--only-jobs" in options:
        jobs = [job.strip() for job in options["--only-jobs"].split(",")]
        if frontend != "tensorflow":
            raise ValueError("--only-jobs needs --frontend tensorflow")
        if not all(job.replace("_", "").replace("-", "").isalnum() for job in jobs):
            raise ValueError(
                f"--only-jobs is '{options['--only-jobs']}', not names such as ps,chief"
            )
        os.environ[_frontend.ONLY_JOBS] = ",".join(jobs)
    if frontend == "tensorflow" and _is_for_python(program):
        from shoal._frontend import loader

        if loader.find_tensorflow() is None:
            raise ValueError(loader.NOT_INSTALLED)
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    kept = [path for path in inherited if path and path not in folders.values()]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([folders[frontend], *kept]))


def _usage_error(error: ValueError) -> int:
    print_error(f"shoal run: {error}")
    return 2


def main(argv: list[str]) -> int:
    try:
        options, argv = _take_options(argv)
    except ValueError as error:
        return _usage_error(error)
    if not argv or argv[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    try:
        _choose_frontend(options, argv[0])
    except ValueError as error:
        return _usage_error(error)
    # Python ignores these two, and a signal that is ignored stays so across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        command = [sys.executable, *argv] if _is_for_python(argv[0]) else argv
        os.execvp(command[0], command)
    except OSError as error:
        print_error(f"shoal run: cannot run '{argv[0]}': {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
