"""Puts requests to a machine: this one, or one that `ssh` reaches."""

import contextlib
import functools
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from shoal.launch import _agent
from shoal.launch._agent.archive import pack, unpack
from shoal.launch._agent.requests import MARK
from shoal.launch._tools import LaunchError, last_line, require

# All that a login shell sees. It means the same in sh, csh and fish, between single quotes.
BOOT = "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"

_LOADER = """
import sys, types
if sys.version_info < (3, 11):
    sys.exit("Shoal needs Python 3.11 or later, but %s is %s" % (sys.executable, sys.version[:6]))
sys.path[:] = filter(None, sys.path)
for name, source in SOURCES:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.serve()
"""


class Unreachable(LaunchError):
    """The host gave no answer, so trying again may help."""


@functools.cache
def _agent_program() -> bytes:
    folder = Path(_agent.__file__).parent
    sources = [(f"{_agent.__name__}.{m}", (folder / f"{m}.py").read_text()) for m in _agent.MODULES]
    program = f"SOURCES = {sources!a}{_LOADER}".encode()
    return b"%d\n%s" % (len(program), program)


class Replies:
    """What a host answers to one request."""

    def __init__(self, host: "Host", process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdout is not None
        self.stream = process.stdout
        self._host, self._process, self._errors = host, process, errors

    def next(self) -> dict[str, Any]:
        for line in self.stream:
            if MARK in line and line.endswith(b"\n"):
                reply: dict[str, Any] = json.loads(line.rpartition(MARK)[2])
                if "error" in reply:
                    raise LaunchError(f"on {self._host.name}: {reply['error']}")
                return reply
        status = self._process.wait()
        self._errors.seek(0)
        cause = last_line(self._errors.read()) or f"the connection ended with status {status}"
        if status != 255 and status > 0:
            raise LaunchError(f"on {self._host.name}: {cause}")
        if "Host key verification failed" in cause:
            cause = "its host key is unknown or has changed; check it by logging in with ssh"
        raise Unreachable(f"cannot reach {self._host.name}: {cause}")


class Host:
    """`command` starts a Python there, which runs BOOT."""

    def __init__(self, name: str, command: Sequence[str]) -> None:
        self.name, self.command = name, list(command)

    @contextlib.contextmanager
    def request(
        self, name: str, payload: Callable[[IO[bytes]], None] | None = None, /, **arguments: Any
    ) -> Iterator[Replies]:
        require(self.command[0])
        line = json.dumps({"name": name, "arguments": arguments}).encode() + b"\n"
        pipe = subprocess.PIPE
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=errors) as process,
        ):
            assert process.stdin is not None
            try:
                with contextlib.suppress(BrokenPipeError), process.stdin:  # The reply says why.
                    process.stdin.write(_agent_program() + line)
                    if payload:
                        payload(process.stdin)
                yield Replies(self, process, errors)
            except BaseException:
                process.kill()
                raise

    def ask(
        self, name: str, payload: Callable[[IO[bytes]], None] | None = None, /, **arguments: Any
    ) -> Any:
        with self.request(name, payload, **arguments) as replies:
            return replies.next()["result"]

    def upload(
        self,
        source: Path,
        folder: str,
        path: str,
        exclude: Sequence[str] = (),
        is_noted: bool = False,
    ) -> str:
        """Gives the full path of the copy. `path` is relative to `folder`.

        Files that are noted do not count as results until they change.
        """
        try:
            source.stat()
            name = None if source.is_dir() else source.name
            send = functools.partial(pack, source, exclude=exclude)
            place = {"folder": folder, "path": path, "name": name}
            return str(self.ask("receive", send, **place, is_noted=is_noted))
        except OSError as error:
            raise LaunchError(f"cannot upload {source}: {error}") from None

    def download(self, folder: str, path: str, destination: Path) -> Path:
        with self.request("send", folder=folder, path=path) as replies:
            if not replies.next()["is_folder"] and destination.is_dir():
                destination /= Path(path).name
            try:
                unpack(replies.stream, destination)
            except (OSError, tarfile.TarError) as error:
                raise LaunchError(f"cannot download {path} from {self.name}: {error}") from None
            replies.next()
        return destination

    def download_results(self, folder: str, destination: Path) -> int:
        """Gives the number of files."""
        with self.request("send_results", folder=folder) as replies:
            if count := int(replies.next()["count"]):
                try:
                    unpack(replies.stream, destination)
                except (OSError, tarfile.TarError) as error:
                    raise LaunchError(f"cannot copy the results of {self.name}: {error}") from None
            replies.next()
        return count


def this_host() -> Host:
    return Host("this machine", [sys.executable, "-S", "-c", BOOT])
