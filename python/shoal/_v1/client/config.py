"""From ConfigProto and RunOptions to what the engine takes."""

import warnings
from collections.abc import Iterator
from typing import Any

from shoal import _core
from shoal._v1.framework import errors

_SESSION_FIELDS = (
    "allow_soft_placement", "log_device_placement", "isolate_session_state", "device_filters",
)  # fmt: skip
# The options that Shoal acts on, and those that cannot change what a program sees: there is no GPU
# and no gRPC between its own tasks, and none of its rewrites changes a result.
_HANDLED = frozenset({
    *_SESSION_FIELDS, "operation_timeout_in_ms", "timeout_in_ms", "trace_level",
    "output_partition_graphs", "gpu_options", "placement_period", "use_per_session_threads",
    "rpc_options.use_rpc_for_inprocess_master", "graph_options.optimizer_options",
    "graph_options.rewrite_options", "graph_options.enable_recv_scheduling",
    "device_count", "graph_options.place_pruned_graph", "graph_options.enable_bfloat16_sendrecv",
    "cluster_def", "experimental.share_session_state_in_clusterspec_propagation",
})  # fmt: skip
_CHANGES_GRAPH = ("debug_stripper", "auto_mixed_precision")


def _ignored_fields(message: Any, prefix: str = "") -> Iterator[str]:
    for field, value in message.ListFields():
        path = prefix + field.name
        if path == "graph_options.rewrite_options":
            yield from (
                f"{path}.{f.name}" for f, _ in value.ListFields() if f.name in _CHANGES_GRAPH
            )
        elif path not in _HANDLED:
            yield from (
                _ignored_fields(value, path + ".") if hasattr(value, "ListFields") else [path]
            )


def _check(message: Any, class_name: str) -> None:
    if getattr(getattr(message, "DESCRIPTOR", None), "name", None) != class_name:
        raise TypeError(f"expected a tf.{class_name}, not {message!r}")
    for path in _ignored_fields(message):
        warnings.warn(f"Shoal ignores {class_name}.{path}", stacklevel=4)


def session_options(config: Any) -> _core.SessionOptions:
    options = _core.SessionOptions()
    if config is None:
        return options
    _check(config, "ConfigProto")
    graph, rewrites = config.graph_options, config.graph_options.rewrite_options
    if (
        graph.enable_bfloat16_sendrecv
        or rewrites.auto_parallel.enable
        or rewrites.custom_optimizers
    ):
        message = "Shoal lacks enable_bfloat16_sendrecv, auto_parallel and custom_optimizers"
        raise errors.UnimplementedError(None, None, message)
    for field in _SESSION_FIELDS:
        setattr(options, field, getattr(config, field))
    options.place_pruned_graph = config.graph_options.place_pruned_graph
    options.num_cpu_devices = max(1, config.device_count.get("CPU", 1))
    options.set_timeout(max(0, config.operation_timeout_in_ms))
    if config.cluster_def.job:
        options.cluster = {job.name: dict(job.tasks) for job in config.cluster_def.job}
        shares = config.experimental.share_session_state_in_clusterspec_propagation
        options.isolate_session_state |= not shares
    return options


def run_options(options: Any) -> tuple[int, bool, bool, bool]:
    """The timeout in ms, and whether to trace, to report the partitions and to keep rewrites."""
    if options is None:
        return 0, False, False, False
    _check(options, "RunOptions")
    level, timeout = options.trace_level, max(0, options.timeout_in_ms)
    return timeout, level != 0, options.output_partition_graphs, level == options.HARDWARE_TRACE
