"""Copies a remote run's output and ending into its local folder, from a process of its own."""

import contextlib
import json
import subprocess
import time
from pathlib import Path

from shoal.launch._agent.files import hold_lock, is_asked_to_stop
from shoal.launch._agent.keeper import record_ending
from shoal.launch._backends.host import Host
from shoal.launch._tools import LaunchError, command_calling, start_detached

_PATIENCE_SECONDS = 600.0
_RETRY_SECONDS = 1.0


def start_mirror(host: Host, remote_run: str, run: Path) -> None:
    command = command_calling(mirror, host.name, json.dumps(host.command), remote_run, run)
    with hold_lock(run) as lock:
        start_detached(command, stderr=subprocess.DEVNULL, pass_fds=[lock.fileno()])


def _append(log: Path, text: bytes) -> None:
    """A full disk here costs some of the log, but not the job."""
    with contextlib.suppress(OSError), log.open("ab") as file:
        file.write(text)


def mirror(name: str, command: str, remote_run: str, folder: str) -> None:
    """After a lost connection it goes on where it was."""
    host, run = Host(name, json.loads(command)), Path(folder)
    last_heard = time.monotonic()
    while True:
        offsets = {stream: (run / stream).stat().st_size for stream in ("stdout", "stderr")}
        try:
            with host.request("follow", run=remote_run, offsets=offsets) as replies:
                while "result" not in (reply := replies.next()):
                    last_heard = time.monotonic()
                    if not run.exists():
                        raise FileNotFoundError(run)
                    if "stream" in reply:
                        _append(run / reply["stream"], replies.stream.read(reply["size"]))
                    if ending := reply.get("ending"):
                        record_ending(run, ending["status"], ending["stopped"], ending["time"])
            return
        except LaunchError as error:
            if is_asked_to_stop(run.parent) or time.monotonic() - last_heard > _PATIENCE_SECONDS:
                _append(run / "stderr", f"shoal: {error}\n".encode())
                return
        time.sleep(_RETRY_SECONDS)
