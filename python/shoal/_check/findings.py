"""What a check has found, and what that means for each way of moving a job."""

import dataclasses
import enum
from collections.abc import Iterable


class Way(enum.IntEnum):
    """The steps of docs/moving-a-job.md."""

    SERVERS_OF_PS = 1
    ALL_SERVERS = 2
    NO_TENSORFLOW = 3


@dataclasses.dataclass(frozen=True)
class Place:
    file: str
    line: int | None = None
    # In a notebook, lines count from the top of this cell, the first of which is 1.
    cell: int | None = None
    node: str | None = None
    function: str | None = None


@dataclasses.dataclass(frozen=True)
class Finding:
    # "name", "keyword", "library", "path", "op" or "unreadable".
    kind: str
    name: str
    message: str
    place: Place
    # The first way that it rules out, and the first that it may. Later ways need more of Shoal.
    blocks: Way = Way.NO_TENSORFLOW
    may_block: Way = Way.ALL_SERVERS


def unreadable(place: Place, cause: str) -> Finding:
    return Finding("unreadable", place.file, cause, place, may_block=Way.SERVERS_OF_PS)


def will_work(way: Way, findings: Iterable[Finding]) -> bool | None:
    """None if that depends on something that a check cannot see."""
    findings = list(findings)
    if any(finding.blocks <= way for finding in findings):
        return False
    return None if any(finding.may_block <= way for finding in findings) else True
