"""A job's instances, key pair and security group. The only module that needs boto3."""

import contextlib
import dataclasses
import os
import random
import time
from collections.abc import Iterator
from typing import Any

import boto3
import botocore.config
import botocore.exceptions

from shoal._v1.platform.terminal import print_error
from shoal.launch._backends.settings import Aws
from shoal.launch._tools import LaunchError

_DEBIAN = "136693071363"  # The account that publishes Debian's images.
_LIVE = ["pending", "running", "stopping", "stopped"]
# Throttling, and EC2 not knowing yet of what it has just made.
_PASSING_ERRORS = (
    "RequestLimitExceeded",
    "Throttling",
    "InvalidGroup.NotFound",
    "InvalidInstanceID.NotFound",
    "InvalidKeyPair.NotFound",
)
_PAGE_SIZE = 100
_POLL_SECONDS = 3.0
# Debian's image lacks pip, and oneDNN, which the engine loads for matrix products.
_DEBIAN_SETUP = "#cloud-config\npackage_update: true\npackages: [python3-pip, libdnnl2]\n"


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        raise LaunchError(f"AWS: {error}") from None


def _code(error: botocore.exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@dataclasses.dataclass(frozen=True)
class Instance:
    id: str
    type: str
    state: str
    private_ip: str
    public_ip: str
    rank: tuple[Any, ...]  # The order of launch, which keeps tasks in their places.


class Fleet:
    """Finds things by the job's name and its owner together, so it never touches another's."""

    def __init__(
        self, job: str, owner: str, region: str | None, profile: str | None, timeout: float
    ) -> None:
        config = botocore.config.Config(connect_timeout=10, retries={"mode": "standard"})
        session = boto3.Session(region_name=region, profile_name=profile)
        # Naming a profile turns off the keys in the environment, though it may hold only a region.
        if profile and session.get_credentials() is None:
            session = boto3.Session(region_name=region)
        keys = session.get_credentials()
        uses_profile = keys is not None and keys.method != "env"
        self.profile = profile or (os.environ.get("AWS_PROFILE") if uses_profile else None)
        self._timeout = timeout
        # The stubs omit that a handler of this event answers with the pause.
        session.events.register("needs-retry", self._pause_before_retry)  # type: ignore[arg-type]
        self._ec2: Any = session.client("ec2", config=config)
        self.account: str = session.client("sts", config=config).get_caller_identity()["Account"]
        self.region: str = self._ec2.meta.region_name
        self.name = f"shoal-{job}-{owner}"
        self.owner, self._job = owner, job
        self._tags = {"shoal:job": job, "shoal:owner": owner}
        self._ours = [{"Name": f"tag:{key}", "Values": [x]} for key, x in self._tags.items()]

    def _pause_before_retry(self, response: Any, attempts: int, **_: object) -> float | None:
        """Those errors are tried again for about the timeout, whatever AWS_MAX_ATTEMPTS says."""
        code = response and response[1].get("Error", {}).get("Code")
        if code not in _PASSING_ERRORS or (attempts - 1) * _POLL_SECONDS > self._timeout:
            return None
        if attempts == 2:
            print_error(f"shoal: waiting for AWS, which answers {code}")
        return min(attempts / 4, _POLL_SECONDS) * random.uniform(0.5, 1.5)

    def _tagging(self, kind: str) -> list[dict[str, Any]]:
        tags = [{"Key": key, "Value": x} for key, x in {"Name": self._job, **self._tags}.items()]
        return [{"ResourceType": kind, "Tags": tags}]

    def _all(self, call: str, key: str, **arguments: Any) -> list[Any]:
        paging = {"PageSize": _PAGE_SIZE}
        pages = self._ec2.get_paginator(call).paginate(PaginationConfig=paging, **arguments)
        return [item for page in pages for item in page[key]]

    def _attempts(self, failure: str) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout
        yield
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
            yield
        raise LaunchError(f"AWS: {failure} after {self._timeout:g} s")

    def instances(self, states: list[str] = _LIVE) -> list[Instance]:
        filters = [*self._ours, {"Name": "instance-state-name", "Values": states}]
        found = [
            Instance(
                item["InstanceId"],
                item["InstanceType"],
                item["State"]["Name"],
                item.get("PrivateIpAddress", ""),
                item.get("PublicIpAddress", ""),
                (item["LaunchTime"], item["AmiLaunchIndex"], item["InstanceId"]),
            )
            for reservation in self._all("describe_instances", "Reservations", Filters=filters)
            for item in reservation["Instances"]
        ]
        return sorted(found, key=lambda instance: instance.rank)

    def latest_debian(self, architecture: str) -> str:
        filters = [{"Name": "name", "Values": [f"debian-12-{architecture}-*"]}]
        images = self._all("describe_images", "Images", Owners=[_DEBIAN], Filters=filters)
        if not images:
            raise LaunchError(f"AWS: {self.region} has no image of Debian 12: give --image")
        return str(max(images, key=lambda image: image["Name"])["ImageId"])

    def _key_pairs(self) -> list[str]:
        pairs = self._ec2.describe_key_pairs(Filters=self._ours)["KeyPairs"]
        return [pair["KeyName"] for pair in pairs]

    def ensure_key_pair(self, public_key: bytes) -> None:
        if not self._key_pairs():
            self._ec2.import_key_pair(
                KeyName=self.name,
                PublicKeyMaterial=public_key,
                TagSpecifications=self._tagging("key-pair"),
            )

    def _groups(self, *filters: dict[str, Any]) -> list[Any]:
        return self._all(
            "describe_security_groups", "SecurityGroups", Filters=[*self._ours, *filters]
        )

    def _vpc(self, subnet: str | None) -> str:
        if subnet:
            return str(self._ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0]["VpcId"])
        default = [{"Name": "is-default", "Values": ["true"]}]
        for vpc in self._all("describe_vpcs", "Vpcs", Filters=default):
            return str(vpc["VpcId"])
        raise LaunchError(f"AWS: {self.region} has no default VPC: give --subnet")

    def ensure_group(self, subnet: str | None, ssh_from: str) -> str:
        """A security group that admits its own members, SSH from one network, and nothing else."""
        vpc = self._vpc(subnet)
        existing = self._groups({"Name": "vpc-id", "Values": [vpc]})
        group = (
            existing[0]
            if existing
            else self._ec2.create_security_group(
                GroupName=self.name,
                Description="Open within one Shoal job, and for SSH",
                VpcId=vpc,
                TagSpecifications=self._tagging("security-group"),
            )
        )
        group_id, rules = str(group["GroupId"]), group.get("IpPermissions", [])
        if old := [rule for rule in rules if rule.get("FromPort") == 22]:
            self._ec2.revoke_security_group_ingress(GroupId=group_id, IpPermissions=old)
        ssh = {
            "IpProtocol": "tcp",
            "FromPort": 22,
            "ToPort": 22,
            "IpRanges": [{"CidrIp": ssh_from}],
        }
        within = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
        new = [ssh] if any(rule["IpProtocol"] == "-1" for rule in rules) else [ssh, within]
        self._ec2.authorize_security_group_ingress(GroupId=group_id, IpPermissions=new)
        return group_id

    def _disk(self, image: str, gibibytes: int) -> list[dict[str, Any]]:
        for found in self._ec2.describe_images(ImageIds=[image])["Images"]:
            volume = {"VolumeSize": gibibytes, "DeleteOnTermination": True}
            return [{"DeviceName": found["RootDeviceName"], "Ebs": volume}]
        raise LaunchError(f"AWS: {self.region} has no image {image}")

    def create(
        self, count: int, kind: str, image: str, is_debian: bool, group: str, settings: Aws
    ) -> list[str]:
        choices = {
            "SubnetId": settings.subnet,
            "UserData": is_debian and _DEBIAN_SETUP,
            "BlockDeviceMappings": settings.disk_size and self._disk(image, settings.disk_size),
            "IamInstanceProfile": settings.instance_profile and {"Name": settings.instance_profile},
        }
        reply = self._ec2.run_instances(
            ImageId=image,
            InstanceType=kind,
            MinCount=count,
            MaxCount=count,
            KeyName=self.name,
            SecurityGroupIds=[group],
            TagSpecifications=self._tagging("instance"),
            **{name: value for name, value in choices.items() if value},
        )
        return [instance["InstanceId"] for instance in reply["Instances"]]

    def running(self, ids: list[str]) -> list[Instance]:
        """Waits for these, and starts any that is stopped."""
        for _ in self._attempts(f"not all of {', '.join(ids)} are running"):
            seen = self.instances([*_LIVE, "shutting-down", "terminated"])
            wanted = [instance for instance in seen if instance.id in ids]
            for instance in wanted:
                if instance.state not in _LIVE:
                    raise LaunchError(f"AWS: {instance.id} was terminated as it started")
                if instance.state == "stopped":
                    self._ec2.start_instances(InstanceIds=[instance.id])
            if [instance.state for instance in wanted] == ["running"] * len(ids):
                break
        return wanted

    def terminate(self, ids: list[str]) -> None:
        if not ids:
            return
        self._ec2.terminate_instances(InstanceIds=ids)
        for _ in self._attempts(f"not all of {', '.join(ids)} have gone"):
            if not {i.id for i in self.instances([*_LIVE, "shutting-down"])} & set(ids):
                return

    def remove_access(self) -> None:
        """Deletes the key pair and the security group, which no instance may still use."""
        for name in self._key_pairs():
            self._ec2.delete_key_pair(KeyName=name)
        for group in self._groups():
            for _ in self._attempts(f"the security group {group['GroupId']} is still in use"):
                try:
                    self._ec2.delete_security_group(GroupId=group["GroupId"])
                    break
                except botocore.exceptions.ClientError as error:
                    if _code(error) != "DependencyViolation":
                        raise
