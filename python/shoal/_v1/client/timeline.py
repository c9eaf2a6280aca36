"""A traced step as a picture: `tensorflow.python.client.timeline`."""

import warnings

from shoal import _core
from shoal._wire import trace_pb2


class Timeline:
    """Draws the `step_stats` of a step that ran with `FULL_TRACE`."""

    def __init__(self, step_stats: trace_pb2.StepStats, graph: object = None) -> None:
        del graph  # The stats name each node's op and inputs.
        self._step_stats = step_stats

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """JSON for Perfetto or chrome://tracing.

        The values of `op_time` differ only for GPU kernels, so all three give the same picture.
        """
        if op_time not in ("schedule", "gpu", "all"):
            raise ValueError(f"op_time is {op_time!r}; it must be 'schedule', 'gpu' or 'all'")
        if not self._step_stats.dev_stats:
            warnings.warn(
                "the timeline is empty: run the step with "
                "options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)",
                stacklevel=2,
            )
        metadata = trace_pb2.RunMetadata(step_stats=self._step_stats)
        return _core.chrome_trace(
            metadata.SerializeToString(), bool(show_dataflow), bool(show_memory)
        )
