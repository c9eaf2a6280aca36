"""A process's place in its cluster, as the variable TF_CONFIG gives it."""

import json
import os
from typing import Any

from shoal._client.cluster import ClusterSpec


def _read() -> dict[str, Any]:
    try:
        config = json.loads(os.fsencode(os.environ.get("TF_CONFIG") or "{}"))
    except ValueError as error:
        raise ValueError(f"bad TF_CONFIG: not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"bad TF_CONFIG: expected a JSON object, but found {config!r}")
    return config


class TFConfigClusterResolver:
    """Reads the variable at each use. What is given here, or assigned later, overrides it."""

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        self._type, self._index, self._rpc_layer = task_type, task_id, rpc_layer
        self.environment = environment

    @property
    def task_type(self) -> str | None:
        return self._type or (_read().get("task") or {}).get("type")

    @task_type.setter
    def task_type(self, value: str | None) -> None:
        self._type = value

    @property
    def task_id(self) -> int | None:
        index = (_read().get("task") or {}).get("index") if self._index is None else self._index
        return None if index is None else int(index)

    @task_id.setter
    def task_id(self, value: int | None) -> None:
        self._index = value

    @property
    def rpc_layer(self) -> str | None:
        return self._rpc_layer or _read().get("rpc_layer")

    @rpc_layer.setter
    def rpc_layer(self, value: str | None) -> None:
        self._rpc_layer = value

    def cluster_spec(self) -> ClusterSpec:
        """Empty if there is no cluster."""
        config = _read()
        jobs = {job: x for job, x in (config.get("cluster") or {}).items() if x is not None}
        task, ps = config.get("task") or {}, jobs.get("ps")
        # With dynamic workers, Kubeflow gives a ps no workers and a list of itself alone.
        is_lone = jobs.get("worker") == {} and isinstance(ps, list) and len(ps) == 1
        if is_lone and task.get("type") == "ps":
            jobs["ps"] = {task.get("index", 0): jobs["ps"][0]}
        return ClusterSpec(jobs)

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        """The address of a task, by default this one. It is "" in a cluster of one task or none."""
        if "session_master" in (config := _read()):
            return str(config["session_master"])
        cluster = self.cluster_spec()
        if [cluster.num_tasks(job) for job in cluster.jobs] in ([], [1]):
            return ""
        job, index = task_type or self.task_type, self.task_id if task_id is None else task_id
        if job is None or index is None:
            raise ValueError('TF_CONFIG needs a "task", such as {"type": "ps", "index": 0}')
        layer = rpc_layer or self.rpc_layer
        return (f"{layer}://" if layer else "") + cluster.task_address(job, index)

    def num_accelerators(
        self, task_type: str | None = None, task_id: int | None = None, config_proto: Any = None
    ) -> dict[str, int]:
        """Shoal's tasks have none."""
        return {}
