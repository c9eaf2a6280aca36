"""What the backends that give a shell have in common, and the simplest of them."""

import abc
import contextlib
import dataclasses
import os
import shlex
import sys
import time
from pathlib import Path

from shoal.launch._agent.files import create_run, is_asked_to_stop, write_text
from shoal.launch._agent.keeper import Order, record_ending
from shoal.launch._agent.requests import Output, stop_tasks
from shoal.launch._backends.host import Host, this_host
from shoal.launch._backends.settings import Local
from shoal.launch._driver import Driver, Settings
from shoal.launch._plan import EVALUATOR, address, visit
from shoal.launch._state import LOST, HostRecord, Outcome, TaskRecord, ending_of, poll_run, slug
from shoal.launch._tools import PACKAGE, LaunchError, in_parallel

# For the news of an earlier ending to arrive from another host.
_SETTLING_SECONDS = 0.3


class ShellDriver(Driver[Settings]):
    """Runs commands on hosts. Its own ways are those of this machine."""

    @abc.abstractmethod
    def describe_place(self) -> str:
        """The first lines of a dry run."""

    def find_hosts(self) -> list[HostRecord]:
        return [HostRecord("", "127.0.0.1")]

    def host(self, record: HostRecord) -> Host:
        return this_host()

    def find_shoal(self, record: HostRecord) -> dict[str, str]:
        """The host's `python` that has Shoal, and the folder of the `package`."""
        return {"python": sys.executable, "package": str(PACKAGE)}

    def working_folder(self, given: str) -> str:
        return os.path.abspath(os.path.expanduser(given))

    def control_folder(self, index: int) -> str:
        return str(self.record.folder)

    def start_keeper(self, task: TaskRecord, run: Path, order: Order, title: str) -> None:
        this_host().ask("start", run=str(run), order=dataclasses.asdict(order))

    def deploy(self) -> list[str]:
        """Acquires hosts that have the plan's files, and gives its command as they see it."""
        self.acquire(self.plan.folder)
        return self.plan.command

    def share_token(self, token: str) -> None:
        """Puts it in each host's control folder."""

    def stop_tasks(self, tasks: list[TaskRecord]) -> None:
        try:
            stop_tasks([str(self.record.task_folder(task)) for task in tasks])
        except OSError as error:
            raise LaunchError(str(error)) from None
        for run in (run for task in tasks for run in self.record.runs(task)):
            if ending_of(run) is None:
                (run / "order.json").unlink(missing_ok=True)
                record_ending(run, LOST, stopped=True)

    def acquire(self, folder: str | None) -> None:
        """Gives each task a host that has Shoal and the working folder, and a port."""
        record = self.record
        record.hosts = self.find_hosts()[: len(record.tasks)]
        for index, task in enumerate(record.tasks):
            task.host = index % len(record.hosts)
            record.task_folder(task).mkdir(parents=True)

        def prepare(index: int) -> None:
            host = record.hosts[index]
            tasks = [task for task in record.tasks if task.host == index]
            prepared = self.host(host).ask(
                "prepare",
                control=self.control_folder(index),
                folder=folder or f"shoal-jobs/{slug(record.name)}",
                ports=[len(tasks), index, len(record.hosts)],
                **self.find_shoal(host),
            )
            host.control, host.folder = prepared["control"], prepared["folder"]
            host.paths = prepared["paths"]
            for task, port in zip(tasks, prepared["ports"], strict=True):
                task.port = port

        try:
            in_parallel(prepare, range(len(record.hosts)))
        finally:
            record.save()

    def start(self, task: TaskRecord, order: Order, title: str) -> Path:
        """Gives the run's folder on this machine."""
        folder = self.record.task_folder(task)
        if is_asked_to_stop(folder):
            raise LaunchError(f"task {task.name} of job {self.record.name!r} has been stopped")
        run = _new_run(folder, len(self.record.runs(task)))
        write_text(run / "command", title + "\n")
        try:
            self.start_keeper(task, run, order, title)
        except LaunchError:
            record_ending(run, LOST)
            raise
        return run

    def describe(self) -> str:
        return f"{self.describe_place()}\n{self.plan.sketch()}"

    def launch(self) -> None:
        record = self.record
        plan = dataclasses.replace(self.plan, command=self.deploy())
        self.share_token(self.new_token())
        cluster = plan.cluster([address(record.hosts[t.host].ip, t.port) for t in record.tasks])

        def start(task: TaskRecord) -> None:
            host = record.hosts[task.host]
            order = plan.order(
                record.name,
                task.name,
                cluster,
                folder=host.folder,
                token_file=os.path.join(host.control, "token"),
                paths=host.paths,
            )
            self.start(task, order, shlex.join(order.argv))

        in_parallel(start, record.tasks)

    def addresses(self) -> list[str]:
        serving = [task for task in self.record.tasks if not task.name.startswith(EVALUATOR)]
        if not all(task.port for task in serving):
            raise LaunchError(f"the job {self.record.name!r} has not started yet")
        return [address(self.record.hosts[task.host].ip, task.port) for task in serving]

    def run_beside_tasks(self, words: list[str]) -> Output:
        def ask(host: HostRecord) -> Output:
            order = visit(words, os.path.join(host.control, "token"), host.paths)
            return Output(*self.host(host).ask("run", order=order))

        for host in self.record.hosts[:-1]:
            with contextlib.suppress(LaunchError):
                return ask(host)
        return ask(self.record.hosts[-1])

    def _judge(self) -> Outcome | None:
        runs = {task.name: self.record.task_folder(task) / "0" for task in self.record.tasks}
        return self.plan.judge({name: poll_run(run) for name, run in runs.items()})

    def poll(self) -> Outcome | None:
        if self._judge() is None:
            return None
        time.sleep(_SETTLING_SECONDS)
        return self._judge()

    def stop(self) -> None:
        self.stop_tasks(self.record.tasks)


def _new_run(task: Path, number: int) -> Path:
    while True:
        try:
            create_run(task / str(number))
        except FileExistsError:  # Another thread or process was quicker.
            number += 1
        else:
            return task / str(number)


class LocalDriver(ShellDriver[Local]):
    def describe_place(self) -> str:
        return f"Processes on this machine, in {self.plan.folder}"

    def attach_command(self, task: TaskRecord) -> list[str]:
        return ["shoal", "logs", "--follow", "--", self.record.name, task.name]
