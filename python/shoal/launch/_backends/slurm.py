"""A Slurm batch job, which ends by itself. Its nodes must see the record's folder."""

import os
import re
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

from shoal.launch._agent.files import (
    ask_to_stop,
    create_run,
    is_asked_to_stop,
    read_json,
    wait_for,
    write_json,
    write_text,
)
from shoal.launch._agent.install import expose
from shoal.launch._agent.keeper import GRACE_SECONDS, Keeper, record_ending
from shoal.launch._agent.requests import free_ports
from shoal.launch._backends.settings import Slurm
from shoal.launch._driver import Driver
from shoal.launch._plan import Plan, address
from shoal.launch._state import (
    STOPPED,
    HostRecord,
    Outcome,
    Record,
    TaskRecord,
    ending_of,
    from_fields,
    slug,
)
from shoal.launch._tools import (
    PACKAGE,
    LaunchError,
    command_calling,
    last_line,
    require,
    run_tool,
)

# The folder may be on a network file system, and the controller serves everybody.
_FILE_SECONDS = 0.25
_QUEUE_SECONDS = 5.0
_CANCEL_SECONDS = 120.0


def _run_of(record: Record, task: TaskRecord) -> Path:
    return record.task_folder(task) / "0"


def _load(folder: str) -> tuple[Record, Plan]:
    record = Record.read(Path(folder))
    if record is None or record.plan is None:
        raise LaunchError(f"{socket.gethostname()} does not see the job's folder {folder}")
    return record, from_fields(Plan, record.plan)


def _own_host() -> str:
    """A node's name in Slurm need not be one that resolves."""
    node = os.environ["SLURMD_NODENAME"]
    found = re.search(r"\bNodeAddr=(\S+)", run_tool(["scontrol", "show", "node", node]))
    return found[1] if found else node


def run_rank(folder: str) -> None:
    """One of srun's processes. Its rank gives its task, and the ranks swap addresses as files."""
    record, plan = _load(folder)
    rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
    task = record.tasks[rank]
    keeper = Keeper(record.task_folder(task))
    (port,) = free_ports(1, rank, size)
    place = {"address": address(_own_host(), port), "node": os.environ["SLURMD_NODENAME"]}
    write_json(record.task_folder(task) / "place.json", place)
    addresses = []
    for other in record.tasks:
        while (known := read_json(record.task_folder(other) / "place.json")) is None:
            if wait_for(keeper.must_stop, _FILE_SECONDS):
                return record_ending(_run_of(record, task), STOPPED.status, stopped=True)
        addresses.append(known["address"])
    order = plan.order(
        record.name,
        task.name,
        plan.cluster(addresses),
        folder=plan.folder,
        token_file=str(record.folder / "token"),
        paths=record.hosts[0].paths,
    )
    return keeper.keep_to_the_end(_run_of(record, task), order)


def run_batch(folder: str) -> int:
    """The batch script: starts the ranks, and ends them when the job is over."""
    record, plan = _load(folder)
    command = ["srun", f"--ntasks={len(record.tasks)}", "--export=ALL", "--kill-on-bad-exit=1"]
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):  # Some releases of srun do not inherit it.
        command.append(f"--cpus-per-task={cpus}")
    srun = subprocess.Popen([*command, "--wait=0", *command_calling(run_rank, folder)])

    def judge() -> Outcome | None:
        return plan.judge({task.name: ending_of(_run_of(record, task)) for task in record.tasks})

    wait_for(lambda: judge() or srun.poll() is not None, float("inf"), _FILE_SECONDS)
    time.sleep(_FILE_SECONDS)
    outcome = judge() or Outcome("failed", srun.wait() or 1, cause=_last_words(record))
    if outcome == STOPPED and not any(
        is_asked_to_stop(record.task_folder(t)) for t in record.tasks
    ):
        outcome = Outcome("failed", STOPPED.status, cause=_last_words(record))
    for task in record.tasks:
        ask_to_stop(record.task_folder(task))
    wait_for(lambda: srun.poll() is not None, 3 * GRACE_SECONDS)
    record.conclude(outcome)
    return outcome.status


def _last_words(record: Record) -> str:
    log = record.folder / "slurm.log"
    if not log.exists():
        return f"Slurm ended it before it wrote to {record.folder}, which the nodes must share"
    words = log.read_bytes()
    verdict = re.search(rb"\*\*\* (.*) \*\*\*", words)  # As for a time limit.
    return f"Slurm ended it: {last_line(verdict[1] if verdict else words) or 'no reason was given'}"


class SlurmDriver(Driver[Slurm]):
    poll_seconds = _FILE_SECONDS
    _next_look = 0.0

    def check(self) -> None:
        for tool in ("sbatch", "squeue", "scancel"):
            require(tool)

    def _submission(self) -> list[str]:
        # The log is redirected by the script, as --output gives meanings to % and \.
        return [
            "sbatch",
            f"--job-name={slug(self.record.name)}",
            *self.settings.sbatch,
            f"--ntasks={len(self.record.tasks)}",
            "--export=ALL",
            "--no-requeue",
            "--output=/dev/null",
            "--parsable",
        ]

    def _script(self) -> str:
        command = shlex.join(command_calling(run_batch, self.record.folder))
        return f"#!/bin/sh\nexec {command} >{shlex.quote(str(self.record.folder))}/slurm.log 2>&1\n"

    def describe(self) -> str:
        return (
            f"{shlex.join(self._submission())} <<'END'\n{self._script()}END\n{self.plan.sketch()}"
        )

    def launch(self) -> None:
        record = self.record
        paths = expose(record.folder, sys.executable, str(PACKAGE))
        record.hosts = [HostRecord("", "", "", self.plan.folder, str(record.folder), paths)]
        record.save()
        self.new_token()
        for task in record.tasks:
            create_run(_run_of(record, task))
        write_text(record.folder / "batch.sh", self._script())
        reply = run_tool([*self._submission(), str(record.folder / "batch.sh")])
        if not (job := reply.strip().partition(";")[0]).isdigit():
            raise LaunchError(f"sbatch gave no job id, but {reply.strip()!r}")
        self.remember(job=job)

    def _is_queued(self) -> bool:
        try:
            return bool(run_tool(["squeue", "-h", "-o%T", "-j", self.record.resources["job"]]))
        except LaunchError as error:
            if "Invalid job id" in str(error):  # It ended long ago.
                return False
            raise

    def poll(self) -> Outcome | None:
        if time.monotonic() < self._next_look:
            return self.record.outcome()
        self._next_look = time.monotonic() + _QUEUE_SECONDS
        if self._is_queued():
            return self.record.outcome()
        return self.record.outcome() or Outcome("failed", 1, cause=_last_words(self.record))

    def stop(self) -> None:
        if "job" not in self.record.resources or not self._is_queued():
            return
        job = self.record.resources["job"]
        for task in self.record.tasks:
            ask_to_stop(self.record.task_folder(task))
        # One that has an outcome is ending by itself, and Slurm should record that status.
        if self.record.outcome() and wait_for(self._has_left, _QUEUE_SECONDS, _FILE_SECONDS):
            return
        run_tool(["scancel", "--quiet", job])
        if not wait_for(self._has_left, _CANCEL_SECONDS, 2 * _FILE_SECONDS):
            raise LaunchError(f"Slurm has not ended its job {job}")

    def _has_left(self) -> bool:
        return not self._is_queued()

    def attach_command(self, task: TaskRecord) -> list[str]:
        place = read_json(self.record.task_folder(task) / "place.json")
        if place is None:
            raise LaunchError(f"Slurm has not started its job {self.record.resources['job']} yet")
        where = [f"--jobid={self.record.resources['job']}", f"--nodelist={place['node']}"]
        shell = os.environ.get("SHELL", "/bin/sh")
        return [
            "srun",
            *where,
            "-N1",
            "-n1",
            "--overlap",
            f"--chdir={self.plan.folder}",
            "--pty",
            shell,
        ]
