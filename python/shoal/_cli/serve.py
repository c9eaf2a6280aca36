"""Serve one task of a cluster, with no Python in it.

This process becomes `shoal-server`, which takes the arguments.
"""

import os

from shoal._cli._server_program import SERVER_PROGRAM
from shoal._v1.platform.terminal import print_error


def main(argv: list[str]) -> int:
    try:
        os.execv(SERVER_PROGRAM, ["shoal-server", *argv])
    except OSError as error:
        print_error(f"shoal serve: cannot run {SERVER_PROGRAM}: {error.strerror}")
        return 1
