"""Hosts that `ssh` reaches, and that share no files with this one."""

import abc
import dataclasses
import functools
import os
import re
import shlex
from pathlib import Path
from typing import TypeVar

import shoal
from shoal.launch._agent.archive import pack
from shoal.launch._agent.files import ask_to_stop
from shoal.launch._agent.install import wheel_tag
from shoal.launch._agent.keeper import Order
from shoal.launch._agent.results import SAVED_FOLDERS
from shoal.launch._backends.host import BOOT, Host
from shoal.launch._backends.mirror import start_mirror
from shoal.launch._backends.settings import OverSsh, Ssh
from shoal.launch._backends.shell import ShellDriver
from shoal.launch._backends.wheel import Wheel
from shoal.launch._state import HostRecord, Record, TaskRecord, slug
from shoal.launch._tools import LaunchError, in_parallel, require, run_tool

_Settings = TypeVar("_Settings", bound=OverSsh)

RESULTS_FOLDER = "shoal-results"
_NEVER_COPIED = (".git", "__pycache__", "*/pyvenv.cfg/..", RESULTS_FOLDER)
_UNATTENDED = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=20",
    "ControlMaster=no",  # A master would stay until the last task had ended.
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveInterval=15",
)
_NAME = r"\w[\w.%-]*"
_IPV6 = r"[0-9a-fA-F]*:[0-9a-fA-F.]*:[\w:.%]*"
_HOST = re.compile(
    rf"(?P<user>\w[\w.@\\-]*@)?(?:(?P<bare>{_IPV6})|(?P<host>{_NAME}|\[{_IPV6}\])(?::(?P<port>\d+))?)"
    rf"(?:=(?P<address>{_NAME}|{_IPV6}))?"
)


def _parse_host(text: str) -> re.Match[str]:
    if (parts := _HOST.fullmatch(text)) and 0 < int(parts["port"] or 22) < 65536:
        return parts
    raise LaunchError(f"{text!r} is not a host, which is [USER@]HOST[:PORT][=ADDRESS]")


class RemoteDriver(ShellDriver[_Settings]):
    # Whether the hosts' disks go with the job.
    loses_disks = False

    def __init__(self, settings: _Settings, record: Record) -> None:
        super().__init__(settings, record)
        self._wheel = Wheel(settings.wheel)
        config = settings.ssh_config or os.environ.get("SHOAL_SSH_CONFIG")
        record.resources.setdefault("ssh_config", config and os.path.abspath(config))

    @abc.abstractmethod
    def login(self, host: HostRecord) -> list[str]:
        """The arguments of `ssh`, of which the last is the destination."""

    def ssh(self) -> list[str]:
        config = self.record.resources["ssh_config"]
        return ["ssh", "-F", config] if config else ["ssh"]

    def check(self) -> None:
        require("ssh")
        if self.settings.wheel and not os.path.isfile(self.settings.wheel):
            raise LaunchError(f"there is no wheel {self.settings.wheel!r}")

    def host(self, record: HostRecord) -> Host:
        python = self.settings.python
        quoted = "~/" + shlex.quote(python[2:]) if python.startswith("~/") else shlex.quote(python)
        options = [f"-o{option}" for option in _UNATTENDED]
        command = [*self.ssh(), *options, *self.login(record), f"{quoted} -c '{BOOT}'"]
        return Host(record.instance or record.destination, command)

    def find_shoal(self, record: HostRecord) -> dict[str, str]:
        host, wheel = self.host(record), self._wheel
        version = None if wheel.is_given else shoal.__version__
        found = host.ask("find_shoal", version=version, digest=wheel.digest)
        if found["shoal"]:
            return dict(found["shoal"])
        if not wheel.is_given and found["tag"] != wheel_tag():
            raise LaunchError(
                f"{host.name} lacks Shoal {version} and is {found['tag']}, but this copy is for "
                f"{wheel_tag()}: install it there, or give --wheel or --python"
            )
        path = wheel.path()
        send = functools.partial(pack, path)
        return dict(host.ask("install", send, file_name=path.name, digest=wheel.digest))

    def working_folder(self, given: str) -> str:
        return given  # The host takes it from its home folder.

    def control_folder(self, index: int) -> str:
        # With the index, as hosts may share a home folder.
        return f"~/.local/state/shoal/hosted/{self.record.id}-{index}"

    def deploy(self) -> list[str]:
        self.acquire(None)
        program, *arguments = self.plan.command
        folder = Path(self.plan.folder)
        path = Path(os.path.normpath(folder / program))
        is_outside = path.is_file() and not path.is_relative_to(folder)
        is_script = is_outside and (path.suffix == ".py" or not os.access(path, os.X_OK))

        def copy(record: HostRecord) -> None:
            upload = functools.partial(self.host(record).upload, is_noted=self.loses_disks)
            upload(folder, record.folder, ".", [*_NEVER_COPIED, *self.plan.exclude])
            if is_script:
                upload(path, record.folder, path.name)

        if is_script and (folder / path.name).exists():
            raise LaunchError(f"the copy of {path} would take the place of {folder / path.name}")
        in_parallel(copy, self.record.hosts)
        if is_script:
            program = f"./{path.name}"
        elif path.is_file() and not is_outside and "/" in program:
            program = f"./{path.relative_to(folder)}"
        return [program, *arguments]

    def share_token(self, token: str) -> None:
        in_parallel(
            lambda host: self.host(host).ask(
                "write_secret", path=f"{host.control}/token", text=token
            ),
            self.record.hosts,
        )

    def start_keeper(self, task: TaskRecord, run: Path, order: Order, title: str) -> None:
        record = self.record.hosts[task.host]
        host, remote_run = self.host(record), f"{record.control}/tasks/{task.name}/{run.name}"
        if self.loses_disks:
            order.env["SHOAL_SAVED_FOLDERS"] = f"{record.folder}/{SAVED_FOLDERS}"
        host.ask("start", run=remote_run, order=dataclasses.asdict(order))
        start_mirror(host, remote_run, run)

    def stop_tasks(self, tasks: list[TaskRecord]) -> None:
        def stop_on(index: int) -> None:
            record = self.record.hosts[index]
            folders = [f"{record.control}/tasks/{t.name}" for t in tasks if t.host == index]
            if record.control and folders:
                self.host(record).ask("stop", tasks=folders)

        for task in tasks:
            ask_to_stop(self.record.task_folder(task))
        in_parallel(stop_on, range(len(self.record.hosts)))
        super().stop_tasks(tasks)  # Waits for the mirrors.

    def stop(self) -> None:
        def tidy(record: HostRecord) -> None:
            if record.control:
                self.host(record).ask("remove", control=record.control)
                record.control = ""

        super().stop()
        in_parallel(tidy, self.record.hosts)
        self.record.save()

    def attach_command(self, task: TaskRecord) -> list[str]:
        record = self.record.hosts[task.host]
        shell = f'cd {shlex.quote(record.folder)} && exec "$SHELL" -l'
        return [*self.ssh(), "-t", *self.login(record), shell]


class SshDriver(RemoteDriver[Ssh]):
    def check(self) -> None:
        if isinstance(self.settings.hosts, str) or not self.settings.hosts:
            raise LaunchError("the ssh backend needs a list of one or more hosts")
        for host in self.settings.hosts:
            _parse_host(host)
        super().check()

    def describe_place(self) -> str:
        tasks, hosts = self.plan.tasks(), [_parse_host(host)[0] for host in self.settings.hosts]
        return "\n".join(
            f"On {host}: Shoal if it is missing, a copy of {self.plan.folder} in "
            f"~/shoal-jobs/{slug(self.record.name)}, and {', '.join(tasks[index :: len(hosts)])}"
            for index, host in enumerate(hosts[: len(tasks)])
        )

    def _destination(self, text: str) -> list[str]:
        parts = _parse_host(text)
        name = (parts["user"] or "") + (parts["bare"] or parts["host"].strip("[]"))
        return ["-p", parts["port"], name] if parts["port"] else [name]

    def login(self, host: HostRecord) -> list[str]:
        lenient = host.destination in self.record.resources.get("accept_new", ())
        checking = f"-oStrictHostKeyChecking={'accept-new' if lenient else 'yes'}"
        return [checking, *self._destination(host.destination)]

    def find_hosts(self) -> list[HostRecord]:
        hosts, accept_new = [], []
        for text in self.settings.hosts[: len(self.record.tasks)]:
            lines = run_tool([*self.ssh(), "-G", *self._destination(text)]).splitlines()
            config = dict(line.partition(" ")[::2] for line in lines)
            hosts.append(HostRecord(text, _parse_host(text)["address"] or config["hostname"]))
            if config["stricthostkeychecking"] == "accept-new":
                accept_new.append(text)
        self.remember(accept_new=accept_new)
        return hosts
