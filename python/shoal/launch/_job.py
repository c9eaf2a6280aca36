"""The library's jobs, tasks and runs."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, overload

from shoal.launch._agent.files import wait_for
from shoal.launch._agent.keeper import Order
from shoal.launch._backends.host import Host, Unreachable
from shoal.launch._backends.settings import Local, ShellBackend
from shoal.launch._backends.shell import ShellDriver
from shoal.launch._life_cycle import draft, driver_of, starting
from shoal.launch._state import STOPPED, Record, TaskRecord, poll_run
from shoal.launch._tools import LaunchError, in_parallel

_Path = str | os.PathLike[str]
_Command = str | Sequence[_Path]
_Env = Mapping[str, str] | None

_RETRY_SECONDS = 1.0


class Run:
    """A command that has been started. `stdout` and `stderr` are growing files on this machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.stdout, self.stderr = str(folder / "stdout"), str(folder / "stderr")

    def poll(self) -> int | None:
        """None while it runs. Signal N gives 128 + N, and a run that was lost gives 255."""
        ending = poll_run(self._folder)
        return ending.status if ending else None

    def wait(self, timeout: float | None = None) -> int:
        """The exit status. Raises TimeoutError, and leaves it running, after `timeout` seconds."""
        wait_for(lambda: self.poll() is not None, float("inf") if timeout is None else timeout)
        if (status := self.poll()) is None:
            raise TimeoutError(f"the command is still running after {timeout} s")
        return status


class Task:
    """A place to run commands. Relative paths on it start at `folder`."""

    def __init__(self, job: "Job", index: int) -> None:
        self.job, self.index = job, index
        self._driver = job._driver
        self._record: TaskRecord = self._driver.record.tasks[index]
        self._place = self._driver.record.hosts[self._record.host]
        # The address at which other tasks reach it, and a port that was free there.
        self.ip, self.port = self._place.ip, self._record.port
        self.folder = self._place.folder

    def _check_that_the_job_goes_on(self) -> None:
        if self._driver.record.outcome() or not self._driver.record.is_current():
            raise LaunchError(f"the job {self.job.name!r} has ended")

    def _host(self) -> Host:
        self._check_that_the_job_goes_on()
        return self._driver.host(self._place)

    def upload(self, local: _Path, remote: _Path | None = None) -> str:
        """Copies a file or a folder, by default under its own name. Gives the copy's full path."""
        source = Path(os.path.abspath(local))
        path = source.name if remote is None else os.fspath(remote)
        return self._host().upload(source, self.folder, path)

    def download(self, remote: _Path, local: _Path | None = None) -> str:
        """The reverse of `upload`."""
        destination = Path(Path(remote).name if local is None else local).absolute()
        return str(self._host().download(self.folder, os.fspath(remote), destination))

    @overload
    def run(self, command: _Command, *, block: Literal[True] = True, env: _Env = None) -> int: ...
    @overload
    def run(self, command: _Command, *, block: Literal[False], env: _Env = None) -> Run: ...
    def run(self, command: _Command, *, block: bool = True, env: _Env = None) -> int | Run:
        """Runs a string in bash, or a list of words with no shell. Gives the exit status, or a Run.

        In the command `python` and `shoal` are found, and `import tensorflow` gives Shoal. It goes
        on when this process ends.
        """
        if isinstance(command, str):
            argv, title = ["bash", "--norc", "-c", command], command
        else:
            argv = [os.fspath(word) for word in command]
            title = shlex.join(argv)
        run = self._start(argv, title, env)
        return run.wait() if block else run

    def _start(self, argv: list[str], title: str, env: _Env = None) -> Run:
        if not argv:
            raise LaunchError("the command has no words")
        self._check_that_the_job_goes_on()
        paths = dict(self._place.paths)
        paths["PYTHONPATH"] = [f"{paths['PYTHONPATH'][0]}/shoal/_aliases", *paths["PYTHONPATH"]]
        order = Order(argv, self.folder, {"PYTHONUNBUFFERED": "1", **(env or {})}, paths)
        return Run(self._driver.start(self._record, order, title))

    def _last_run(self) -> Run | None:
        runs = self._driver.record.runs(self._record)
        return Run(runs[-1]) if runs else None

    @property
    def last_stdout(self) -> str | None:
        """The `stdout` of the latest run."""
        return run.stdout if (run := self._last_run()) else None

    @property
    def last_stderr(self) -> str | None:
        return run.stderr if (run := self._last_run()) else None

    @property
    def connect_instructions(self) -> str:
        """A shell command that puts a terminal at the task."""
        return shlex.join(self._driver.attach_command(self._record))

    def wait_until_ready(self, timeout: float = 600.0) -> None:
        """Waits for the host to answer, as after a reboot."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                self._host().ask("ping")
                return
            except Unreachable:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def stop(self) -> None:
        """Ends its commands, and all that they have started. It takes no more."""
        if self._driver.record.is_current():
            self._driver.stop_tasks([self._record])


class Job:
    """Named tasks, from `create_job` or `open_job`. A `with` block stops it at its end."""

    def __init__(self, driver: ShellDriver[Any], lock: BinaryIO | None = None) -> None:
        self._driver, self._lock = driver, lock
        self.name = driver.record.name
        self.tasks = [Task(self, index) for index in range(len(driver.record.tasks))]

    def wait_until_ready(self, timeout: float = 600.0) -> None:
        in_parallel(lambda task: task.wait_until_ready(timeout), self.tasks)

    def stop(self) -> None:
        """Stops every task and terminates the job's instances. Its logs and its files here stay."""
        record = self._driver.record
        if record.is_current():
            self._driver.release()
            record.conclude(STOPPED)
        self._let_go()

    def _let_go(self) -> None:
        if self._lock:
            self._lock.close()

    def __del__(self) -> None:
        self._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def create_job(
    name: str,
    num_tasks: int = 1,
    backend: ShellBackend | None = None,
    *,
    folder: _Path | None = None,
    replace: bool = False,
) -> Job:
    """Makes a job, by default on this machine, and returns once its tasks are ready.

    `folder` is where commands run on each host, by default ~/shoal-jobs/NAME. It is never removed.
    A running job of the same name is an error, unless `replace` says to stop it.
    """
    if num_tasks < 1:
        raise LaunchError(f"a job needs at least one task, not {num_tasks}")
    driver = draft(name, backend or Local(), [str(index) for index in range(num_tasks)])
    assert isinstance(driver, ShellDriver)
    with starting(driver, replace) as lock:
        driver.acquire(None if folder is None else driver.working_folder(os.fspath(folder)))
    return Job(driver, lock)


def open_job(name: str) -> Job:
    """A job that `create_job` has made, in any process."""
    record = Record.named(name)
    driver = driver_of(record)
    if record.plan is not None or not isinstance(driver, ShellDriver):
        raise LaunchError(f"the job {name!r} was made by `shoal launch`, not by create_job")
    if record.outcome() or not record.hosts or not all(host.control for host in record.hosts):
        raise LaunchError(f"the job {name!r} has ended, or has not started")
    return Job(driver)
