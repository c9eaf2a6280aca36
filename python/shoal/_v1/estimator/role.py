"""The part that TF_CONFIG gives this process in an Estimator's job."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Any

from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.client.tf_config import TFConfigClusterResolver


class TaskType:
    """A master is a chief that also evaluates."""

    MASTER = "master"
    PS = "ps"
    WORKER = "worker"
    CHIEF = "chief"
    EVALUATOR = "evaluator"


@dataclasses.dataclass(frozen=True)
class Role:
    """By default, that of a process with no cluster."""

    cluster_spec: ClusterSpec = dataclasses.field(default_factory=lambda: ClusterSpec({}))
    task_type: str = TaskType.WORKER
    task_id: int = 0
    global_id_in_cluster: int | None = 0
    is_chief: bool = True
    num_ps_replicas: int = 0
    num_worker_replicas: int = 1
    master: str = ""
    evaluation_master: str = ""


def tf_config() -> dict[str, Any]:
    """TF_CONFIG as it is written."""
    TFConfigClusterResolver().cluster_spec()  # Words the error if it is malformed.
    text = os.environ.get("TF_CONFIG", "").removeprefix("\ufeff").strip()
    return dict(json.loads(text or "{}"))


def _leading_job(cluster: ClusterSpec) -> str:
    leaders = [job for job in (TaskType.CHIEF, TaskType.MASTER) if job in cluster.jobs]
    if (count := sum(map(cluster.num_tasks, leaders))) != 1 or len(leaders) != 1:
        raise ValueError(
            f'The cluster in TF_CONFIG must have one "chief" or one "master", but has {count}. '
            "`shoal launch --chief` adds one"
        )
    return leaders[0]


def _role_in(cluster: ClusterSpec, job: str, index: int, master: str | None) -> Role:
    if job not in cluster.jobs or index not in cluster.task_indices(job):
        raise ValueError(f"TF_CONFIG's task, {job} {index}, is not in its cluster, {cluster}")
    leader = _leading_job(cluster)
    sizes = {name: cluster.num_tasks(name) for name in cluster.jobs}
    order = sorted(sizes, key=lambda name: (name != leader, name == TaskType.PS, name))
    if master is None:
        master = "grpc://" + cluster.task_address(job, index) if sum(sizes.values()) > 1 else ""
    return Role(
        cluster,
        job,
        index,
        global_id_in_cluster=sum(sizes[name] for name in order[: order.index(job)]) + index,
        is_chief=job == leader,
        num_ps_replicas=sizes.get(TaskType.PS, 0),
        num_worker_replicas=1 + sizes.get(TaskType.WORKER, 0),
        master=master,
    )


def read_role() -> Role:
    """Raises ValueError if TF_CONFIG describes no job of an Estimator."""
    resolver, config = TFConfigClusterResolver(), tf_config()
    cluster, job, index = resolver.cluster_spec(), resolver.task_type, resolver.task_id
    master, evaluation_master = config.get("session_master"), config.get("eval_session_master", "")
    if not cluster:
        if job not in (None, TaskType.WORKER) or index:
            raise ValueError(f'TF_CONFIG names the task {job} {index}, but has no "cluster"')
        return Role(master=master or "", evaluation_master=evaluation_master)
    if job is None or index is None:
        raise ValueError('TF_CONFIG needs a "task", such as {"type": "chief", "index": 0}')
    if job != TaskType.EVALUATOR:
        return _role_in(cluster, job, index, master)
    if _leading_job(cluster) == TaskType.MASTER:
        raise ValueError('A cluster with a "master" has no evaluator, since the master evaluates')
    return Role(
        task_type=job,
        task_id=index,
        global_id_in_cluster=None,
        is_chief=False,
        num_worker_replicas=0,
        evaluation_master=evaluation_master,
    )
