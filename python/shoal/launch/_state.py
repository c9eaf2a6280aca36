"""A job's record on disk. docs/launcher.md describes the format, which later releases must read."""

import dataclasses
import hashlib
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from shoal.launch._agent.files import is_locked, read_json, runs_of, write_json, write_last_json
from shoal.launch._tools import LaunchError

VERSION = 1
# The status of a run whose keeper, or whose host, went away without a word.
LOST = 255

_T = TypeVar("_T")


def state_folder() -> Path:
    if given := os.environ.get("SHOAL_STATE_DIR"):
        return Path(given).absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "shoal"


def slug(name: str, plain: str = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,62}") -> str:
    """The name itself if it is `plain`, or else a DNS label that stands for it."""
    if re.fullmatch(plain, name):
        return name
    words = re.sub("[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")[:30].rstrip("-")
    return f"{words or 'job'}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"


def job_folder(name: str) -> Path:
    return state_folder() / "jobs" / slug(name)


def from_fields(kind: type[_T], stored: dict[str, Any]) -> _T:
    """Passes over the keys that a later release has added."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in stored.items() if key in known})


@dataclasses.dataclass
class HostRecord:
    destination: str  # For ssh.
    ip: str  # For the other tasks.
    instance: str = ""
    folder: str = ""  # Where commands run.
    control: str = ""  # Where their logs and the token are.
    paths: dict[str, list[str]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class TaskRecord:
    name: str
    host: int = 0
    port: int = 0


@dataclasses.dataclass(frozen=True)
class Ending:
    """How a run ended."""

    status: int
    stopped: bool = False
    time: float = float("inf")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    state: str  # "succeeded", "failed" or "stopped".
    status: int
    task: str = ""  # The one that failed.
    cause: str = ""  # If no task did.
    trouble: str = ""  # Why some of it may still run.


STOPPED = Outcome("stopped", 143)


def ending_of(run: Path) -> Ending | None:
    stored = read_json(run / "ending.json")
    return None if stored is None else from_fields(Ending, stored)


def poll_run(run: Path) -> Ending | None:
    """None while it runs, or waits for its turn in a window."""
    is_kept = is_locked(run) or is_locked(run.parent)
    return ending_of(run) or (None if is_kept else Ending(LOST))


@dataclasses.dataclass
class Record:
    folder: Path
    name: str
    id: str
    created: str
    backend: str
    settings: dict[str, Any]
    tasks: list[TaskRecord]
    hosts: list[HostRecord] = dataclasses.field(default_factory=list)
    plan: dict[str, Any] | None = None  # What `shoal launch` was asked; None from the library.
    resources: dict[str, Any] = dataclasses.field(default_factory=dict)  # The backend's own.

    @staticmethod
    def read(folder: Path) -> "Record | None":
        path = folder / "job.json"
        try:
            if (stored := read_json(path)) is None:
                return None
            if stored["version"] > VERSION:
                raise LaunchError(
                    f"{path} has version {stored['version']}, which needs a later release of Shoal"
                )
            stored["tasks"] = [from_fields(TaskRecord, task) for task in stored["tasks"]]
            stored["hosts"] = [from_fields(HostRecord, host) for host in stored["hosts"]]
            return from_fields(Record, {**stored, "folder": folder})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LaunchError(f"{path} is damaged: {error!r}") from None

    @staticmethod
    def named(name: str) -> "Record":
        if record := Record.read(job_folder(name)):
            return record
        raise LaunchError(f"there is no job {name!r}; `shoal jobs` lists them")

    def is_current(self) -> bool:
        """False once the job is forgotten, even if another has taken its name."""
        stored = Record.read(self.folder)
        return stored is not None and stored.id == self.id

    def save(self) -> None:
        stored = dataclasses.asdict(self)
        del stored["folder"]
        write_json(self.folder / "job.json", {"version": VERSION, **stored})

    def task_named(self, name: str) -> TaskRecord:
        """`worker-0` may also be spelt `worker:0`, `/job:worker/task:0` or, if alone, `worker`."""
        wanted = re.sub("/task:|[:/]", "-", name.removeprefix("/job:"))
        found = [task for task in self.tasks if wanted in (task.name, task.name.partition("-")[0])]
        if len(found) != 1:
            names = ", ".join(task.name for task in self.tasks)
            raise LaunchError(f"job {self.name!r} has no task {name!r}, only {names}")
        return found[0]

    def task_folder(self, task: TaskRecord) -> Path:
        return self.folder / "tasks" / task.name

    def runs(self, task: TaskRecord) -> list[Path]:
        return runs_of(self.task_folder(task))

    def outcome(self) -> Outcome | None:
        stored = read_json(self.folder / "outcome.json")
        return None if stored is None else from_fields(Outcome, stored)

    def conclude(self, outcome: Outcome) -> None:
        write_last_json(self.folder / "outcome.json", dataclasses.asdict(outcome))

    def state(self) -> str:
        """An outcome's state, or "running", "idle" or "unwatched"."""
        is_held = is_locked(self.folder)
        if self.plan is not None and is_held:
            return "running"
        if outcome := self.outcome():
            return "unwatched" if outcome.trouble else outcome.state
        if self.plan is not None:
            return "unwatched"
        runs = [run for task in self.tasks for run in self.runs(task)]
        if any(is_locked(run) or poll_run(run) is None for run in runs):
            return "running"
        return "idle" if all(map(ending_of, runs)) else "unwatched"

    def is_in_use(self) -> bool:
        return is_locked(self.folder) or self.state() in ("running", "unwatched")
