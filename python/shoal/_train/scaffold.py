"""The ops that set a model up, and the two roles in which a process gets a session on it."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any

import shoal.v1 as tf
from shoal._train.session_manager import SessionManager


class Scaffold:
    """How a model is initialised, checked, summarised and saved.

    finalize() fills in what was not given, from the graph's collections or with the usual ops.
    `init_fn` is called with the scaffold and the session.
    """

    def __init__(
        self,
        init_op: tf.Operation | None = None,
        init_feed_dict: Mapping[Any, Any] | None = None,
        init_fn: Callable[[Scaffold, tf.Session], object] | None = None,
        ready_op: tf.Tensor | None = None,
        ready_for_local_init_op: tf.Tensor | None = None,
        local_init_op: tf.Operation | None = None,
        summary_op: tf.Tensor | None = None,
        saver: tf.train.Saver | None = None,
        copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Mapping[Any, Any] | None = None,
    ) -> None:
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
    def init_fn(self) -> Callable[[tf.Session], object] | None:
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
                tf.GraphKeys.SAVERS,
                lambda: tf.train.Saver(sharded=True, allow_empty=True),
            )
        self.saver.build()
        tf.get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        """The collection's only member. An empty one gets what `default_constructor` makes."""
        members = tf.get_collection(collection_key)
        if len(members) > 1:
            raise RuntimeError(
                f"More than one item in the collection {collection_key!r}: "
                f"pass the one to use as `{arg_name}`"
            )
        if members:
            return members[0]
        made = default_constructor()
        if made is not None:
            tf.add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> tf.Operation:
        tables = tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)
        return tf.group(tf.local_variables_initializer(), *tables)


# Each part's collection has the part's own name.
_STANDARD_PARTS: dict[str, Callable[[], Any]] = {
    "init_op": lambda: tf.global_variables_initializer(),
    "ready_op": lambda: tf.report_uninitialized_variables(),
    "ready_for_local_init_op": lambda: tf.report_uninitialized_variables(tf.global_variables()),
    "local_init_op": Scaffold.default_local_init_op,
    "summary_op": lambda: tf.summary.merge_all(),
}


def standard_part(part: str) -> Any:
    """The default graph's "init_op", "ready_op" and so on, built on first use."""
    return Scaffold.get_or_default(part, part, _STANDARD_PARTS[part])


class SessionCreator(abc.ABC):
    """Gives a MonitoredSession its sessions: the first, and another after each lost task."""

    @abc.abstractmethod
    def create_session(self) -> tf.Session: ...


class _ScaffoldCreator(SessionCreator):
    def __init__(
        self, scaffold: Scaffold | None, master: str, config: tf.ConfigProto | None
    ) -> None:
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
        config: tf.ConfigProto | None = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._checkpoint_dir = checkpoint_dir
        self._checkpoint_path = checkpoint_filename_with_path
        # Set by a MonitoredSession while it replaces a session that lost a task.
        self._recovering = False

    def create_session(self) -> tf.Session:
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
        config: tf.ConfigProto | None = None,
        max_wait_secs: float = 1800,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> tf.Session:
        return self._manager().wait_for_session(self._master, self._config, self._max_wait_secs)
