"""Check every task of a cluster, and measure the link to it."""

import argparse
import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator

from shoal import _core
from shoal._cli._server_program import SERVER_PROGRAM

_LOCAL_TASKS = (("ps", 0), ("worker", 0), ("worker", 1))


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shoal smoke",
        description=__doc__,
        epilog="Without --cluster it checks the cluster in TF_CONFIG or, if that is not set, "
        "three local processes of its own.",
    )
    parser.add_argument(
        "--cluster", metavar="JSON_OR_FILE", help='such as {"ps": ["host:2222"], "worker": [...]}'
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=10.0,
        metavar="SECONDS",
        help="how long to wait for a task; 10 by default",
    )
    return parser


@contextlib.contextmanager
def _local_cluster() -> Iterator[dict[str, dict[int, str]]]:
    """Processes that each pick their own port, and end with the block."""
    jobs: dict[str, dict[int, str]] = {}
    with contextlib.ExitStack() as stack:
        for job, task in _LOCAL_TASKS:
            alone = json.dumps({job: {task: "localhost:0"}})
            command = [SERVER_PROGRAM, "--cluster", alone, "--job", job, "--task", str(task)]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.terminate)
            announcement = server.stdout.readline().decode() if server.stdout else ""
            _, serving, address = announcement.strip().partition("grpc://")
            if not serving:
                raise OSError(f"/job:{job}/task:{task} did not start")
            jobs.setdefault(job, {})[task] = address
        yield jobs


def _cluster(
    flag: str | None,
) -> contextlib.AbstractContextManager[dict[str, dict[int, str]]]:
    given = os.environ.get("TF_CONFIG") or None if flag is None else flag
    if given is None:
        return _local_cluster()
    try:
        jobs = _core.cluster_from_argument(given)
    except ValueError as error:
        raise ValueError(f"TF_CONFIG: {error}" if flag is None else error) from None
    if not any(jobs.values()):
        raise ValueError("the cluster has no tasks")
    return contextlib.nullcontext(jobs)


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    # Here, so that `shoal --help` loads neither the graph builder nor rich.
    import shoal.v1 as tf
    from shoal._cli import _smoke_probe, _smoke_table

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        with _cluster(arguments.cluster) as jobs:
            reports = _smoke_probe.probe_cluster(jobs, arguments.timeout)
    except (ValueError, OSError, tf.errors.OpError) as error:
        print(f"shoal smoke: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError) else 2
    _smoke_table.show(reports)
    return 1 if any(report.failure for report in reports) else 0
