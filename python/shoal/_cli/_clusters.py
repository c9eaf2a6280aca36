"""What the commands that request a cluster share: finding or starting it, and joining it."""

import argparse
import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from shoal import _core
from shoal._cli._server_program import SERVER_PROGRAM

Jobs = dict[str, dict[int, str]]


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster", metavar="JSON_OR_FILE", help='such as {"ps": ["host:2222"], "worker": [...]}'
    )
    add_timeout(parser)


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=10.0,
        metavar="SECONDS",
        help="how long to wait for a task; 10 by default",
    )


@contextlib.contextmanager
def _local(tasks: Sequence[tuple[str, int]]) -> Iterator[Jobs]:
    """Processes that each pick their own port, and end with the block."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    jobs: Jobs = {}
    with contextlib.ExitStack() as stack:
        for job, task in tasks:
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


def given_or_local(
    flag: str | None, local_tasks: Sequence[tuple[str, int]]
) -> contextlib.AbstractContextManager[Jobs]:
    """The cluster of --cluster, else that of TF_CONFIG, else `local_tasks` as new processes."""
    given = os.environ.get("TF_CONFIG") or None if flag is None else flag
    if given is None:
        return _local(local_tasks)
    try:
        jobs = _core.cluster_from_argument(given)
    except ValueError as error:
        raise ValueError(f"TF_CONFIG: {error}" if flag is None else error) from None
    if any(jobs.values()):
        return contextlib.nullcontext(jobs)
    if flag is not None:
        raise ValueError("the cluster has no tasks")
    return _local(local_tasks)


@contextlib.contextmanager
def guest(jobs: Jobs, own_job: str) -> Iterator[Any]:
    """A server in this process, which joins the cluster as a task that the others do not list."""
    import shoal.v1 as tf

    while own_job in jobs:
        own_job += "_"
    server = tf.train.Server({**jobs, own_job: ["localhost:0"]}, job_name=own_job, task_index=0)
    try:
        yield server
    finally:
        server.stop()
