"""The ops that set a model up, and the two roles in which a process gets a session on it."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.framework.context import add_to_collection, get_collection
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import checks
from shoal._v1.storage import summaries
from shoal._v1.storage.saver import Saver
from shoal._v1.train.session_manager import SessionManager
from shoal._v1.variables.listing import (
    global_variables,
    global_variables_initializer,
    local_variables_initializer,
    report_uninitialized_variables,
)
from shoal._wire.config_pb2 import ConfigProto


class DeltaHooks(list[object]):
    """A graph's hooks that will save deltas with the Saver that a Scaffold has yet to make."""


class Scaffold:
    """How a model is initialised, checked, summarised and saved.

    finalize() fills in what was not given, from the graph's collections or with the usual ops.
    `init_fn` is called with the scaffold and the session.
    """

    def __init__(
        self,
        init_op: Operation | None = None,
        init_feed_dict: Mapping[Any, Any] | None = None,
        init_fn: Callable[[Scaffold, Session], object] | None = None,
        ready_op: Tensor | None = None,
        ready_for_local_init_op: Tensor | None = None,
        local_init_op: Operation | None = None,
        summary_op: Tensor | None = None,
        saver: Saver | None = None,
        copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Mapping[Any, Any] | None = None,
        incremental_save_restore: bool | None = None,
    ) -> None:
        self.incremental_save_restore = incremental_save_restore
        self.init_op = init_op
        self.init_feed_dict = init_feed_dict
        self.ready_op = ready_op
        self.ready_for_local_init_op = ready_for_local_init_op
        self.local_init_op = local_init_op
        self.local_init_feed_dict = local_init_feed_dict
        self.summary_op = summary_op
        self.saver = saver
        self._given_init_fn = init_fn
        if copy_from_scaffold is not None:
            if not isinstance(copy_from_scaffold, Scaffold):
                raise TypeError(f"copy_from_scaffold is no Scaffold: {copy_from_scaffold!r}")
            for part in [part for part, value in vars(self).items() if value is None]:
                setattr(self, part, getattr(copy_from_scaffold, part, None))

    @property
    def init_fn(self) -> Callable[[Session], object] | None:
        given = self._given_init_fn
        return None if given is None else functools.partial(given, self)

    def finalize(self) -> Scaffold:
        """Builds the missing ops, and closes the default graph to further changes."""
        for part in _STANDARD_PARTS:
            if getattr(self, part) is None:
                setattr(self, part, standard_part(part))
        if self.saver is None:
            self.saver = self.get_or_default(
                "saver",
                GraphKeys.SAVERS,
                lambda: Saver(sharded=True, allow_empty=True),
            )
        self.saver.build()
        if self.incremental_save_restore or get_default_graph()._extension(DeltaHooks):
            self.saver._make_incremental()
        get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        """The collection's only member. An empty one gets what `default_constructor` makes."""
        members = get_collection(collection_key)
        if len(members) > 1:
            raise RuntimeError(
                f"More than one item in the collection {collection_key!r}: "
                f"pass the one to use as `{arg_name}`"
            )
        if members:
            return members[0]
        made = default_constructor()
        if made is not None:
            add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> Operation:
        tables = get_collection(GraphKeys.TABLE_INITIALIZERS)
        return checks.group(local_variables_initializer(), *tables)


# Each part's collection has the part's own name.
_STANDARD_PARTS: dict[str, Callable[[], Any]] = {
    "init_op": lambda: global_variables_initializer(),
    "ready_op": lambda: report_uninitialized_variables(),
    "ready_for_local_init_op": lambda: report_uninitialized_variables(global_variables()),
    "local_init_op": Scaffold.default_local_init_op,
    "summary_op": lambda: summaries.merge_all(),
}


def standard_part(part: str) -> Any:
    """The default graph's "init_op", "ready_op" and so on, built on first use."""
    return Scaffold.get_or_default(part, part, _STANDARD_PARTS[part])


class SessionCreator(abc.ABC):
    """Gives a MonitoredSession its sessions: the first, and another after each lost task."""

    @abc.abstractmethod
    def create_session(self) -> Session: ...


class _ScaffoldCreator(SessionCreator):
    def __init__(self, scaffold: Scaffold | None, master: str, config: ConfigProto | None) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master = master
        self._config = config

    def _manager(self) -> SessionManager:
        scaffold = self._scaffold
        scaffold.finalize()
        return SessionManager(
            scaffold.local_init_op,
            scaffold.ready_op,
            scaffold.ready_for_local_init_op,
            local_init_feed_dict=scaffold.local_init_feed_dict,
        )


class ChiefSessionCreator(_ScaffoldCreator):
    """For the one process that restores or initialises the model."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._checkpoint_dir = checkpoint_dir
        self._checkpoint_path = checkpoint_filename_with_path
        # Set by a MonitoredSession while it replaces a session that lost a task.
        self._recovering = False

    def create_session(self) -> Session:
        manager = self._manager()
        manager._recovering = self._recovering
        return manager.prepare_session(
            self._master,
            init_op=self._scaffold.init_op,
            saver=self._scaffold.saver,
            checkpoint_dir=self._checkpoint_dir,
            checkpoint_filename_with_path=self._checkpoint_path,
            config=self._config,
            init_feed_dict=self._scaffold.init_feed_dict,
            init_fn=self._scaffold.init_fn,
        )


class WorkerSessionCreator(_ScaffoldCreator):
    """For the processes that wait until the chief has made the model ready."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        max_wait_secs: float = 1800,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> Session:
        return self._manager().wait_for_session(self._master, self._config, self._max_wait_secs)
