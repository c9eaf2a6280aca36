"""The addresses of a cluster's tasks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def _tasks_of(job: str, tasks: Any) -> dict[int, str]:
    if not isinstance(tasks, (list, tuple, Mapping)):
        raise TypeError(f"the tasks of job {job!r} must be a list or a dict, not {tasks!r}")
    by_index = dict(tasks if isinstance(tasks, Mapping) else enumerate(tasks))
    for address in by_index.values():
        if not isinstance(address, (str, bytes)):
            raise TypeError(f"an address of job {job!r} is {address!r}, not a string")
    pairs = ((int(i), a if isinstance(a, str) else a.decode()) for i, a in by_index.items())
    return dict(sorted(pairs))


class ClusterSpec:
    """Jobs by name, each with a list of "host:port", or a dict of them by task number."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif hasattr(cluster, "DESCRIPTOR") and hasattr(cluster, "job"):
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        if not isinstance(cluster, Mapping):
            raise TypeError(f"a cluster is a dict, a ClusterDef or a ClusterSpec, not {cluster!r}")
        if not all(isinstance(job, str) for job in cluster):
            raise TypeError(f"the names of jobs must be strings, unlike {list(cluster)}")
        self._jobs: dict[str, dict[int, str]] = {j: _tasks_of(j, t) for j, t in cluster.items()}

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"No such job in cluster: {job_name!r}")
        return self._jobs[job_name]

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def num_tasks(self, job_name: str) -> int:
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._tasks(job_name):
            raise ValueError(f"No task with index {task_index!r} in job {job_name!r}")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """The addresses by task number, with None in any gap."""
        tasks = self._tasks(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        """A job is a list, unless its task numbers have gaps."""
        return {
            job: list(tasks.values()) if tasks and max(tasks) + 1 == len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        from shoal._wire.config_pb2 import ClusterDef, JobDef

        return ClusterDef(job=[JobDef(name=j, tasks=t) for j, t in sorted(self._jobs.items())])

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return self._jobs == (other._jobs if isinstance(other, ClusterSpec) else other)

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))!r})"
