"""Where a job runs. A field's name is also its flag, and its key in the job's record."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar


@dataclasses.dataclass(frozen=True)
class Local:
    """Processes on this machine."""

    kind: ClassVar[str] = "local"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tmux:
    """A tmux session on this machine, with a window for each task."""

    kind: ClassVar[str] = "tmux"
    # The server's socket. By default SHOAL_TMUX_SOCKET, or else tmux's own choice.
    tmux_socket: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class OverSsh:
    # Read in place of ~/.ssh/config. By default SHOAL_SSH_CONFIG.
    ssh_config: str | None = None
    # The hosts' interpreter.
    python: str = "python3"
    # Installed in place of a copy of this machine's Shoal.
    wheel: str | None = None


@dataclasses.dataclass(frozen=True)
class Ssh(OverSsh):
    """Machines that `ssh` logs in to without a prompt. The tasks are dealt out to them in turn."""

    kind: ClassVar[str] = "ssh"
    # Each is [USER@]HOST[:PORT][=ADDRESS], where ADDRESS is how the other tasks reach it.
    hosts: Sequence[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Aws(OverSsh):
    """An EC2 instance for each task. boto3 finds the credentials."""

    kind: ClassVar[str] = "aws"
    # By default c5.large, or c6g.large from an Arm machine.
    instance_type: str | None = None
    # For the tasks of the role "ps". By default the same as the others.
    ps_instance_type: str | None = None
    # Of a new instance, in GiB. By default the image's own.
    disk_size: int | None = None
    instance_profile: str | None = None
    # By default SHOAL_AWS_IMAGE, or else the latest Debian 12.
    image: str | None = None
    # The image's login. By default SHOAL_AWS_USER, or else Debian's `admin`.
    user: str | None = None
    region: str | None = None
    # By default one in the default VPC.
    subnet: str | None = None
    # The network that may reach port 22.
    ssh_from: str = "0.0.0.0/0"
    # Seconds for the instances to run and to answer.
    timeout: float = 600.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slurm:
    kind: ClassVar[str] = "slurm"
    sbatch: Sequence[str] = ()
    # For each task, spelt as for Kubernetes.
    cpu: str | None = None
    memory: str | None = None
    # For the ps, these flags follow those of `sbatch`, and these amounts replace the others.
    ps_sbatch: Sequence[str] = ()
    ps_cpu: str | None = None
    ps_memory: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kubernetes:
    kind: ClassVar[str] = "kubernetes"
    image: str
    namespace: str | None = None
    context: str | None = None
    cpu: str | None = None
    memory: str | None = None
    cpu_limit: str | None = None
    memory_limit: str | None = None
    # Each stands in for one of those four in the pods of the ps.
    ps_cpu: str | None = None
    ps_memory: str | None = None
    ps_cpu_limit: str | None = None
    ps_memory_limit: str | None = None
    # Each is CLAIM:PATH.
    volume: Sequence[str] = ()
    service_account: str | None = None
    run_as: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class TfJob(Kubernetes):
    kind: ClassVar[str] = "tfjob"


ShellBackend = Local | Tmux | Ssh | Aws
Backend = ShellBackend | Slurm | Kubernetes
BACKENDS: dict[str, type[Backend]] = {
    backend.kind: backend for backend in (Local, Tmux, Ssh, Aws, Slurm, Kubernetes, TfJob)
}
