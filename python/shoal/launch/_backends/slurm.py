"""A Slurm batch job, which ends by itself. Its nodes must see the record's folder."""

import dataclasses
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
    is_listed,
    read_json,
    wait_for,
    write_json,
    write_text,
)
from shoal.launch._agent.install import expose
from shoal.launch._agent.keeper import GRACE_SECONDS, Keeper, record_ending
from shoal.launch._agent.requests import Output, free_ports, run_to_the_end
from shoal.launch._backends.settings import Slurm
from shoal.launch._backends.slurm_components import Component, components, joined
from shoal.launch._driver import Driver
from shoal.launch._plan import EVALUATOR, Plan, address, visit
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
_ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
          "PREEMPTED", "REVOKED", "TIMEOUT")  # fmt: skip
_ACCOUNT = r" JobState=(\w+) Reason=(.*?) Dependency=.*? ExitCode=(\d+):(\d+)"
# These filter what the tools see, or describe an allocation that the user's shell is in.
_SHELLS_SETTINGS = (
    "SCANCEL_",
    "SCONTROL_",
    "SLURM_",
    "SQUEUE_",
    "SRUN_",
    "SBATCH_ARRAY",
    "SBATCH_WAIT",
)
_WAYS_TO_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
# In a job of several components, Slurm gives one component's value of these to all of them.
# Each one's own is in a variable whose name ends in _HET_GROUP_ and its number.
_OF_A_COMPONENT = ("SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE")


@dataclasses.dataclass(frozen=True)
class _Account:
    """What Slurm says of a job."""

    state: str
    reason: str
    status: int


def _environment(*kept: str) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in (*_WAYS_TO_SLURM, *kept) or not name.startswith(_SHELLS_SETTINGS)
    }


def _run_of(record: Record, task: TaskRecord) -> Path:
    return record.task_folder(task) / "0"


def _load(folder: str) -> tuple[Record, Plan]:
    record = Record.read(Path(folder))
    if record is None or record.plan is None:
        raise LaunchError(f"{socket.gethostname()} does not see the job's folder {folder}")
    return record, from_fields(Plan, record.plan)


def _components(record: Record, plan: Plan) -> list[Component]:
    return components(from_fields(Slurm, record.settings), plan)


def _own_host() -> str:
    """A node's name in Slurm need not be one that resolves."""
    node = os.environ["SLURMD_NODENAME"]
    found = re.search(r"\bNodeAddr=(\S+)", run_tool(["scontrol", "show", "node", node]))
    return found[1] if found else node


def run_rank(folder: str) -> None:
    """One of srun's processes. Its rank gives its task, and the ranks swap addresses as files."""
    record, plan = _load(folder)
    rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
    own = _components(record, plan)
    group, name = [(group, name) for group, each in enumerate(own) for name in each.tasks][rank]
    task = record.task_named(name)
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
    if len(own) > 1:
        amounts = {x: os.environ.get(f"{x}_HET_GROUP_{group}") for x in _OF_A_COMPONENT}
        order.env = amounts | order.env
    return keeper.keep_to_the_end(_run_of(record, task), order)


def _start_ranks(record: Record, plan: Plan) -> subprocess.Popen[bytes]:
    """They are one step, whose ranks run on from one component to the next."""
    own, parts, env = _components(record, plan), [], dict(os.environ)
    for group, component in enumerate(own):
        words = [f"--ntasks={len(component.tasks)}", "--export=ALL", "--kill-on-bad-exit=1"]
        suffix = ""
        if len(own) > 1:
            words.append(f"--het-group={group}")
            suffix = f"_HET_GROUP_{group}"
            env = {name: value for name, value in env.items() if name not in _OF_A_COMPONENT}
        if cpus := env.get(f"SLURM_CPUS_PER_TASK{suffix}"):  # Some releases of srun ignore it.
            words.append(f"--cpus-per-task={cpus}")
        parts.append([*words, "--wait=0", *command_calling(run_rank, record.folder)])
    return subprocess.Popen(["srun", *joined(parts)], env=env)


def run_batch(folder: str) -> int:
    """The batch script: starts the ranks, and ends them when the job is over."""
    record, plan = _load(folder)
    srun = _start_ranks(record, plan)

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
    if not is_listed(log):
        return f"Slurm ended it before it wrote to {record.folder}, which the nodes must share"
    words = log.read_bytes()
    verdict = re.search(rb"\*\*\* (.*) \*\*\*", words)  # As for a time limit.
    return f"Slurm ended it: {last_line(verdict[1] if verdict else words) or 'no reason was given'}"


class SlurmDriver(Driver[Slurm]):
    poll_seconds = _FILE_SECONDS
    _next_look = 0.0

    def check(self) -> None:
        for tool in ("sbatch", "scancel", "scontrol"):
            require(tool)

    def _submission(self) -> list[str]:
        name = f"--job-name={slug(self.record.name)}"
        # The log is redirected by the script, as --output gives meanings to % and \.
        fixed = ["--export=ALL", "--no-requeue", "--output=/dev/null", "--parsable"]
        parts = [
            [name, *component.flags, f"--ntasks={len(component.tasks)}", *fixed]
            for component in components(self.settings, self.plan)
        ]
        return ["sbatch", *joined(parts)]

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
        command = [*self._submission(), str(record.folder / "batch.sh")]
        reply = run_tool(command, env=_environment("SLURM_CLUSTERS"))
        job, _, cluster = reply.strip().partition(";")
        if not job.isdigit():
            raise LaunchError(f"sbatch gave no job id, but {reply.strip()!r}")
        self.remember(job=job, cluster=cluster, conf=os.environ.get("SLURM_CONF"))

    def _cluster_flags(self) -> list[str]:
        cluster = self.record.resources.get("cluster")
        return [f"--clusters={cluster}"] if cluster else []

    def _run(self, tool: str, *words: str) -> str:
        conf = self.record.resources.get("conf")
        env = _environment() | ({"SLURM_CONF": conf} if conf else {})
        return run_tool([tool, *self._cluster_flags(), *words], env=env)

    def _account(self) -> _Account | None:
        """None once Slurm has forgotten the job, some minutes after its end."""
        try:
            text = self._run("scontrol", "--all", "-o", "show", "job", self.record.resources["job"])
        except LaunchError as error:
            if "Invalid job id" in str(error):
                return None
            raise
        # Each component has a line. The first has the batch script, but any may hold the job up.
        found = re.findall(_ACCOUNT, text)
        if not found:
            raise LaunchError(f"scontrol gave no job, but {text[:200]!r}")
        first_state, _, code, number = found[0]
        # The job has ended only once every component has.
        state = next((own for own, *_ in found if own not in _ENDED), first_state)
        reasons = dict.fromkeys(reason for _, reason, *_ in found if reason != "None")
        return _Account(state, ", ".join(reasons), 128 + int(number) if int(number) else int(code))

    def _is_queued(self) -> bool:
        return (account := self._account()) is not None and account.state not in _ENDED

    def poll(self) -> Outcome | None:
        if time.monotonic() < self._next_look:
            return self.record.outcome()
        self._next_look = time.monotonic() + _QUEUE_SECONDS
        account = self._account()
        is_held = account and account.state in ("PENDING", "SUSPENDED") and account.reason
        self.say_why_it_waits(
            f"Slurm holds the job: {account.reason}" if account and is_held else ""
        )
        if (outcome := self.record.outcome()) or (account and account.state not in _ENDED):
            return outcome
        if account and account.state == "COMPLETED":
            return Outcome("succeeded", 0)
        state = f" ({account.state})" if account else ""
        status = account.status if account else 0
        return Outcome("failed", status or 1, cause=_last_words(self.record) + state)

    def stop(self) -> None:
        if "job" not in self.record.resources or not self._is_queued():
            return
        job = self.record.resources["job"]
        for task in self.record.tasks:
            ask_to_stop(self.record.task_folder(task))
        # One that has an outcome is ending by itself, and Slurm should record that status.
        if self.record.outcome() and wait_for(self._has_left, _QUEUE_SECONDS, _FILE_SECONDS):
            return
        self._run("scancel", "--quiet", job)
        if not wait_for(self._has_left, _CANCEL_SECONDS, 2 * _FILE_SECONDS):
            raise LaunchError(f"Slurm has not ended its job {job}")

    def _has_left(self) -> bool:
        return not self._is_queued()

    def addresses(self) -> list[str]:
        serving = [task for task in self.record.tasks if not task.name.startswith(EVALUATOR)]
        places = [read_json(self.record.task_folder(task) / "place.json") for task in serving]
        if None in places:
            raise LaunchError(f"Slurm has not started the job {self.record.name!r} yet")
        return [place["address"] for place in places]

    def run_beside_tasks(self, words: list[str]) -> Output:
        token_file = str(self.record.folder / "token")
        return run_to_the_end(visit(words, token_file, self.record.hosts[0].paths))

    def attach_command(self, task: TaskRecord) -> list[str]:
        place = read_json(self.record.task_folder(task) / "place.json")
        if place is None:
            raise LaunchError(f"Slurm has not started its job {self.record.resources['job']} yet")
        where = [f"--jobid={self.record.resources['job']}", f"--nodelist={place['node']}"]
        if len(own := components(self.settings, self.plan)) > 1:
            where += [f"--het-group={n}" for n, each in enumerate(own) if task.name in each.tasks]
        shell = os.environ.get("SHELL", "/bin/sh")
        return [
            "srun",
            *self._cluster_flags(),
            *where,
            "-N1",
            "-n1",
            "--overlap",
            f"--chdir={self.plan.folder}",
            "--pty",
            shell,
        ]
