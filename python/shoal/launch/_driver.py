"""What the commands need of a backend."""

import abc
import contextlib
import secrets
import sys
from typing import Generic, TypeVar

from shoal.launch._agent.files import write_json, write_text
from shoal.launch._agent.requests import Output
from shoal.launch._plan import Plan
from shoal.launch._state import Outcome, Record, TaskRecord, from_fields

Settings = TypeVar("Settings")


class Driver(abc.ABC, Generic[Settings]):
    """Acts for one job. All that it knows is in the record, so any process can take over.

    Whatever it makes is saved in the record first. Failures are LaunchErrors.
    """

    poll_seconds = 0.05
    _obstacle = ""

    def __init__(self, settings: Settings, record: Record) -> None:
        self.settings, self.record = settings, record

    @property
    def plan(self) -> Plan:
        assert self.record.plan is not None
        return from_fields(Plan, self.record.plan)

    def remember(self, **resources: object) -> None:
        self.record.resources.update(resources)
        self.record.save()

    def new_token(self) -> str:
        token = secrets.token_hex(32)
        write_text(self.record.folder / "token", token)
        return token

    def say_why_it_waits(self, obstacle: str) -> None:
        """For `shoal launch` and `shoal jobs`. An empty one means that nothing is in the way."""
        if obstacle == self._obstacle:
            return
        self._obstacle = obstacle
        with contextlib.suppress(OSError):
            write_json(self.record.folder / "waiting.json", obstacle or None)
            if obstacle:
                print(obstacle, file=sys.stderr, flush=True)

    def check(self) -> None:
        """Refuses what cannot work, before anything is made or replaced."""
        return

    @abc.abstractmethod
    def describe(self) -> str:
        """What `launch` would make. Makes nothing, and holds no secret."""

    @abc.abstractmethod
    def launch(self) -> None:
        """Starts the plan's tasks."""

    @abc.abstractmethod
    def poll(self) -> Outcome | None:
        """None while the job goes on. Tasks' output reaches the record's folder meanwhile."""

    @abc.abstractmethod
    def stop(self) -> None:
        """Returns once the job's processes have gone. May be repeated."""

    def bring_results_home(self) -> list[str]:
        """Copies here what `release` would delete, and says what it has copied."""
        return []

    def release(self) -> None:
        """Gives back the machines, which outlast `stop`."""
        self.stop()

    def abandon(self) -> None:
        """Undoes a start that failed."""
        self.stop()

    def costs(self) -> str | None:
        """What is being paid for, until `release`."""
        return None

    def inherit(self, earlier: "Driver[object]") -> bool:
        """Takes over the machines of a job of the same name, if it can."""
        return False

    @abc.abstractmethod
    def addresses(self) -> list[str]:
        """Those of the cluster's tasks, as `run_beside_tasks` reaches them."""

    def untold_restarts(self, task: TaskRecord) -> int:
        """Those that the task's present process does not know of, and so does not report."""
        return 0

    @abc.abstractmethod
    def run_beside_tasks(self, words: list[str]) -> Output:
        """Runs one of Shoal's commands with the job's token, where its tasks admit it."""

    @abc.abstractmethod
    def attach_command(self, task: TaskRecord) -> list[str]:
        """Puts the user's terminal at the task."""
