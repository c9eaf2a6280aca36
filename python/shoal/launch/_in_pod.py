"""A task's keeper in a container, where output and an exit status take the place of files."""

import contextlib
import dataclasses
import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from shoal.launch._agent.keeper import Keeper, Order

# How many pods the task has had before this one, if Kubernetes says.
EARLIER_PODS = "SHOAL_EARLIER_PODS"
# A container's statuses when it was ended from outside: by SIGKILL, SIGTERM or its node's reboot.
KILLED = (137, 143, 255)
# Kubernetes kills a pod 30 seconds after its SIGTERM.
_GRACE_SECONDS = 25.0


@dataclasses.dataclass
class Report:
    """A container's termination message, which its node shows even after a SIGKILL."""

    restarts: int = 0
    # The command's, once it has no restart left.
    status: int | None = None


class _ContainerJournal:
    def __init__(self, path: Path | None) -> None:
        self._path, self._report = path, Report()

    @contextlib.contextmanager
    def streams(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        with open(1, "wb", closefd=False) as stdout, open(2, "wb", closefd=False) as stderr:
            yield stdout, stderr

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(f"shoal: {text}", file=sys.stderr, flush=True)

    def note_start(self, pid: int, restarts: int) -> None:
        self._report.restarts = restarts
        self._write()

    def note_failure(self, status: int) -> None:
        self._report.status = status
        self._write()

    def _write(self) -> None:
        if self._path is not None:
            # The node mounts this one file, so another cannot take its place.
            with contextlib.suppress(OSError):
                self._path.write_text(json.dumps(dataclasses.asdict(self._report)))


def _served_port() -> int:
    """The task's port if it is a ps, or else 0."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        config = json.loads(os.environ["TF_CONFIG"])
        if config["task"]["type"] == "ps":
            return int(config["cluster"]["ps"][config["task"]["index"]].rpartition(":")[2])
    return 0


def keep(argv: list[str], max_restarts: int, forgive_after: float, report: Path | None) -> int:
    """Gives the container's status, which is below 128 unless the task deserves another pod."""
    earlier = os.environ.get(EARLIER_PODS, "")
    order = Order(
        argv,
        ".",
        max_restarts=max_restarts,
        forgive_after=forgive_after,
        earlier_restarts=int(earlier) if earlier.isdecimal() else 0,
        is_task=True,
        served_port=_served_port(),
    )
    keeper, journal = Keeper(None, _GRACE_SECONDS), _ContainerJournal(report)
    try:
        status = keeper.run_with_restarts(order, journal)
        is_stopped = keeper.must_stop()
        if status == 0 and order.served_port:  # Something that it has started may be serving.
            keeper.wait_for_descendants()
    finally:
        keeper.end_descendants()
    if status == 0:
        return 0
    if is_stopped:
        return 128 + signal.SIGTERM
    journal.note_failure(status)
    if status < 128:
        return status
    journal.say(f"status {status}, and no restart is left")
    return 1
