"""What `shoal status` and `shoal stop` share: calling on tasks that are running."""

import argparse
import json
import math
from typing import Any

from shoal import _core
from shoal._cli import _clusters

Tasks = list[tuple[str, str]]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "address",
        type=lambda text: text.removeprefix("grpc://"),
        metavar="ADDRESS",
        help="a task, as host:port",
    )
    _clusters.add_timeout(parser)
    parser.epilog = "A cluster's token is read from SHOAL_TOKEN or SHOAL_TOKEN_FILE."


def ask(tasks: Tasks, seconds: float, *, stop: bool = False) -> list[Any]:
    """Asks each (name, address) at once for its report, or to stop. An empty name means any."""
    return list(_core.send_admin_requests(tasks, stop, min(math.ceil(seconds * 1000), 2**40)))


def cluster_of(first: Any) -> Tasks:
    """The tasks in the cluster spec of one that has reported, itself where it has answered."""
    report = json.loads(first.answer)
    return list({**report["cluster"], report["task"]: first.address}.items())
