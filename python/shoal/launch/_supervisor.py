"""The process that waits for a launched job to be over, and then ends its other tasks."""

import contextlib
import dataclasses
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, BinaryIO

from shoal.launch._agent.files import POLL_SECONDS, is_asked_to_stop
from shoal.launch._driver import Driver
from shoal.launch._life_cycle import driver_of
from shoal.launch._state import STOPPED, Outcome, Record
from shoal.launch._tools import LaunchError, command_calling, start_detached


def start_supervisor(record: Record, lock: BinaryIO, detach: bool) -> subprocess.Popen[bytes]:
    """Unless detached, it stops the job when its standard input closes, as when this one dies."""
    with lock, (record.folder / "supervisor.log").open("ab") as log:
        return start_detached(
            command_calling(supervise, record.folder, "detached" if detach else "tied"),
            stdin=subprocess.DEVNULL if detach else subprocess.PIPE,
            stderr=log,
            pass_fds=[lock.fileno()],
        )


def _watch(driver: Driver[Any], lifelines: list[int]) -> Outcome:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    next_poll, complaint = 0.0, ""
    while not signals and not is_asked_to_stop(driver.record.folder):
        if time.monotonic() >= next_poll:
            try:
                if outcome := driver.poll():
                    return outcome
            except (LaunchError, OSError) as error:
                # A scheduler may be away, or the disk be full, for a while as the job goes on.
                if str(error) != complaint:
                    with contextlib.suppress(OSError):
                        print(complaint := str(error), file=sys.stderr, flush=True)
            next_poll = time.monotonic() + driver.poll_seconds
        if select.select(lifelines, [], [], POLL_SECONDS)[0]:
            break
    return STOPPED


def supervise(folder: str, tie: str) -> None:
    record = Record.read(Path(folder))
    assert record is not None
    driver = driver_of(record)
    outcome = _watch(driver, [sys.stdin.fileno()] if tie == "tied" else [])
    try:
        driver.stop()
    except (LaunchError, OSError) as error:
        outcome = dataclasses.replace(outcome, trouble=str(error))
    record.conclude(outcome)
