"""What `shoal launch` runs: each task's command and environment, and when the job is over."""

import dataclasses
import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from shoal.launch._agent.keeper import FORGIVE_SECONDS, Order
from shoal.launch._state import STOPPED, Ending, Outcome

Cluster = dict[str, list[str]]

# The role that reads checkpoints. It has no server, so it is no part of the cluster.
EVALUATOR = "evaluator"

_PLACEHOLDER = re.compile(r"\{(job_name|task_index|chief_hosts|ps_hosts|worker_hosts)\}")


def role_and_index(task: str) -> tuple[str, int]:
    role, _, index = task.partition("-")
    return role, int(index)


def visit(words: list[str], token_file: str, paths: dict[str, list[str]]) -> dict[str, Any]:
    """The order of a command that calls on a job's tasks."""
    env = {"SHOAL_TOKEN": None, "SHOAL_TOKEN_FILE": token_file}
    return dataclasses.asdict(Order(words, "/", env, paths))


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclasses.dataclass(frozen=True)
class Plan:
    command: list[str]
    folder: str
    roles: dict[str, int]  # The number of tasks of each role that has any.
    native_ps: bool = False
    max_restarts: int = 0
    forgive_after: float = FORGIVE_SECONDS
    backup: str | None = None
    metrics_port: int | None = None
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    exclude: list[str] = dataclasses.field(default_factory=list)
    frontend: str | None = None
    stock: str | None = None  # An interpreter that has stock TensorFlow.

    def tasks(self) -> list[str]:
        return [f"{role}-{index}" for role, count in self.roles.items() for index in range(count)]

    def cluster(self, addresses: list[str]) -> Cluster:
        """`addresses` are in the order of `tasks()`."""
        remaining = iter(addresses)
        jobs = {role: [next(remaining) for _ in range(n)] for role, n in self.roles.items()}
        return {role: tasks for role, tasks in jobs.items() if role != EVALUATOR}

    def runs_stock(self, role: str) -> bool:
        return self.stock is not None and not (role == "ps" and self.native_ps)

    def argv(self, role: str, index: int | str, cluster: Cluster) -> list[str]:
        if role == "ps" and self.native_ps:
            return ["shoal", "serve"]
        values = {f"{name}_hosts": ",".join(hosts) for name, hosts in cluster.items()}
        values |= {"job_name": role, "task_index": str(index)}
        program, *given = self.command
        arguments = [_PLACEHOLDER.sub(lambda m: values.get(m[1], ""), word) for word in given]
        if self.stock is not None:
            return [self.stock, program, *arguments]
        frontend = ["--frontend", self.frontend] if self.frontend else []
        return ["shoal", "run", *frontend, program, *arguments]

    def sketch(self) -> str:
        """Each task's command, before the addresses are known."""
        cluster = self.cluster([f"<{task}>" for task in self.tasks()])
        commands = {task: self.argv(*role_and_index(task), cluster) for task in self.tasks()}
        return "\n".join(f"{task}: {shlex.join(argv)}" for task, argv in commands.items())

    def environment(self, name: str, role: str, index: int, cluster: Cluster) -> dict[str, str]:
        """All but the token."""
        config = {"cluster": cluster, "task": {"type": role, "index": index}}
        env = {"PYTHONUNBUFFERED": "1", "SHOAL_JOB_NAME": name}
        if self.metrics_port is not None:
            env["SHOAL_METRICS"] = str(self.metrics_port)
        if self.backup:
            env["SHOAL_BACKUP"] = self.backup
        if self.stock is not None or self.frontend == "tensorflow":
            hosts = (a.rpartition(":")[0].strip("[]") for tasks in cluster.values() for a in tasks)
            env["SHOAL_ALLOW_GRPC"] = ",".join(dict.fromkeys(hosts))
        return {**env, **self.env, "TF_CONFIG": json.dumps(config)}

    def order(
        self,
        name: str,
        task: str,
        cluster: Cluster,
        *,
        folder: str,
        token_file: str,
        paths: dict[str, list[str]],
    ) -> Order:
        """For a host on which `paths` lead to Shoal."""
        role, index = role_and_index(task)
        own = {"SHOAL_TOKEN": None, "SHOAL_TOKEN_FILE": token_file, "SHOAL_RESTARTS": None}
        if self.metrics_port:  # Tasks may share a host.
            own["SHOAL_METRICS"] = str(self.metrics_port + self.tasks().index(task))
        return Order(
            self.argv(role, index, cluster),
            folder,
            env={**self.environment(name, role, index, cluster), **own},
            prepend={} if self.runs_stock(role) else paths,
            max_restarts=self.max_restarts,
            forgive_after=self.forgive_after,
            merge_output=True,
            is_task=True,
            served_port=int(cluster[role][index].rpartition(":")[2]) if role == "ps" else 0,
        )

    def deciding_role(self) -> str:
        """Training is over when these tasks have ended. The job also waits for its evaluator."""
        return "chief" if "chief" in self.roles else "worker"

    def judge(self, endings: Mapping[str, Ending | None]) -> Outcome | None:
        """None while the job goes on. What fails after training has no say, but an evaluator."""
        deciding = self.deciding_role()
        leaders = [endings[task] for task in self.tasks() if role_and_index(task)[0] == deciding]
        times = [ending.time for ending in leaders if ending and ending.status == 0]
        finish = max(times) if len(times) == len(leaders) else None
        evaluators = [task for task in self.tasks() if role_and_index(task)[0] == EVALUATOR]
        failures = [
            (ending, task)
            for task, ending in endings.items()
            if ending
            and ending.status != 0
            and (finish is None or ending.time < finish or task in evaluators)
        ]
        if not failures:
            is_over = finish is not None and all(endings[task] for task in evaluators)
            return Outcome("succeeded", 0) if is_over else None
        ending, task = min(failures, key=lambda failure: (failure[0].stopped, failure[0].time))
        return STOPPED if ending.stopped else Outcome("failed", ending.status, task)
