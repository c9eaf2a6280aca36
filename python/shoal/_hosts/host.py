"""The name of a host."""

from __future__ import annotations

from typing import NamedTuple

from shoal import _core


class Host(NamedTuple):
    """A task of a cluster. A plain `(job, task)` does wherever a host is asked for."""

    job: str
    task: int = 0

    @property
    def device(self) -> str:
        """ "/job:worker/task:1", for `tf.device`."""
        return f"/job:{self.job}/task:{self.task}"

    def __str__(self) -> str:
        return self.device


HostLike = tuple[str, int]


def to_core(host: HostLike) -> _core.Host:
    if not (isinstance(host, tuple) and len(host) == 2 and isinstance(host[0], str)):
        raise TypeError(f"a host is a Host or a pair of a job and a task number, not {host!r}")
    return _core.Host(*host)


def from_core(host: _core.Host) -> Host:
    return Host(host.job, host.task)
