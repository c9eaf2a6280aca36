"""The usual placement: variables on the ps tasks, everything else on the worker."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from shoal._client.cluster import ClusterSpec
from shoal._framework.device import as_spec
from shoal._framework.tensor import Operation

STANDARD_PS_OPS = ("Variable", "VariableV2", "VarHandleOp")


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
    turns = itertools.cycle(range(ps_tasks))
    choose_task = ps_strategy or (lambda op: next(turns))
    types = frozenset(STANDARD_PS_OPS if ps_ops is None else ps_ops)

    @functools.cache
    def merged(outer: str, task: int | None, inner: str) -> str:
        base = as_spec(outer) if task is None else as_spec(outer).replace(task=task)
        return base.make_merged_spec(as_spec(inner)).to_string()

    def choose_device(op: Operation) -> str:
        own = op.device
        if own and not merge_devices:
            return own
        if not ps_device or op.type not in types:
            return merged(worker_device, None, own)
        takes_a_turn = ps_job and as_spec(own).job in (None, ps_job)
        return merged(ps_device, choose_task(op) if takes_a_turn else None, own)

    return choose_device
