"""One of a graph's collections, and finding its members by the start of their names."""

import bisect
import operator
import re
import threading
from typing import Any

# The plain text with which every match of a regex begins, unless it has alternatives.
_PLAIN_START = re.compile(r"(?:[\w/:-](?![*?{]))*")


class Collection:
    """A list. A search by scope looks only at the members whose names begin as the scope does."""

    def __init__(self) -> None:
        self.members: list[Any] = []
        # Whether a caller has the list, and so may have changed it in any way.
        self.is_lent = False
        self._lock = threading.Lock()
        self._indexed: list[Any] = []
        # The names and positions of the members that belong to a graph, in order of name.
        self._by_name: list[tuple[str, int]] = []
        # The positions of the others, whose names may change.
        self._others: list[int] = []

    def in_scope(self, scope: Any) -> list[Any]:
        """The members whose names begin with a match of the regex `scope`."""
        pattern = re.compile(scope)
        is_plain = isinstance(scope, str) and "|" not in scope
        start = plain.group() if is_plain and (plain := _PLAIN_START.match(scope)) else ""
        with self._lock:
            self._update_index()
            first = bisect.bisect_left(self._by_name, start, key=lambda x: x[0][: len(start)])
            last = bisect.bisect_right(self._by_name, start, key=lambda x: x[0][: len(start)])
            positions = self._others + [position for _, position in self._by_name[first:last]]
            candidates = [self._indexed[position] for position in sorted(positions)]
        return [m for m in candidates if hasattr(m, "name") and pattern.match(m.name)]

    def _update_index(self) -> None:
        if self.is_lent and (
            len(self.members) < len(self._indexed)
            or not all(map(operator.is_, self.members, self._indexed))
        ):
            self._indexed, self._by_name, self._others = [], [], []
        for member in self.members[len(self._indexed) :]:
            if hasattr(member, "graph") and isinstance(getattr(member, "name", None), str):
                bisect.insort(self._by_name, (member.name, len(self._indexed)))
            else:
                self._others.append(len(self._indexed))
            self._indexed.append(member)
