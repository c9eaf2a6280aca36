"""An EC2 instance for each task."""

import collections
import contextlib
import hashlib
import importlib.util
import ipaddress
import os
import platform
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import hold_lock
from shoal.launch._agent.install import wheel_tag
from shoal.launch._backends.host import Unreachable
from shoal.launch._backends.settings import Aws
from shoal.launch._backends.ssh import RESULTS_FOLDER, RemoteDriver
from shoal.launch._driver import Driver
from shoal.launch._state import HostRecord, slug, state_folder
from shoal.launch._tools import LaunchError, ResultsAtRisk, down_command, in_parallel, run_tool

if TYPE_CHECKING:
    from shoal.launch._backends.ec2 import Fleet, Instance

# The instances run a copy of this machine's Shoal, so by default they are of its kind.
_ARCHITECTURE, _INSTANCE_TYPE = (
    ("arm64", "c6g.large") if platform.machine() == "aarch64" else ("amd64", "c5.large")
)
_RETRY_SECONDS = 3.0
# The names of Debian 12's one Python, and the tags of the wheels that it takes.
_DEBIANS_PYTHON = r"(/usr/bin/)?python3(\.11)?"
_DEBIANS_WHEELS = r"\b(cp311|py3|abi3)-"


def _public_key() -> bytes:
    folder = state_folder() / "aws"
    folder.mkdir(0o700, exist_ok=True)
    with hold_lock(folder):
        if not (folder / "key.pub").exists():
            run_tool(["ssh-keygen", "-q", "-ted25519", "-N", "", "-Cshoal", f"-f{folder / 'key'}"])
    return (folder / "key.pub").read_bytes()


def _path_option(name: str, path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'-o{name}="{escaped}"'


def _host_of(instance: "Instance") -> HostRecord:
    return HostRecord(instance.public_ip or instance.private_ip, instance.private_ip, instance.id)


class AwsDriver(RemoteDriver[Aws]):
    loses_disks = True
    # Once this start has asked for new instances: those that were there before.
    _reused: list[str] | None = None

    def _require_boto3(self) -> None:
        if importlib.util.find_spec("boto3") is None:
            raise LaunchError("the aws backend needs boto3: pip install 'shoal[aws]'")

    def check(self) -> None:
        self._require_boto3()
        try:
            ipaddress.IPv4Network(self.settings.ssh_from)
        except ValueError as error:
            raise LaunchError(f"--ssh-from needs an IPv4 network: {error}") from None
        super().check()

    @contextlib.contextmanager
    def _fleet(self) -> Iterator["Fleet"]:
        self._require_boto3()
        from shoal.launch._backends import ec2

        known = self.record.resources
        with ec2.explained():
            fleet = ec2.Fleet(
                slug(self.record.name),
                known.get("owner") or hashlib.sha256(_public_key()).hexdigest()[:12],
                known.get("region") or self.settings.region,
                known.get("profile"),
                self.settings.timeout,
            )
            # Finding nothing in another account must not pass for having removed everything.
            if known.get("account", fleet.account) != fleet.account:
                raise LaunchError(
                    f"the job is in the AWS account {known['account']}, but these credentials are "
                    f"for {fleet.account}"
                )
            yield fleet

    def _image(self) -> str | None:
        return self.settings.image or os.environ.get("SHOAL_AWS_IMAGE")

    def describe_place(self) -> str:
        kind = self.settings.instance_type or _INSTANCE_TYPE
        return (
            f"{len(self.record.tasks)} EC2 instances of type {kind} with "
            f"{self._image() or 'Debian 12'}, less those that the job has already\n"
            f"A key pair, and a security group that is open within the job and for SSH from "
            f"{self.settings.ssh_from}\nOn each: Shoal, and a copy of {self.plan.folder}"
        )

    def inherit(self, earlier: Driver[object]) -> bool:
        known = earlier.record.resources
        if not isinstance(earlier, AwsDriver) or not earlier.costs():
            return False
        if self.settings.region not in (None, known["region"]):
            return False
        self.record.resources |= {key: known[key] for key in known.keys() - {"ssh_config"}}
        return True

    def find_hosts(self) -> list[HostRecord]:
        settings = self.settings
        with self._fleet() as fleet:
            existing = fleet.instances()
            self.remember(
                account=fleet.account,
                owner=fleet.owner,
                region=fleet.region,
                profile=fleet.profile,
                user=settings.user or os.environ.get("SHOAL_AWS_USER") or "admin",
                instances=[instance.id for instance in existing],
            )
            types = self._types(existing)
            missing = collections.Counter(types) - collections.Counter(x.type for x in existing)
            if missing and not self._image():
                self._check_debians_python()
            fleet.ensure_key_pair(_public_key())
            group = fleet.ensure_group(settings.subnet, settings.ssh_from)
            spare = {kind: [x.id for x in existing if x.type == kind] for kind in types}
            for kind, count in missing.items():
                spare[kind] += self._create(fleet, count, kind, group)
            chosen = [spare[kind].pop(0) for kind in types]
            running = {instance.id: instance for instance in fleet.running(chosen)}
        hosts = [_host_of(running[each]) for each in chosen]
        self._wait_for_logins(hosts)
        return hosts

    def _types(self, existing: list["Instance"]) -> list[str]:
        """The type of each task's instance. One that is not given is that of those in use."""
        given, for_ps = self.settings.instance_type, self.settings.ps_instance_type
        for instance in existing:
            if given is not None and instance.type not in (given, for_ps):
                raise LaunchError(f"{instance.id} is a {instance.type}, not a {given}")
        others = (instance.type for instance in existing if instance.type != for_ps)
        usual = given or next(others, _INSTANCE_TYPE)
        is_ps = [task.name.startswith("ps-") for task in self.record.tasks]
        return [for_ps if for_ps and each else usual for each in is_ps]

    def _check_debians_python(self) -> None:
        python, wheel = self.settings.python, self.settings.wheel
        if not re.fullmatch(_DEBIANS_PYTHON, python):
            raise LaunchError(f"Debian 12 has no {python}: give an --image that has")
        if not re.search(_DEBIANS_WHEELS, os.path.basename(wheel or wheel_tag())):
            raise LaunchError(
                f"Debian 12 has Python 3.11, but this Shoal is {wheel or wheel_tag()}: give "
                "another --wheel, or an --image"
            )

    def _create(self, fleet: "Fleet", count: int, kind: str, group: str) -> list[str]:
        image = self._image() or fleet.latest_debian(_ARCHITECTURE)
        known = list(self.record.resources["instances"])
        self._reused = known if self._reused is None else self._reused
        created = fleet.create(count, kind, image, not self._image(), group, self.settings)
        self.remember(instances=[*known, *created])
        return created

    def _wait_for_logins(self, hosts: list[HostRecord]) -> None:
        deadline, has_waited = time.monotonic() + self.settings.timeout, False
        for host in hosts:
            while True:
                left = deadline - time.monotonic()
                try:
                    self.host(host).ask("wait_for_boot", seconds=max(left, _RETRY_SECONDS))
                    break
                except Unreachable as error:
                    if left <= 0:
                        raise LaunchError(f"after {self.settings.timeout:g} s, {error}") from None
                    if not has_waited:
                        has_waited = True
                        print_error(f"shoal: waiting for the instances to boot: {error}")
                    time.sleep(min(left, _RETRY_SECONDS))

    def login(self, host: HostRecord) -> list[str]:
        # Addresses pass between customers, so a host key is filed under the instance's id.
        folder = state_folder() / "aws"
        return [
            _path_option("IdentityFile", folder / "key"),
            _path_option("UserKnownHostsFile", folder / "known_hosts"),
            "-oIdentitiesOnly=yes",
            "-oStrictHostKeyChecking=accept-new",
            f"-oHostKeyAlias={host.instance}",
            f"{self.record.resources['user']}@{host.destination}",
        ]

    def _terminate(self, spared: list[str]) -> None:
        with contextlib.suppress(LaunchError):  # One that does not answer must go all the same.
            self.stop()
        if "owner" not in self.record.resources:
            return
        with self._fleet() as fleet:
            # A new instance may not be listed yet, and a listed one may not have been recorded.
            fresh = self.record.resources["instances"] if self._reused is not None else []
            ids = {*fresh, *(instance.id for instance in fleet.instances())} - set(spared)
            fleet.terminate(sorted(ids))
            for host in self.record.hosts:
                host.control = ""  # Its address may soon be a stranger's.
            with contextlib.suppress(OSError):  # A full disk must not leave the rest behind.
                self.remember(instances=spared)
            if not spared:
                fleet.remove_access()

    def bring_results_home(self) -> list[str]:
        if self.record.plan is None or not self.costs():
            return []
        with contextlib.suppress(LaunchError):
            self.stop()
        with self._fleet() as fleet:
            used = [x for x in fleet.instances() if x.id in self.record.resources["instances"]]
        name = slug(self.record.name)

        def fetch(instance: "Instance") -> str:
            if instance.state != "running":
                raise LaunchError(f"{instance.id} is {instance.state}")
            home = Path(self.plan.folder, RESULTS_FOLDER, name, instance.id)
            count = self.host(_host_of(instance)).download_results(f"shoal-jobs/{name}", home)
            return f"the {count} files that {instance.id} wrote are in {home}" if count else ""

        try:
            return list(filter(None, in_parallel(fetch, used)))
        except LaunchError as error:
            raise ResultsAtRisk(
                f"the instances stay, since their results could not be copied: {error}. To delete "
                f"those too: {down_command(self.record.name)} --discard"
            ) from None

    def release(self) -> None:
        self._terminate([])

    def abandon(self) -> None:
        reused = (
            self.record.resources.get("instances", []) if self._reused is None else self._reused
        )
        self._terminate(reused)

    def costs(self) -> str | None:
        if not (ids := self.record.resources.get("instances")):
            return None
        return (
            f"still running in {self.record.resources['region']} and costing money, until "
            f"`{down_command(self.record.name)}`: {', '.join(ids)}"
        )
