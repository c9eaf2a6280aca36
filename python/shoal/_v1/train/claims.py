"""A chief's claim on a model's variables, and the note that it keeps beside them.

Both live on the variables' tasks. They are reached through sessions and graphs of their own, so
the program's graph has no trace of them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from shoal._v1.client.session import Session
from shoal._v1.framework import dtypes, errors
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.tensor import Operation
from shoal._v1.ops.sources import placeholder

if TYPE_CHECKING:
    from shoal._wire.config_pb2 import ConfigProto, RunOptions

_STOCK_NOTE = "shoal_chief_note"


class Site(NamedTuple):
    """Where some of a model's variables are."""

    device: str
    container: str


class Finding(NamedTuple):
    """What a site says to a chief that wants its variables."""

    # Whether another session has claimed some of them. A stock task cannot tell, and gives None.
    is_taken: bool | None
    note: bytes | None


def sites_of(holders: Iterable[Operation]) -> dict[Site, list[str]]:
    """The names of the variables and tables on each site, in an order on which all chiefs agree."""
    sites: dict[Site, list[str]] = {}
    for op in holders:
        if op.type == "ShoalEmbeddingSlot":  # It lies in the rows of its table.
            continue
        site = Site(op.device, op.get_attr("container").decode())
        sites.setdefault(site, []).append(op.get_attr("shared_name").decode() or op.name)
    return dict(sorted(sites.items()))


class _Desk:
    """A session with the ops that write a note on each of its sites."""

    def __init__(self, master: str, config: ConfigProto | None) -> None:
        self.graph = Graph()
        with self.graph.as_default():
            self.note = placeholder(dtypes.string, [None])
        self.writes: dict[Site, Operation] = {}
        self.session = Session(master, self.graph, config)


class Claims:
    """The claims last until close(), or until the tasks lose this process."""

    def __init__(
        self, master: str, config: ConfigProto | None, sites: dict[Site, list[str]]
    ) -> None:
        self._master, self._config, self._sites = master, config, sites
        self._shoal = _Desk(master, config)
        self._stock: _Desk | None = None
        graph = self._shoal.graph
        for site, names in sites.items():
            with graph.as_default(), graph.device(site.device):
                # With a shared name it is placed as a variable would be.
                self._shoal.writes[site] = apply_many(
                    "ShoalClaimVariables",
                    self._shoal.note,
                    variables=names,
                    container=site.container,
                    shared_name="claims",
                    name="claim_variables",
                )[0].op

    def take(self) -> list[Finding]:
        """Claims one site after another, up to the first that is taken."""
        findings = []
        for site in self._sites:
            findings.append(self._take(site))
            if findings[-1].is_taken:
                break
        return findings

    def write(
        self, note: bytes, sites: Collection[Site], options: RunOptions | None = None
    ) -> None:
        for desk in filter(None, (self._shoal, self._stock)):
            if writes := [op for site, op in desk.writes.items() if site in sites]:
                desk.session.run(writes, {desk.note: [note]}, options)

    def write_if_exit_fails(self, note: bytes, options: RunOptions) -> None:
        """Keeps the claims to the process's end, and writes `note` then unless its status is 0."""
        for desk in (self._shoal, self._stock):
            if desk is not None and desk.writes and desk.session._session is not None:
                writes = list(desk.writes.values())
                desk.session._session.run_if_exit_fails(
                    writes, desk.note, note, options.timeout_in_ms
                )

    def close(self) -> None:
        for desk in (self._shoal, self._stock):
            if desk is not None:
                desk.session.close()

    def _take(self, site: Site) -> Finding:
        desk = self._shoal
        if site in desk.writes:
            try:
                is_granted, notes = desk.session.run(desk.writes[site].outputs, {desk.note: []})
                return Finding(not is_granted, next(iter(notes), None))
            except errors.NotFoundError:  # Stock TensorFlow lacks the op.
                del desk.writes[site]
        return Finding(None, self._read_from_stock(site))

    def _read_from_stock(self, site: Site) -> bytes | None:
        """There, the note is an ordinary variable."""
        desk = self._stock = self._stock or _Desk(self._master, self._config)
        if site not in desk.writes:
            with desk.graph.as_default(), desk.graph.device(site.device):
                variable = apply(
                    "VariableV2",
                    shape=[1],
                    dtype=dtypes.string,
                    container=site.container,
                    shared_name=_STOCK_NOTE,
                )
                desk.writes[site] = apply("Assign", variable, desk.note).op
                apply("IsVariableInitialized", variable, name=f"{variable.op.name}/is_set")
        variable = desk.writes[site].inputs[0]
        if not desk.session.run(f"{variable.op.name}/is_set:0"):
            return None
        return bytes(desk.session.run(variable)[0])
