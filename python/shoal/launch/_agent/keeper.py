"""The parent of a command: restarts it, records how it ended, and leaves none of it behind."""

import contextlib
import ctypes
import dataclasses
import itertools
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from shoal.launch._agent.files import (
    POLL_SECONDS,
    is_asked_to_stop,
    wait_for,
    write_last_json,
    write_text,
)

GRACE_SECONDS = 5.0  # Between SIGTERM and SIGKILL.
FORGIVE_SECONDS = 3600.0
_RESTART_SECONDS = 1.0
# Tasks that wait for a ps call on it over and over. Those that merely tidy up soon give up.
_MISSED_SECONDS = 8.0
_LONGEST_GAP_SECONDS = 3.0
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@dataclasses.dataclass
class Order:
    """A command to run."""

    argv: list[str]
    folder: str
    # Changes to the environment, in which None unsets.
    env: dict[str, str | None] = dataclasses.field(default_factory=dict)
    # Folders to put first in variables such as PATH.
    prepend: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # The environment to change, if not the keeper's own.
    base_env: dict[str, str] | None = None
    max_restarts: int = 0
    # An attempt that has run for this many seconds earns all the restarts back.
    forgive_after: float = FORGIVE_SECONDS
    # Those under earlier keepers, which count only towards SHOAL_RESTARTS.
    earlier_restarts: int = 0
    merge_output: bool = False
    # A task of a launched job has not succeeded if it was stopped, whatever its status.
    is_task: bool = False
    # Nor has a ps that exits while the job still calls on this port.
    served_port: int = 0

    def environment(self) -> dict[str, str]:
        changed = {**(os.environ if self.base_env is None else self.base_env), **self.env}
        env = {name: value for name, value in changed.items() if value is not None}
        for name, folders in self.prepend.items():
            env[name] = os.pathsep.join(filter(None, [*folders, env.get(name)]))
        return env


def record_ending(run: Path, status: int, stopped: bool = False, when: float | None = None) -> None:
    ending = {"status": status, "stopped": stopped, "time": when or time.time()}
    with contextlib.suppress(OSError):  # The run then counts as lost.
        write_last_json(run / "ending.json", ending)


def restarts_used(before: int, seconds: float, forgive_after: float) -> int:
    """With the one that a task needs which has failed after running for `seconds`."""
    return 1 if seconds >= forgive_after else before + 1


class Journal(Protocol):
    """Where a keeper puts its command's output and its own notes. A full disk fails no note."""

    def streams(self) -> contextlib.AbstractContextManager[tuple[BinaryIO, BinaryIO]]:
        """The standard output and the standard error of one attempt."""

    def say(self, text: str) -> None: ...

    def note_start(self, pid: int, restarts: int) -> None: ...


class _FolderJournal:
    def __init__(self, run: Path) -> None:
        self._run = run

    @contextlib.contextmanager
    def streams(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        with (self._run / "stdout").open("ab") as out, (self._run / "stderr").open("ab") as errors:
            yield out, errors

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError), (self._run / "stdout").open("a") as log:
            log.write(f"shoal: {text}\n")

    def note_start(self, pid: int, restarts: int) -> None:
        with contextlib.suppress(OSError):
            write_text(self._run / "pid", f"{pid}\n")


def _listen(port: int) -> socket.socket:
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", port))


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = Path("/proc", entry, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(entry))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


class Keeper:
    """Takes over this process. Orphans are adopted, so a command cannot escape by daemonising."""

    def __init__(self, task: Path | None, grace_seconds: float = GRACE_SECONDS) -> None:
        """A signal stops it, and so does a `stop` in the folder `task`."""
        self._task, self._grace_seconds = task, grace_seconds
        self._signalled = False
        self._child: subprocess.Popen[bytes] | None = None
        self._prctl = ctypes.CDLL(None).prctl
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        # Ctrl-C in a window is for the command. SIG_IGN would be inherited by it.
        signal.signal(signal.SIGINT, lambda *_: None)

    def _on_signal(self, *_: object) -> None:
        self._signalled = True

    def must_stop(self) -> bool:
        return self._signalled or (self._task is not None and is_asked_to_stop(self._task))

    def reap(self) -> bool:
        """Whether no descendant is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._child and ended[0] == self._child.pid:
                    self._child.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return True
        return False

    def _signal_all(self, *numbers: int) -> bool:
        for pid, number in itertools.product(_descendants(), numbers):
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        return self.reap()

    def end_descendants(self) -> None:
        if self.reap():
            return
        self._signal_all(signal.SIGTERM, signal.SIGCONT)
        if not wait_for(self.reap, self._grace_seconds):
            wait_for(lambda: self._signal_all(signal.SIGKILL), GRACE_SECONDS)

    def wait_for_descendants(self) -> None:
        wait_for(lambda: self.reap() or self.must_stop(), float("inf"))

    def _attempt(
        self, order: Order, restarts: int, journal: Journal, meanwhile: Callable[[], None]
    ) -> int:
        """Runs the command once, and gives its status as a shell would."""
        env = order.environment() | ({"SHOAL_RESTARTS": str(restarts)} if restarts else {})
        with journal.streams() as (stdout, stderr):
            errors = stdout if order.merge_output else stderr
            try:
                child = self._child = subprocess.Popen(
                    order.argv,
                    cwd=order.folder,
                    env=env,
                    stdout=stdout,
                    stderr=errors,
                    preexec_fn=lambda: self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
                )
            except (OSError, ValueError) as error:
                errors.write(os.fsencode(f"shoal: cannot run {order.argv[0]!r}: {error}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126
        journal.note_start(child.pid, restarts)
        while child.returncode is None and not self.must_stop():
            time.sleep(POLL_SECONDS)
            self.reap()
            meanwhile()
        was_stopped = child.returncode is None or self._signalled
        if child.returncode is None:
            self.end_descendants()
        code = -signal.SIGKILL if child.returncode is None else child.returncode
        if code == 0 and order.is_task and was_stopped:
            code = -signal.SIGTERM
        if code == 0 and order.served_port and self._is_missed(order.served_port, meanwhile):
            journal.say("this ps has exited with status 0, but the job still needs it")
            code = 1
        return 128 - code if code < 0 else code

    def _is_missed(self, port: int, meanwhile: Callable[[], None]) -> bool:
        """Stands in for a ps that has exited, until the job is over or keeps calling on it."""
        try:
            listener = _listen(port)
        except OSError:  # Something that it has started serves in its place.
            return False
        first = last = -_LONGEST_GAP_SECONDS
        with listener:
            listener.settimeout(POLL_SECONDS)
            while last - first < _MISSED_SECONDS and not self.must_stop():
                meanwhile()
                with contextlib.suppress(OSError):
                    listener.accept()[0].close()
                    now = time.monotonic()
                    first, last = now if now - last > _LONGEST_GAP_SECONDS else first, now
        return not self.must_stop()

    def run_with_restarts(
        self, order: Order, journal: Journal, meanwhile: Callable[[], None] = lambda: None
    ) -> int:
        """Runs the order until it succeeds, has no restart left, or is stopped."""
        used = 0
        for restarts in itertools.count(order.earlier_restarts):
            started = time.monotonic()
            status = self._attempt(order, restarts, journal, meanwhile)
            used = restarts_used(used, time.monotonic() - started, order.forgive_after)
            if status == 0 or used > order.max_restarts:
                break
            self.end_descendants()
            if wait_for(self.must_stop, _RESTART_SECONDS):
                break
            journal.say(f"status {status}; restart {used} of {order.max_restarts}")
        return status

    def keep(self, run: Path, order: Order, meanwhile: Callable[[], None] = lambda: None) -> None:
        """The output and the ending go to the folder `run`."""
        status = self.run_with_restarts(order, _FolderJournal(run), meanwhile)
        record_ending(run, status, stopped=status != 0 and self.must_stop())

    def keep_to_the_end(self, run: Path, order: Order) -> None:
        """Also stays for whatever the command has left in the background."""
        try:
            self.keep(run, order)
            self.wait_for_descendants()
        finally:
            self.end_descendants()
