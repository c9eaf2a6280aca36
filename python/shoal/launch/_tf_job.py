"""The interface of the `tmux` and `aws` modules that old launch scripts import."""

import contextlib
import json
import os
import pickle
import re
import shlex
import sys
import threading
import warnings
from pathlib import Path
from types import TracebackType
from typing import Any

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import Tail, wait_for
from shoal.launch._backends.aws import AwsDriver
from shoal.launch._backends.settings import Aws, Tmux
from shoal.launch._job import Job, Run, Task, create_job, open_job
from shoal.launch._life_cycle import dismiss_supervisor, forget
from shoal.launch._state import Record, job_folder, slug
from shoal.launch._tools import LaunchError

_AWS_PORT = 3000

# Runs $2 as if it were typed into the shell that ran the last command, whose state is in file $1.
_ONE_SHELL = r"""
_shoal_state=$1 _shoal_command=$2 _shoal_given=$'\n'$(compgen -v)$'\n'
set --
_shoal_save() {
  for _shoal_name in $(compgen -v); do
    [[ $_shoal_name =~ ^(_shoal_|BASH|FUNCNAME|PIPESTATUS) ]] && continue
    [[ $_shoal_given == *$'\n'$_shoal_name$'\n'* ]] || declare -p "$_shoal_name"
  done
  for _shoal_name in $_shoal_given; do
    [[ $_shoal_name =~ ^(BASH|COMP_|DIRSTACK) || -v $_shoal_name ]] || echo "unset $_shoal_name"
  done
  export -p
  declare -f
  printf 'cd %q\n' "$PWD"
}
source "$_shoal_state" 2>/dev/null
trap '_shoal_save >|"$_shoal_state"' EXIT
eval "$_shoal_command"
"""


def _open_quote(text: str) -> str:
    """The quotation mark that is still open at the end of a piece of shell, if any."""
    quote, escaped = "", False
    for character in text:
        if escaped:
            escaped = False
        elif character == "\\" and quote != "'":
            escaped = True
        elif character in "'\"" and quote in ("", character):
            quote = "" if quote else character
    return quote


def redirect(command: str, copies: dict[str, str]) -> str:
    """Makes a command that names uploaded files by their paths here name their copies instead."""
    if not copies:
        return command

    def copy_of(match: re.Match[str]) -> str:
        quote = _open_quote(command[: match.start()])
        return f"{quote}{shlex.quote(copies[match[0]])}{quote}"

    paths = "|".join(map(re.escape, sorted(copies, key=len, reverse=True)))
    return re.sub(rf"(?<![^\s'\"=<>;&|(`])(?:{paths})(?![^\s'\"/<>;&|)`])", copy_of, command)


def _show_in_one_line(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if isinstance(error, LaunchError):
        print_error(f"shoal: {error}")
    else:
        sys.__excepthook__(kind, error, trace)


def explain_failures() -> None:
    """These scripts know nothing of LaunchError, and a traceback would bury its one line."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _show_in_one_line


def _echo(run: Run) -> None:
    tails = [Tail(Path(run.stdout)), Tail(Path(run.stderr))]

    def has_ended() -> bool:
        status = run.poll()
        for tail in tails:
            sys.stdout.buffer.writelines(tail.chunks())
        sys.stdout.flush()
        return status is not None

    wait_for(has_ended, float("inf"))


class _OldTask:
    def __init__(self, job: "OldJob", task: Task) -> None:
        self.job, self.id, self.ip, self.port = job, task.index, task.ip, task.port
        self._task = task
        self._copies: dict[str, str] = {}

    @property
    def last_stdout(self) -> str | None:
        return self._task.last_stdout

    @property
    def last_stderr(self) -> str | None:
        return self._task.last_stderr

    @property
    def connect_instructions(self) -> str:
        return self._task.connect_instructions

    def wait_until_ready(self) -> None:
        self._task.wait_until_ready()


class TmuxTask(_OldTask):
    def upload(self, local_file: str) -> None:
        """The file is here already."""
        path = os.path.abspath(local_file)
        self._copies[path] = path

    def run(self, cmd: str) -> None:
        """Returns at once. Commands take turns, and each finds the shell as the last left it."""
        state = self._task._driver.record.folder / "tasks" / str(self.id) / "shell"
        words = [
            "bash",
            "--norc",
            "-c",
            _ONE_SHELL,
            "bash",
            str(state),
            redirect(cmd, self._copies),
        ]
        self._task._start(words, cmd)

    def tf_env_setup(self, full_cluster_spec: dict[str, list[str]], task_spec: Any) -> None:
        """Exports the task's view of the cluster: itself, and every task of the other roles."""
        role, index = task_spec["type"], task_spec["index"]
        cluster = {**full_cluster_spec, role: {index: full_cluster_spec[role][index]}}
        config = {"cluster": cluster, "task": task_spec}
        variables = {
            "TF_CONFIG_BASE16": json.dumps(config).encode().hex().upper(),
            "TF_PICKLE_BASE16": pickle.dumps(config).hex().upper(),
            "LOGDIR": self.job.logdir,
        }
        self.run(shlex.join(["export", *(f"{name}={x}" for name, x in variables.items())]))


class AwsTask(_OldTask):
    def __init__(self, job: "OldJob", task: Task) -> None:
        super().__init__(job, task)
        self.port, self.public_ip = _AWS_PORT, task._place.destination

    def upload(self, local_file: str, remote_file: str | None = None) -> None:
        self._copies[os.path.abspath(local_file)] = self._task.upload(local_file, remote_file)

    def _start(self, cmd: str) -> Run:
        return self._task.run(redirect(cmd, self._copies), block=False)

    def run(self, cmd: str, mirror_output: bool = False) -> None:
        """Returns at once. With `mirror_output`, this process stays to show the output."""
        run = self._start(cmd)
        if mirror_output:
            threading.Thread(target=_echo, args=[run]).start()

    def run_sync(self, cmd: str) -> tuple[str, str]:
        run = self._start(cmd)
        run.wait()
        stdout, stderr = (Path(p).read_text(errors="replace") for p in (run.stdout, run.stderr))
        return stdout, stderr


class OldJob:
    def __init__(self, job: Job, task_class: type[TmuxTask | AwsTask]) -> None:
        self.name, self._job = job.name, job
        self.tasks = [task_class(self, task) for task in job.tasks]

    @property
    def logdir(self) -> str:
        """Shared by the jobs whose names agree up to the last hyphen."""
        folder = Path.home() / "shoal-jobs" / slug(self.name.rpartition("-")[0] or self.name)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def wait_until_ready(self) -> None:
        self._job.wait_until_ready()


def tmux_job(name: str, num_tasks: int) -> OldJob:
    return OldJob(create_job(name, num_tasks, Tmux(), folder="."), TmuxTask)


def aws_job(
    name: str, num_tasks: int, instance_type: str | None = None, placement_group: str = ""
) -> OldJob:
    """Reuses the instances of an earlier job of this name, and lets its commands go on."""
    if placement_group:
        warnings.warn("placement_group is ignored", stacklevel=2)
    job = _running_aws_job(name, num_tasks)
    job = job or create_job(name, num_tasks, Aws(instance_type=instance_type), folder="~")
    print_error(f"shoal: {job._driver.costs()}")
    return OldJob(job, AwsTask)


def _running_aws_job(name: str, num_tasks: int) -> Job | None:
    with contextlib.suppress(LaunchError):
        job = open_job(name)
        if isinstance(job._driver, AwsDriver) and len(job.tasks) >= num_tasks:
            job.wait_until_ready(timeout=0)
            return job
    return None


def end_job(name: str) -> None:
    if record := Record.read(job_folder(name)):
        dismiss_supervisor(record).release()
        forget(record)
