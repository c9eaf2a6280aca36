"""Start a program as a cluster: here, over SSH, on EC2, Slurm or Kubernetes."""

import argparse
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from shoal._cli import _launch_flags
from shoal._cli._launcher import run_command
from shoal._v1.platform.terminal import print_error, printable
from shoal.launch import LaunchError, _logs
from shoal.launch._agent.files import Tail
from shoal.launch._backends.settings import Backend, Kubernetes
from shoal.launch._driver import Driver
from shoal.launch._life_cycle import NameInUse, draft, starting
from shoal.launch._plan import Plan
from shoal.launch._state import STOPPED, Record
from shoal.launch._supervisor import start_supervisor
from shoal.launch._tools import down_command

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _say(text: str) -> None:
    print_error(f"shoal launch: {text}")


def _default_name(plan: Plan) -> str:
    program, *arguments = plan.command
    if program == "-m" and arguments:
        return arguments[0]
    return "job" if program.startswith("-") else Path(program).stem or "job"


def _start(
    arguments: argparse.Namespace, backend: Backend, plan: Plan, name: str
) -> tuple[Driver[Any], subprocess.Popen[bytes]]:
    # Elsewhere a name leads to instances, a folder or objects, so another name is another job.
    may_rename = arguments.name is None and backend.kind in ("local", "tmux", "slurm")
    for number in itertools.count(1):
        driver = draft(name if number == 1 else f"{name}-{number}", backend, plan.tasks(), plan)
        try:
            with starting(driver, arguments.replace) as lock:
                driver.launch()
                return driver, start_supervisor(driver.record, lock, arguments.detach)
        except NameInUse:
            if not may_rename:
                raise
    raise AssertionError


def _follow(record: Record, supervisor: subprocess.Popen[bytes]) -> int | None:
    """Shows the logs until the job has gone. Gives the signal that ended it, if one did."""
    assert supervisor.stdin is not None
    lifeline = supervisor.stdin
    signals: list[int] = []
    complaints = Tail(record.folder / "supervisor.log")

    def goes_on() -> bool:
        is_running = supervisor.poll() is None
        if signals:
            lifeline.close()
        for line in b"".join(complaints.chunks()).decode(errors="replace").splitlines():
            _say(line)
        return is_running

    for number in _endings():
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        _logs.show(record, None, goes_on)
    finally:
        lifeline.close()
        supervisor.wait()
    return signals[0] if signals else None


def _endings() -> list[signal.Signals]:
    """Without SIGHUP under `nohup`."""
    is_ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [number for number in _ENDINGS if not (number == signal.SIGHUP and is_ignored)]


def _report(record: Record) -> int:
    down = down_command(record.name)
    outcome = record.outcome()
    if not record.is_current():
        _say("another command has ended the job")
        return STOPPED.status
    if outcome is None:
        raise LaunchError(f"the job is no longer watched, and may still run: end it with `{down}`")
    if outcome.task:
        lines = _logs.last_lines(record, record.task_named(outcome.task))
        ending = ". Its last lines:" if lines else ""
        _say(f"{outcome.task} failed with status {outcome.status}{ending}")
        sys.stderr.writelines(f"    {line}\n" for line in lines)
    elif outcome.state != "succeeded":
        _say(f"the job failed: {outcome.cause}" if outcome.cause else "the job was stopped")
    if outcome.trouble:
        _say(f"some tasks may still run, until `{down}`: {outcome.trouble}")
    return outcome.status


def _launch(flags: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    try:
        backend, plan = _launch_flags.backend_of(arguments), _launch_flags.plan_of(arguments)
    except ValueError as error:
        flags.exit(2, f"shoal launch: {printable(error)}\n")
    program = plan.command[0]
    is_in_image = isinstance(backend, Kubernetes)
    if program.endswith(".py") and not is_in_image and not os.path.isfile(program):
        flags.exit(2, f"shoal launch: there is no program {program!r}\n")
    name = _default_name(plan) if arguments.name is None else arguments.name
    if arguments.dry_run:
        description = draft(name, backend, plan.tasks(), plan).describe()
        print(*map(printable, description.split("\n")), sep="\n")
        return 0

    for number in _endings():
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    driver, supervisor = _start(arguments, backend, plan, name)
    record, status = driver.record, 0
    _say(f"started {record.name!r} on {backend.kind}: {', '.join(plan.tasks())}")
    try:
        if arguments.detach:
            print(printable(record.name))
        else:
            interruption = _follow(record, supervisor)
            status = _report(record)
            status = 128 + interruption if interruption else status
    finally:
        if record.is_current() and (costs := driver.costs()):
            _say(costs)
    return status


def main(argv: list[str]) -> int:
    flags = _launch_flags.parser(__doc__)
    words = _launch_flags.with_backup_mode_joined(flags, argv)
    return run_command(flags, words, lambda arguments: _launch(flags, arguments))
