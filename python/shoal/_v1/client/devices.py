"""The devices that a session sees."""

from typing import Any

from shoal import _core
from shoal._v1.framework.graph import Graph

# What stock reports for a CPU. It limits nothing there either.
_MEMORY_LIMIT = 256 << 20


class DeviceAttributes:
    """A task's CPU, or any device of a stock master's session. `link` says how it is reached."""

    memory_limit = memory_limit_bytes = _MEMORY_LIMIT

    def __init__(self, info: _core.DeviceInfo) -> None:
        self.name = info.name
        self.device_type = info.name.rpartition("/device:")[2].partition(":")[0]
        self.incarnation = info.incarnation
        self.link = info.link

    def __repr__(self) -> str:
        return f"DeviceAttributes({self.name}, {self.device_type}, {self.link})"


def list_local_devices(session_config: Any = None) -> list[Any]:
    """This process's own devices, as DeviceAttributes messages."""
    from shoal._wire import config_pb2

    devices = _core.Session(Graph(), "", _core.SessionOptions()).list_devices()
    return [
        config_pb2.DeviceAttributes(
            name=device.name[device.name.rindex("/") :],
            device_type="CPU",
            memory_limit=_MEMORY_LIMIT,
            incarnation=device.incarnation,
        )
        for device in devices
    ]
