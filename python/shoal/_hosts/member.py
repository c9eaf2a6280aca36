"""One host's place in a cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, Self

from shoal import _core
from shoal._hosts.group import Group, milliseconds
from shoal._hosts.host import Host, HostLike, from_core, to_core
from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.client.session import Session
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.variables.listing import global_variables_initializer


def _place(cluster: Any, host: HostLike | None) -> tuple[Any, _core.Host]:
    if cluster is not None and host is not None:
        return ClusterSpec(cluster)._jobs, to_core(host)
    if cluster is not None or host is not None:
        raise TypeError("give both a cluster and a host, or neither to take them from TF_CONFIG")
    if "TF_CONFIG" not in os.environ:
        raise ValueError("no cluster is given, and TF_CONFIG is not set")
    return _core.read_tf_config(os.environ["TF_CONFIG"])


class Member:
    """Serves as `host` of `cluster`, or as TF_CONFIG says, until it leaves or is dropped.

    `master` is by default the first host of the job "chief", "master" or "worker", or else the
    first of all. `hosts` are the tasks that run the program, by default all. `timeout`, in seconds,
    limits each wait. A `with` block ends with `leave()` or, on an exception, with `stop()`.
    """

    def __init__(
        self,
        cluster: Any = None,
        host: HostLike | None = None,
        *,
        master: HostLike | None = None,
        hosts: Iterable[HostLike] = (),
        timeout: float | None = None,
    ) -> None:
        self._timeout = timeout
        self._member = _core.HostsMember(
            *_place(cluster, host),
            None if master is None else to_core(master),
            [to_core(each) for each in hosts],
            milliseconds(timeout),
        )

    @property
    def host(self) -> Host:
        return from_core(self._member.host)

    @property
    def master(self) -> Host:
        return from_core(self._member.master)

    @property
    def is_master(self) -> bool:
        return self.host == self.master

    @property
    def target(self) -> str:
        """ "grpc://host:port", for a Session."""
        return self._member.target

    def hosts(self, job: str | None = None) -> list[Host]:
        """All hosts or those of one job, in order of job name and task number."""
        hosts = self._member.hosts() if job is None else self._member.hosts_of(job)
        return [from_core(host) for host in hosts]

    @property
    def everyone(self) -> Group:
        return Group(self._member.everyone, self.host)

    def group(self, name: str, hosts: Iterable[HostLike]) -> Group:
        """`hosts`, which include this one, meet under `name`. The same name gives it again."""
        return Group(self._member.group(name, [to_core(host) for host in hosts]), self.host)

    def initialize(self, function: Callable[[], object], *, timeout: float | None = None) -> None:
        """The master calls `function`, and the others wait until it has.

        If it raises, they get AbortedError. The nth call on one host goes with the nth call on the
        master, however long ago that was.
        """
        self._member.initialize(function, milliseconds(timeout))

    def start_session(
        self, graph: Graph | None = None, config: Any = None, *, timeout: float | None = None
    ) -> Session:
        """A session on this host, once the master has initialised the global variables."""
        from shoal._wire.config_pb2 import RunOptions

        graph = graph or get_default_graph()
        # Built on every host, so that later nodes get the same names everywhere.
        with graph.as_default():
            initializer = global_variables_initializer()
        limit = RunOptions(timeout_in_ms=milliseconds(timeout) or milliseconds(self._timeout))
        session = Session(self.target, graph, config)
        self.initialize(lambda: session.run(initializer, options=limit), timeout=timeout)
        return session

    def leave(self, *, timeout: float | None = None) -> None:
        """Serves until every host has called it, whatever the member's timeout, and then stops."""
        self._member.leave(milliseconds(timeout))

    def stop(self) -> None:
        """Stops serving at once. Whoever then waits for this host finds it lost."""
        self._member.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure_class: type[BaseException] | None, *failure: object) -> None:
        if failure_class is None:
            self.leave()
        else:
            self.stop()

    def __repr__(self) -> str:
        return f"<Member {self.host}>"
