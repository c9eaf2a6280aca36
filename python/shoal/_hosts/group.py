"""Barriers and collectives."""

from __future__ import annotations

import math
from typing import Any, cast

from numpy.typing import ArrayLike, NDArray

from shoal import _core
from shoal._hosts.host import Host, HostLike, from_core, to_core

_REDUCTIONS = {name.lower(): value for name, value in _core.HostsReduction.__members__.items()}
_YEAR_IN_SECONDS = 365 * 24 * 3600


def milliseconds(timeout: float | None) -> int:
    """As the engine takes a timeout, with 0 for none given."""
    if timeout is None:
        return 0
    if not timeout > 0:
        raise ValueError(f"a timeout is a positive number of seconds, or None, not {timeout!r}")
    return math.ceil(1000 * min(timeout, 100 * _YEAR_IN_SECONDS))


class Group:
    """Hosts that wait for one another and exchange arrays. `Member` makes groups.

    All its hosts must make the same calls in the same order, from one thread at a time. A call that
    times out, loses a host, differs between hosts or is interrupted fails on every host that waits
    in it, and breaks the group. A `timeout`, in seconds, replaces the member's.
    """

    def __init__(self, group: _core.HostsGroup, self_host: Host) -> None:
        self._group = group
        self._self_host = self_host

    @property
    def name(self) -> str:
        return self._group.name

    @property
    def hosts(self) -> list[Host]:
        """In order of job name and task number."""
        return [from_core(host) for host in self._group.hosts]

    @property
    def missing(self) -> list[Host]:
        """The hosts that the failure which broke the group names as not arrived."""
        return [from_core(host) for host in self._group.missing]

    def barrier(self, *, timeout: float | None = None) -> None:
        """Returns once every host has called it."""
        self._group.barrier(milliseconds(timeout))

    def join(self, waiter: HostLike, *, timeout: float | None = None) -> None:
        """Only `waiter` waits, until every other host has called it. The others go on."""
        self._group.join(to_core(waiter), milliseconds(timeout))

    def broadcast(
        self, value: ArrayLike | None, root: HostLike, *, timeout: float | None = None
    ) -> NDArray[Any]:
        """The `value` of `root`. That of the others is ignored."""
        given = value if root == self._self_host else None
        return cast(
            "NDArray[Any]", self._group.broadcast(given, to_core(root), milliseconds(timeout))
        )

    def gather(
        self, value: ArrayLike, root: HostLike, *, timeout: float | None = None
    ) -> list[NDArray[Any]] | None:
        """On `root`, every host's value in the order of `hosts`; elsewhere None."""
        return self._group.gather(value, to_core(root), milliseconds(timeout)) or None

    def all_reduce(
        self, value: ArrayLike, reduction: str = "sum", *, timeout: float | None = None
    ) -> NDArray[Any]:
        """The "sum", "product", "min" or "max" of the hosts' values, element by element."""
        if reduction not in _REDUCTIONS:
            raise ValueError(f"a reduction is one of {list(_REDUCTIONS)}, not {reduction!r}")
        result = self._group.all_reduce(value, _REDUCTIONS[reduction], milliseconds(timeout))
        return cast("NDArray[Any]", result)

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self.hosts)} hosts>"
