"""A Saver's incremental checkpoints: a face on the builder's nodes and the engine's chain."""

import os
from typing import Any

from shoal import _core
from shoal._v1.framework.graph import graph_of
from shoal._v1.framework.tensor import Tensor
from shoal._v1.storage.checkpoint_state import latest_checkpoint
from shoal._v1.storage.var_lists import Entry


class Deltas:
    def __init__(self, entries: list[Entry], tables: list[tuple[str, Tensor]]) -> None:
        graph = graph_of([*(entry.variable for entry in entries), *(x for _, x in tables)])
        nodes = _core.build_delta_nodes(graph, entries, tables)
        self._marks, self._mark, self._prefix, self._save = nodes
        self.chain = _core.ChainWriter()

    def mark(self, sess: Any, mark: int) -> None:
        sess.run(self._mark, {self._marks: [0, mark]})

    def save(self, sess: Any) -> str:
        def write(staged: str, since: int, mark: int) -> None:
            sess.run(self._save, {self._prefix: staged, self._marks: [since, mark]})

        return self.chain.save_delta(write)


def with_deltas_if_latest(prefix: str) -> str:
    """An older checkpoint is asked for as it was."""
    latest = latest_checkpoint(os.path.dirname(prefix) or ".")
    is_latest = latest is not None and os.path.basename(latest) == os.path.basename(prefix)
    return _core.with_latest_delta(prefix) if is_latest else prefix
