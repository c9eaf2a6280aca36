"""What a host can be asked. A process serves one request, and user's text passes through no shell.

A request is a line of JSON, which an archive may follow. A reply is MARK and a line of JSON, which
the bytes that it announces may follow.
"""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from shoal.launch._agent.archive import pack, unpack
from shoal.launch._agent.files import (
    POLL_SECONDS,
    Tail,
    ask_to_stop,
    create_run,
    hold_lock,
    is_locked,
    read_json,
    runs_of,
    wait_for,
    write_text,
)
from shoal.launch._agent.install import expose, find, install, wheel_tag
from shoal.launch._agent.keeper import GRACE_SECONDS, Keeper, Order
from shoal.launch._agent.results import find_results, note_copies, pack_results

# Sets replies apart from whatever a login script prints.
MARK = b"\0shoal "
# Below the range from which Linux gives ports to outgoing connections.
PORTS = range(20000, 32768)
_HEARTBEAT_SECONDS = 5.0


def _reply(payload: bytes = b"", **fields: Any) -> None:
    sys.stdout.buffer.write(MARK + json.dumps(fields).encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


def free_ports(count: int, lane: int, lanes: int) -> list[int]:
    """Callers in different lanes never get the same port, though they may be on one machine."""
    candidates = list(PORTS[lane::lanes])
    random.shuffle(candidates)
    ports: list[int] = []
    while len(ports) < count:
        if not candidates:
            raise OSError(f"fewer than {count} ports are free from {PORTS[0]} to {PORTS[-1]}")
        with socket.socket() as probe:
            try:
                probe.bind(("", candidates.pop()))
            except OSError:
                continue
            ports.append(probe.getsockname()[1])
    return ports


def _wait_for_boot(seconds: float) -> None:
    if shutil.which("cloud-init"):
        command = ["cloud-init", "status", "--wait"]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)


def _find_shoal(version: str | None, digest: str) -> Any:
    return {"shoal": find(version, digest), "tag": wheel_tag()}


def _install(file_name: str, digest: str) -> Any:
    return install(sys.stdin.buffer, file_name, digest)


def _prepare(control: str, folder: str, python: str, package: str, ports: list[int]) -> Any:
    control_path, work = Path(control).expanduser(), Path.home() / Path(folder).expanduser()
    control_path.mkdir(0o700, parents=True, exist_ok=True)
    work.mkdir(parents=True, exist_ok=True)
    return {
        "control": str(control_path),
        "folder": str(work),
        "paths": expose(control_path, python, package),
        "ports": free_ports(*ports),
    }


def _write_secret(path: str, text: str) -> None:
    write_text(Path(path), text)


def _locate(folder: str, path: str) -> Path:
    return Path(folder, os.path.expanduser(path))


def _receive(folder: str, path: str, name: str | None, is_noted: bool) -> str:
    """A file, which has a `name`, goes inside `path` if that is a folder."""
    destination = _locate(folder, path)
    if name and (destination.is_dir() or path.endswith("/")):
        destination /= name
    copies = unpack(sys.stdin.buffer, destination)
    if is_noted:
        note_copies(Path(folder), copies)
    return str(destination)


def _send(folder: str, path: str) -> None:
    source = _locate(folder, path)
    source.stat()
    _reply(is_folder=source.is_dir())
    pack(source, sys.stdout.buffer)


def _send_results(folder: str) -> None:
    results = find_results(Path.home() / folder)
    _reply(count=len(results))
    if results:
        pack_results(results, sys.stdout.buffer)


def _start(run: str, order: dict[str, Any]) -> None:
    """Leaves a keeper behind, which depends on neither this process nor its connection."""
    folder = Path(run)
    if not folder.exists():
        create_run(folder)
    with hold_lock(folder):
        if os.fork() != 0:
            return
        try:
            os.setsid()
            os.chdir("/")
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for stream in (1, 2):
                os.dup2(os.open(folder / "stderr", os.O_WRONLY | os.O_APPEND), stream)
            Keeper(folder.parent).keep_to_the_end(folder, Order(**order))
        except Exception as error:
            print(f"shoal: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)


class Output(NamedTuple):
    stdout: str
    stderr: str


def run_to_the_end(order: dict[str, Any]) -> Output:
    given = Order(**order)
    done = subprocess.run(
        given.argv, cwd=given.folder, env=given.environment(), stdin=subprocess.DEVNULL,
        capture_output=True, text=True, errors="replace",
    )  # fmt: skip
    return Output(done.stdout, done.stderr)


def _follow(run: str, offsets: dict[str, int]) -> None:
    """Replies with a run's output and its ending, until nothing of it is left."""
    folder = Path(run)
    tails = {stream: Tail(folder / stream, offset) for stream, offset in offsets.items()}
    alive, reported, heartbeat = True, False, 0.0
    while alive:
        alive, ending = is_locked(folder), read_json(folder / "ending.json")
        for stream, tail in tails.items():
            for chunk in tail.chunks():
                _reply(chunk, stream=stream, size=len(chunk))
        if ending and not reported:
            _reply(ending=ending)
            reported = True
        if time.monotonic() > heartbeat:  # Fails, and so ends this, once nobody is reading.
            _reply()
            heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
        time.sleep(POLL_SECONDS)


def stop_tasks(tasks: list[str]) -> None:
    """Returns once their processes have gone."""
    for task in tasks:
        ask_to_stop(Path(task))
    kept = [folder for task in tasks for folder in (Path(task), *runs_of(Path(task)))]
    if not wait_for(lambda: not any(map(is_locked, kept)), 6 * GRACE_SECONDS):
        raise OSError("some processes of the job do not end")


def _remove(control: str) -> None:
    shutil.rmtree(control, ignore_errors=True)


_HANDLERS: dict[str, Callable[..., Any]] = {
    "ping": lambda: None,
    "wait_for_boot": _wait_for_boot,
    "find_shoal": _find_shoal,
    "install": _install,
    "prepare": _prepare,
    "write_secret": _write_secret,
    "receive": _receive,
    "send": _send,
    "send_results": _send_results,
    "start": _start,
    "run": run_to_the_end,
    "follow": _follow,
    "stop": stop_tasks,
    "remove": _remove,
}


def serve() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    try:
        result = _HANDLERS[request["name"]](**request["arguments"])
    except (OSError, tarfile.TarError, subprocess.SubprocessError) as error:
        _reply(error=str(error))
    else:
        _reply(result=result)
