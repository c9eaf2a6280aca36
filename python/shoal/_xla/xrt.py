"""`tensorflow.compiler.xla.python.xrt`: a backend on another task."""

from shoal import remote
from shoal._xla.backend import Backend


def get_tf_context(target: str, worker: str) -> remote.Client:
    """Connects to the task at `target`, "host:port", which must be of the job `worker`."""
    if not target:
        raise ValueError("the target must be a task's host:port")
    client = remote.Client(target)
    if not client.task.startswith(f"/job:{worker}/"):
        client.close()
        raise ValueError(f"{client.task} answers at {target}, not a task of the job {worker!r}")
    return client


class XrtBackend(Backend):
    """`platform` is only a label."""

    def __init__(
        self, tf_context: remote.Client, tf_device_type: str, platform: str = "tpu"
    ) -> None:
        if tf_device_type not in ("XLA_CPU", "CPU"):
            raise ValueError(f"{tf_context.task} has no device {tf_device_type!r}, only 'XLA_CPU'")
        super().__init__(tf_context, platform)
        self.tf_device_type = tf_device_type
