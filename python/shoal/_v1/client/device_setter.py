"""The usual placement: variables on the ps tasks, everything else on the worker."""

from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.framework.device import as_spec
from shoal._v1.framework.tensor import Operation


def _text(device: Any) -> str:
    return as_spec(device or "").to_string()


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Callable[[Operation], int] | None = None,
) -> Callable[[Operation], str] | None:
    """A function for tf.device, or None if there are no ps tasks.

    Ops of the types `ps_ops` go to the ps task that `ps_strategy` names; by default, to each in
    turn. What an inner device scope has set stays.
    """
    ps_job = as_spec(ps_device).job
    if cluster is not None:
        spec = ClusterSpec(cluster)
        ps_tasks = spec.num_tasks(ps_job) if ps_job and ps_job in spec.jobs else 0
    if ps_tasks == 0:
        return None
    if ps_strategy is not None and not callable(ps_strategy):
        raise TypeError(f"ps_strategy must be callable, not {ps_strategy!r}")
    types = None if ps_ops is None else list(ps_ops)
    return _core.ReplicaDeviceSetter(
        ps_tasks, _text(ps_device), _text(worker_device), bool(merge_devices), types, ps_strategy
    )
