"""A tmux session for a job, and a window for each task."""

import dataclasses
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from shoal.launch._agent.files import is_locked, wait_for, write_json
from shoal.launch._agent.keeper import Order
from shoal.launch._backends.console import console
from shoal.launch._backends.settings import Tmux
from shoal.launch._backends.shell import ShellDriver
from shoal.launch._state import TaskRecord, slug
from shoal.launch._tools import LaunchError, command_calling, require, run_tool

_OWNER = "@shoal-job"  # A session option, which holds the job's id.
_START_SECONDS = 60.0


def _literal(word: str) -> str:
    """tmux takes a semicolon at the end of a word for the end of a command."""
    return word[:-1] + r"\;" if word.endswith(";") else word


class TmuxDriver(ShellDriver[Tmux]):
    @property
    def _session(self) -> str:
        return slug(self.record.name)

    def _socket(self) -> str | None:
        chosen = self.settings.tmux_socket or os.environ.get("SHOAL_TMUX_SOCKET")
        return self.record.resources.get("socket") or (chosen and os.path.abspath(chosen))

    def _client(self) -> list[str]:
        return ["tmux", "-S", socket] if (socket := self._socket()) else ["tmux"]

    def _tmux(self, *words: str, then: Sequence[str] = ()) -> str:
        return run_tool([*self._client(), *map(_literal, words), *then]).removesuffix("\n")

    def _has_session(self) -> bool:
        command = [*self._client(), "has-session", "-t", f"={self._session}"]
        return subprocess.run(command, capture_output=True).returncode == 0

    def check(self) -> None:
        require("tmux")

    def describe_place(self) -> str:
        return f"The tmux session {self._session}, with a window for each task"

    def acquire(self, folder: str | None) -> None:
        if self._has_session():
            raise LaunchError(
                f"tmux already has a session {self._session!r}: end it, or choose another name"
            )
        super().acquire(folder)
        target = f"={self._session}:"
        for task in self.record.tasks:
            window = [
                "-d",
                "-n",
                task.name,
                *command_calling(console, self.record.task_folder(task)),
            ]
            if task is not self.record.tasks[0]:
                self._tmux("new-window", "-t", target, *window)
                continue
            # In the same call, as the user's settings may end a session that has no client.
            stay = [";", "set-option", "-t", target, "destroy-unattached", "off"]
            stay += [";", "set-option", "-s", "exit-unattached", "off"]
            session = ["new-session", "-s", self._session, "-PF#{socket_path}", *window]
            socket = self._tmux(*session, then=stay)
            self.remember(socket=socket)
            self._tmux("set-option", "-t", target, _OWNER, self.record.id)
            # Whatever the user's settings, a task's number is its window's.
            self._tmux("set-option", "-t", target, "base-index", "0")
            self._tmux("move-window", "-r", "-t", target)
        folders = [self.record.task_folder(task) for task in self.record.tasks]
        if not wait_for(lambda: all(map(is_locked, folders)), _START_SECONDS):
            raise LaunchError(f"the windows of the tmux session {self._session!r} did not start")

    def start_keeper(self, task: TaskRecord, run: Path, order: Order, title: str) -> None:
        if not is_locked(run.parent):
            raise LaunchError(f"the window of task {task.name} has been closed")
        # A window has the environment of whoever started the tmux server.
        order = dataclasses.replace(order, base_env=dict(os.environ))
        write_json(run / "order.json", {"title": title, "order": dataclasses.asdict(order)})

    def stop(self) -> None:
        super().stop()
        if "socket" not in self.record.resources:
            return
        try:
            target = f"={self._session}:"
            if self._tmux("show-options", "-qv", "-t", target, _OWNER) == self.record.id:
                self._tmux("kill-session", "-t", target)
        except LaunchError:
            pass  # The session has ended with its last window.

    def attach_command(self, task: TaskRecord) -> list[str]:
        inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == self._socket()
        window = f"{self._session}:{self.record.tasks.index(task)}"
        return [*self._client(), "switch-client" if inside else "attach", "-t", window]
