"""Serve one task of a cluster, with no Python in it.

This process becomes `shoal-server`, which takes the arguments.
"""

import os
import sys

from shoal._cli._server_program import SERVER_PROGRAM


def main(argv: list[str]) -> int:
    try:
        os.execv(SERVER_PROGRAM, ["shoal-server", *argv])
    except OSError as error:
        print(f"shoal serve: cannot run {SERVER_PROGRAM}: {error.strerror}", file=sys.stderr)
        return 1
