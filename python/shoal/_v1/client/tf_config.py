"""A process's place in its cluster, as the variable TF_CONFIG gives it."""

import os
from typing import Any

from shoal import _core
from shoal._v1.client.cluster import ClusterSpec


def _read() -> _core.TfConfig:
    return _core.TfConfig.parse(os.environb.get(b"TF_CONFIG", b""))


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
        return self._type or _read().task_type

    @task_type.setter
    def task_type(self, value: str | None) -> None:
        self._type = value

    @property
    def task_id(self) -> int | None:
        return _read().task_index if self._index is None else int(self._index)

    @task_id.setter
    def task_id(self, value: int | None) -> None:
        self._index = value

    @property
    def rpc_layer(self) -> str | None:
        return self._rpc_layer or _read().rpc_layer

    @rpc_layer.setter
    def rpc_layer(self, value: str | None) -> None:
        self._rpc_layer = value

    def cluster_spec(self) -> ClusterSpec:
        """Empty if there is no cluster."""
        return ClusterSpec(_read().jobs)

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        """The address of a task, by default this one. It is "" in a cluster of one task or none."""
        if (named := _read().session_master) is not None:
            return named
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
