"""What the launcher's commands share."""

import argparse
import os
import signal
import sys
from collections.abc import Callable

from shoal._v1.platform.terminal import print_error
from shoal.launch import LaunchError


def run_command(
    parser: argparse.ArgumentParser, argv: list[str], action: Callable[[argparse.Namespace], int]
) -> int:
    arguments = parser.parse_args(argv)
    try:
        return action(arguments)
    except BrokenPipeError:  # As under `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LaunchError, OSError) as error:
        print_error(f"{parser.prog}: {error}")
        return 1
