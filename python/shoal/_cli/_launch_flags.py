"""The flags of `shoal launch`, and the plan and the backend that they describe."""

import argparse
import dataclasses
import functools
import math
import os
import re
from pathlib import Path

from shoal.launch._backends import slurm_components
from shoal.launch._backends.settings import BACKENDS, Backend, Slurm
from shoal.launch._plan import EVALUATOR, Plan

_SET_BY_LAUNCHER = ("TF_CONFIG", "SHOAL_TOKEN", "SHOAL_TOKEN_FILE")
_EPILOG = (
    "Each task gets its TF_CONFIG. ARGS may hold {job_name}, {task_index}, {chief_hosts}, "
    "{ps_hosts} and {worker_hosts}. The job ends with the chief or, if there is none, with the "
    "last worker, but not before its evaluator. Its exit status is this command's."
)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _port(text: str) -> int:
    if _count(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d*)?", text) or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def _variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        raise argparse.ArgumentTypeError(f"{name!r} is not the name of a variable")
    if name in _SET_BY_LAUNCHER:
        raise argparse.ArgumentTypeError(f"{name} is set by the launcher")
    if not has_value and name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name} is not set here")
    return name, value if has_value else os.environ[name]


def _volume(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9.-]+:/.*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a claim's name, a colon and a full path")
    return text


def _hosts(text: str) -> list[str]:
    lines = [text]
    if text.startswith("@"):
        try:
            lines = Path(text[1:]).expanduser().read_text("utf-8-sig").splitlines()
        except OSError as error:
            raise argparse.ArgumentTypeError(f"cannot read {text[1:]}: {error.strerror}") from None
        except UnicodeError:
            raise argparse.ArgumentTypeError(f"{text[1:]} is not UTF-8 text") from None
    # A space parts nothing, or another tool's "host slots=4" would be taken for two hosts.
    entries = (entry.strip() for line in lines for entry in line.partition("#")[0].split(","))
    return list(filter(None, entries))


def add_restart_flags(flags: argparse.ArgumentParser) -> None:
    add = flags.add_argument
    add("--max-restarts", type=_count, default=0, metavar="N", help="of each task that fails")
    add(
        "--forgive-after",
        type=_seconds,
        default=Plan.forgive_after,
        metavar="SECONDS",
        help="a run this long earns them all back; an hour by default",
    )


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        prog="shoal launch",
        usage="%(prog)s [FLAGS] PROGRAM [ARGS]",
        description=description,
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    add = flags.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGS]", help="as for `shoal run`")
    add("--on", choices=BACKENDS, default="local", metavar="BACKEND", help=", ".join(BACKENDS))
    add("--chief", action="store_true", help="add a chief")
    add("--ps", type=_count, default=0, metavar="N", help="parameter servers; 0 by default")
    add("--workers", type=_count, metavar="N", help="1 by default, or 0 with --chief")
    add("--evaluator", action="store_true", help="add an evaluator, and wait for it at the end")
    add("--name", help="the job's name; the program's by default")
    add("--native-ps", action="store_true", help="run `shoal serve` as each ps")
    add_restart_flags(flags)
    # As flags of their own, so that a bare --backup cannot take the program for its mode.
    backup = functools.partial(add, action="store_const", dest="backup")
    backup("--backup", "--backup=bounded", const="bounded", help="a ps that dies loses 200 ms")
    backup("--backup=exact", const="exact", help="it loses no step that has returned")
    add("--metrics", type=_port, metavar="PORT", help="serve each task's figures to Prometheus")
    add("--env", type=_variable, action="append", metavar="NAME[=VALUE]", help="for every task")
    add("--detach", action="store_true", help="return once the job has started")
    add("--replace", action="store_true", help="first end a running job of the same name")
    add("--dry-run", action="store_true", help="print what would be made, and make nothing")
    add = flags.add_mutually_exclusive_group().add_argument
    add("--frontend", choices=["shoal", "tensorflow"], help="as for `shoal run`")
    add("--stock", metavar="PYTHON", help="run PROGRAM on this interpreter's own TensorFlow")

    add = flags.add_argument_group("tmux").add_argument
    add("--tmux-socket", metavar="PATH", help="the socket of the tmux server")
    add = flags.add_argument_group("ssh and aws").add_argument
    add("--hosts", type=_hosts, action="extend", metavar="HOST,...|@FILE", help="for ssh")
    add("--ssh-config", metavar="FILE", help="in place of ~/.ssh/config")
    add("--python", metavar="COMMAND", help="the hosts' interpreter; python3 by default")
    add("--wheel", metavar="FILE", help="install this, not a copy of the Shoal here")
    add("--exclude", action="append", metavar="PATTERN", help="what not to copy of this folder")
    add = flags.add_argument_group("aws").add_argument
    add("--instance-type", metavar="TYPE")
    add("--ps-instance-type", metavar="TYPE", help="if the ps need another")
    add("--disk-size", type=_count, metavar="GIB", help="the image's own by default")
    add("--instance-profile", metavar="NAME", help="gives the instances a role, as for S3")
    add("--region")
    add("--subnet", metavar="ID", help="by default one in the default VPC")
    add("--user", help="the image's login; admin by default")
    add("--ssh-from", metavar="CIDR", help="who may reach port 22; anyone by default")
    add(
        "--timeout", type=_seconds, metavar="SECONDS", help="for instances to start; 600 by default"
    )
    add = flags.add_argument_group("slurm").add_argument
    add("--sbatch", action="append", metavar="FLAG", help="such as --sbatch=--time=60")
    add("--ps-sbatch", action="append", metavar="FLAG", help="for the ps alone")
    add = flags.add_argument_group("slurm, kubernetes and tfjob").add_argument
    for resource in ("cpu", "memory"):
        add(f"--{resource}", metavar="QUANTITY", help="what each task requests")
        add(f"--ps-{resource}", metavar="QUANTITY", help="if the ps need another")
    add = flags.add_argument_group("kubernetes and tfjob").add_argument
    add("--image", help="holds Shoal and the program; for aws, an AMI in place of Debian 12")
    add("--context")
    add("--namespace")
    for resource in ("cpu", "memory"):
        add(f"--{resource}-limit", metavar="QUANTITY", help="the most that a pod may use")
        add(f"--ps-{resource}-limit", metavar="QUANTITY", help="if the ps need another")
    add("--volume", type=_volume, action="append", metavar="CLAIM:PATH", help="mount this claim")
    add("--service-account", metavar="NAME")
    add("--run-as", type=_count, metavar="UID", help="with no privileges, as `restricted` demands")
    return flags


def with_backup_mode_joined(flags: argparse.ArgumentParser, words: list[str]) -> list[str]:
    """Lets the mode of --backup be a word of its own too."""
    start = len(words) - len(flags.parse_args(words).command)
    if words[start - 1 : start + 1] in (["--backup", "bounded"], ["--backup", "exact"]):
        return [*words[: start - 1], f"--backup={words[start]}", *words[start + 1 :]]
    return words


def backend_of(arguments: argparse.Namespace) -> Backend:
    """Raises ValueError for a flag that the backend needs and lacks, or has no use for."""
    kind = BACKENDS[arguments.on]
    own = {field.name: field for field in dataclasses.fields(kind)}
    given = {
        field.name: getattr(arguments, field.name)
        for backend in BACKENDS.values()
        for field in dataclasses.fields(backend)
        if getattr(arguments, field.name) is not None
    }
    unused = [name for name in given if name not in own]
    if arguments.exclude and "ssh_config" not in own:
        unused.append("exclude")
    if unused:
        raise ValueError(f"--{unused[0].replace('_', '-')} is not for --on {arguments.on}")
    for name, field in own.items():
        if field.default is dataclasses.MISSING and not given.get(name):
            raise ValueError(f"--on {arguments.on} needs --{name}")
    backend = kind(**given)
    if isinstance(backend, Slurm):
        slurm_components.check(backend)
    return backend


def plan_of(arguments: argparse.Namespace) -> Plan:
    """Raises ValueError if the flags make no job."""
    command = arguments.command[arguments.command[:1] == ["--"] :]
    workers = int(not arguments.chief) if arguments.workers is None else arguments.workers
    roles = {"chief": int(arguments.chief), "ps": arguments.ps, "worker": workers}
    roles[EVALUATOR] = int(arguments.evaluator)
    if not command:
        raise ValueError("there is no program to run")
    if not arguments.chief and not workers:
        raise ValueError("a job needs a chief or a worker, or it would never end")
    if arguments.native_ps and not arguments.ps:
        raise ValueError("--native-ps needs --ps")
    if arguments.backup and arguments.ps < 2:
        raise ValueError("--backup needs --ps 2 or more, since one ps holds another's backup")
    if arguments.backup and arguments.stock and not arguments.native_ps:
        raise ValueError("--backup with --stock needs --native-ps")
    return Plan(
        command,
        os.getcwd(),
        {role: count for role, count in roles.items() if count},
        native_ps=arguments.native_ps,
        max_restarts=arguments.max_restarts,
        forgive_after=arguments.forgive_after,
        backup=arguments.backup,
        metrics_port=arguments.metrics,
        env=dict(arguments.env or ()),
        exclude=[os.path.normpath(pattern) for pattern in arguments.exclude or ()],
        frontend=arguments.frontend,
        stock=arguments.stock,
    )
