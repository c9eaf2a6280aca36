"""Device names, taken apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from shoal import _core

_PARTS = ("job", "replica", "task", "device_type", "device_index")


def _optional_int(value: Any) -> int | None:
    return None if value is None else int(value)


class DeviceSpec:
    """ "/job:J/replica:R/task:T/device:TYPE:N", of which any part may be None."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        self.job = job
        self.replica = _optional_int(replica)
        self.task = _optional_int(task)
        self.device_type = device_type.upper() if device_type in ("cpu", "gpu") else device_type
        self.device_index = _optional_int(device_index)

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        # Unlike the engine, Python has always let slashes be missing or doubled, and "/cpu" alone.
        parts = (p + ":*" if p.upper() in ("CPU", "GPU") else p for p in spec.split("/") if p)
        return cls(*_core.parse_device("".join(f"/{part}" for part in parts)))

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(vars(self.from_string(spec)))
        return self

    def to_string(self) -> str:
        numbers = _optional_int(self.replica), _optional_int(self.task)
        index = _optional_int(self.device_index)
        return _core.format_device((self.job, *numbers, self.device_type, index))

    def merge_from(self, dev: DeviceSpec) -> None:
        """Takes every part that `dev` has."""
        vars(self).update((p, getattr(dev, p)) for p in _PARTS if getattr(dev, p) is not None)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        merged = self.replace()
        merged.merge_from(dev)
        return merged

    def replace(self, **parts: Any) -> DeviceSpec:
        return DeviceSpec(**{part: getattr(self, part) for part in _PARTS} | parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())

    def __repr__(self) -> str:
        return f"DeviceSpec({self.to_string()!r})"


def as_spec(device: str | DeviceSpec | None) -> DeviceSpec:
    return device if isinstance(device, DeviceSpec) else DeviceSpec.from_string(device or "")


@functools.lru_cache(maxsize=1024)
def _canonical_text(device: str | None) -> str:
    return as_spec(device).to_string()


def canonical_name(device: str | DeviceSpec | None) -> str:
    return device.to_string() if isinstance(device, DeviceSpec) else _canonical_text(device)


def check_valid(spec: str) -> None:
    DeviceSpec.from_string(spec)


def merge_device(spec: str | DeviceSpec | None) -> Callable[[Any], DeviceSpec]:
    """A device function that fills in the parts that an op's own device leaves open."""
    outer = as_spec(spec)
    return lambda op: outer.make_merged_spec(as_spec(op.device))
