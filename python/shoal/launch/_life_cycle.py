"""Gives a job its name and its record, and takes them away again."""

import contextlib
import dataclasses
import datetime
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import ask_to_stop, hold_lock, is_locked, reserve_space, wait_for
from shoal.launch._backends.aws import AwsDriver
from shoal.launch._backends.kubernetes import KubernetesDriver, TfJobDriver
from shoal.launch._backends.settings import BACKENDS, Backend
from shoal.launch._backends.shell import LocalDriver
from shoal.launch._backends.slurm import SlurmDriver
from shoal.launch._backends.ssh import SshDriver
from shoal.launch._backends.tmux import TmuxDriver
from shoal.launch._driver import Driver
from shoal.launch._plan import Plan
from shoal.launch._state import Outcome, Record, TaskRecord, from_fields, job_folder, state_folder
from shoal.launch._tools import LaunchError, down_command

_DRIVERS: dict[str, Callable[[Any, Record], Driver[Any]]] = {
    "local": LocalDriver,
    "tmux": TmuxDriver,
    "ssh": SshDriver,
    "aws": AwsDriver,
    "slurm": SlurmDriver,
    "kubernetes": KubernetesDriver,
    "tfjob": TfJobDriver,
}
_SUPERVISOR_SECONDS = 300.0


class NameInUse(LaunchError):
    pass


def driver_of(record: Record) -> Driver[Any]:
    if record.backend not in BACKENDS:
        raise LaunchError(f"job {record.name!r} is on {record.backend}, which this release lacks")
    return _DRIVERS[record.backend](from_fields(BACKENDS[record.backend], record.settings), record)


def draft(name: str, backend: Backend, tasks: list[str], plan: Plan | None = None) -> Driver[Any]:
    """A job that is not yet on disk, or anywhere else."""
    if not name or "\0" in name:
        raise LaunchError(f"a job cannot be named {name!r}")
    return driver_of(
        Record(
            job_folder(name),
            name,
            id=secrets.token_hex(6),
            created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            backend=backend.kind,
            settings={
                key: os.fspath(value) if isinstance(value, os.PathLike) else value
                for key, value in dataclasses.asdict(backend).items()
            },
            tasks=[TaskRecord(task) for task in tasks],
            plan=dataclasses.asdict(plan) if plan else None,
        )
    )


def dismiss_supervisor(record: Record) -> Driver[Any]:
    """Has it stop the job, if it is there. Gives the job as it has left it."""
    ask_to_stop(record.folder)
    if record.plan and not wait_for(lambda: not is_locked(record.folder), _SUPERVISOR_SECONDS):
        raise LaunchError(f"the process that watches job {record.name!r} does not end")
    return driver_of(Record.read(record.folder) or record)


def release(driver: Driver[Any], keeps_results: bool = True) -> None:
    """Ends the job, and gives its machines back once what it has written there is safe."""
    for note in driver.bring_results_home() if keeps_results else ():
        print_error(f"shoal: {note}")
    driver.release()


def forget(record: Record) -> None:
    """Other processes see the whole folder, or none of it, unless the disk is full."""
    aside = record.folder.parent.parent / f"forgotten-{secrets.token_hex(6)}"
    try:
        record.folder.rename(aside)
    except OSError:  # It has gone already, or the disk has no room for another name.
        aside = record.folder
    shutil.rmtree(aside, ignore_errors=True)


def _make_way(driver: Driver[Any], record: Record, replace: bool) -> None:
    down = down_command(record.name)
    if record.is_in_use() and not replace:
        raise NameInUse(
            f"the job {record.name!r} is running: end it with `{down}`, or use another name"
        )
    earlier = dismiss_supervisor(record)
    if driver.inherit(earlier):
        # An instance that has been stopped does not answer, and has no processes either.
        with contextlib.suppress(LaunchError):
            earlier.stop()
    elif earlier.costs() and not replace:
        raise NameInUse(f"the job {record.name!r} has instances {earlier.costs()}")
    elif record.outcome() is None or record.is_in_use() or earlier.costs():
        release(earlier)


def _claim(driver: Driver[Any], replace: bool) -> BinaryIO:
    record = driver.record
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    record.folder.parent.mkdir(0o700, exist_ok=True)
    with hold_lock(record.folder.parent):
        if earlier := Record.read(record.folder):
            _make_way(driver, earlier, replace)
        forget(record)
        record.folder.mkdir(0o700)
        lock = hold_lock(record.folder)
        record.save()
        reserve_space(record.folder)
        return lock


@contextlib.contextmanager
def starting(driver: Driver[Any], replace: bool) -> Iterator[BinaryIO]:
    """Takes the job's name, and gives its lock. If the block fails, what it made is removed."""
    driver.check()
    lock = _claim(driver, replace)
    try:
        yield lock
    except BaseException as error:
        with lock:
            trouble = ""
            try:
                driver.abandon()
            except LaunchError as second:
                trouble = (
                    f"cleaning up failed, so try `{down_command(driver.record.name)}`: {second}"
                )
            remains = [note for note in (trouble, driver.costs()) if note]
            if not remains:
                forget(driver.record)
                raise
            cause = str(error) if isinstance(error, Exception) else "the start was interrupted"
            driver.record.conclude(Outcome("failed", 1, cause=cause, trouble=trouble))
            raise LaunchError("; ".join([cause, *remains])) from error
