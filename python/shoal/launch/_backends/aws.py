"""An EC2 instance for each task."""

import contextlib
import hashlib
import importlib.util
import ipaddress
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from shoal.launch._agent.files import hold_lock
from shoal.launch._backends.host import Unreachable
from shoal.launch._backends.settings import Aws
from shoal.launch._backends.ssh import RemoteDriver
from shoal.launch._driver import Driver
from shoal.launch._state import HostRecord, slug, state_folder
from shoal.launch._tools import LaunchError, down_command, run_tool

if TYPE_CHECKING:
    from shoal.launch._backends.ec2 import Fleet

# The instances run a copy of this machine's Shoal, so by default they are of its kind.
_ARCHITECTURE, _INSTANCE_TYPE = (
    ("arm64", "c6g.large") if platform.machine() == "aarch64" else ("amd64", "c5.large")
)
_RETRY_SECONDS = 3.0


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


class AwsDriver(RemoteDriver[Aws]):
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
        settings, count = self.settings, len(self.record.tasks)
        with self._fleet() as fleet:
            existing = fleet.instances()
            self.remember(
                account=fleet.account,
                owner=fleet.owner,
                region=fleet.region,
                profile=self.record.resources.get("profile", os.environ.get("AWS_PROFILE")),
                user=settings.user or os.environ.get("SHOAL_AWS_USER") or "admin",
                instances=[instance.id for instance in existing],
            )
            for instance in existing:
                if settings.instance_type not in (None, instance.type):
                    raise LaunchError(
                        f"{instance.id} is a {instance.type}, not a {settings.instance_type}"
                    )
            fleet.ensure_key_pair(_public_key())
            group = fleet.ensure_group(settings.subnet, settings.ssh_from)
            if (missing := count - len(existing)) > 0:
                self._create(fleet, missing, group, existing[0].type if existing else None)
            instances = fleet.running(self.record.resources["instances"][:count])
        hosts = [HostRecord(i.public_ip or i.private_ip, i.private_ip, i.id) for i in instances]
        self._wait_for_logins(hosts)
        return hosts

    def _create(self, fleet: "Fleet", count: int, group: str, usual_type: str | None) -> None:
        kind = self.settings.instance_type or usual_type or _INSTANCE_TYPE
        image = self._image() or fleet.latest_debian(_ARCHITECTURE)
        self._reused = list(self.record.resources["instances"])
        created = fleet.create(count, kind, image, not self._image(), group, self.settings.subnet)
        self.remember(instances=[*self._reused, *created])

    def _wait_for_logins(self, hosts: list[HostRecord]) -> None:
        deadline = time.monotonic() + self.settings.timeout
        for host in hosts:
            while True:
                left = deadline - time.monotonic()
                try:
                    self.host(host).ask("wait_for_boot", seconds=max(left, _RETRY_SECONDS))
                    break
                except Unreachable as error:
                    if left <= 0:
                        raise LaunchError(f"after {self.settings.timeout:g} s, {error}") from None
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
