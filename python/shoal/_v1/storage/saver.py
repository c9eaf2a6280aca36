"""Saves variables as checkpoints, and restores them."""

import contextlib
import functools
import os
import time
from collections.abc import Iterable
from typing import Any, Self

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.graph import GraphKeys, get_default_graph, graph_of
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.storage import gfile
from shoal._v1.storage.checkpoint_state import STATE_FILE, checkpoint_exists, require_v2_format
from shoal._v1.storage.deltas import Deltas, with_deltas_if_latest
from shoal._v1.storage.meta_graph import export_meta_graph
from shoal._v1.storage.other_keys import feeds_for_other_keys
from shoal._v1.storage.paths import Path
from shoal._v1.storage.var_lists import Entry, named_variables, without_tables
from shoal._v1.variables.variable import Variable
from shoal._wire.meta_graph_pb2 import MetaGraphDef, SaverDef


def _operation(sess: Any, name: str) -> Operation:
    """The node of the session's graph that a SaverDef names, as a node or by its output."""
    graph = getattr(sess, "graph", None) or get_default_graph()
    found: Operation = graph.get_operation_by_name(name.partition(":")[0])
    return found


@functools.cache
def _tell_the_launcher_of(folder: str) -> None:
    """It brings these folders home before it deletes a cloud instance's disk."""
    if (listing := os.environ.get("SHOAL_SAVED_FOLDERS")) and os.path.isdir(folder):
        with contextlib.suppress(OSError), open(listing, "ab") as file:
            file.write(os.fsencode(os.path.realpath(folder)) + b"\0")


class Saver:
    """Saves `var_list`, by default all global variables and mutable tables, and removes old files.

    `var_list` may map the names to use in checkpoints to variables. With `sharded`, each task
    writes and reads its own variables. With `incremental_save_restore`, each save starts a chain of
    deltas, to which incremental_save adds.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | bytes | None = None,
        restore_sequentially: bool = False,
        saver_def: SaverDef | None = None,
        builder: object = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = SaverDef.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: Path | None = None,
        incremental_save_restore: bool = False,
    ) -> None:
        require_v2_format(write_version)
        if builder is not None:
            raise NotImplementedError("Shoal's Saver takes no custom builder")
        if defer_build and var_list:
            raise ValueError("a Saver that is given var_list cannot defer its build")
        self.saver_def = saver_def
        self._var_list = var_list
        self._entries: list[Entry] = []
        self._tables: list[tuple[str, Tensor]] = []
        self._is_incremental = False
        self._deltas: Deltas | None = None
        self._allow_empty = allow_empty
        self._pad_step_number = pad_step_number
        self._layout = bool(sharded), bool(reshape), bool(restore_sequentially)
        self._names = os.fsdecode(name or "save"), os.fsdecode(filename or "model")
        self._settings = saver_def or SaverDef(
            max_to_keep=max_to_keep,
            sharded=bool(sharded),
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            version=SaverDef.V2,
        )
        self._history = _core.CheckpointHistory(
            self._settings.max_to_keep,
            self._settings.keep_checkpoint_every_n_hours,
            bool(save_relative_paths),
        )
        self._is_built = saver_def is not None
        if not defer_build:
            self.build()
        if incremental_save_restore:
            self._make_incremental()

    def _make_incremental(self) -> None:
        self._is_incremental = True
        if not self._is_built or self.saver_def is None or self._deltas is not None:
            return
        if not self._entries and not self._tables:
            raise ValueError("an imported Saver cannot save deltas: make one for the variables")
        self._deltas = Deltas(self._entries, self._tables)

    def build(self) -> None:
        """Adds the nodes, unless that has been done."""
        if self._is_built:
            return
        if self._var_list is None:
            keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS
            self._var_list = [x for key in keys for x in get_default_graph().get_collection(key)]
        variables, tables = without_tables(self._var_list)
        named = self._entries = named_variables(variables)
        self._tables = tables
        if named or tables or not self._allow_empty:
            graph = graph_of([*(entry.variable for entry in named), *(x for _, x in tables)])
            prefix, save, restore = _core.build_saver_nodes(
                graph, named, tables, *self._layout, *self._names
            )
            self.saver_def = self._settings
            self.saver_def.filename_tensor_name = prefix.name
            self.saver_def.save_tensor_name = save.name
            self.saver_def.restore_op_name = restore.name
        self._is_built = True
        if self._is_incremental:
            self._make_incremental()

    def as_saver_def(self) -> SaverDef | None:
        return self.saver_def

    def to_proto(self) -> SaverDef | None:
        return self.saver_def

    @classmethod
    def from_proto(cls, saver_def: SaverDef) -> Self:
        return cls(saver_def=saver_def)

    @property
    def last_checkpoints(self) -> list[str]:
        """The checkpoints that this Saver will remove in time, oldest first."""
        return [prefix for prefix, _ in self._history.entries]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        self.set_last_checkpoints_with_time((prefix, time.time()) for prefix in last_checkpoints)

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Iterable[tuple[str, float]]
    ) -> None:
        self._history.entries = [
            (os.fsdecode(prefix), when) for prefix, when in last_checkpoints_with_time
        ]

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[Path]) -> None:
        """Takes over those of an earlier run's checkpoints that still exist."""
        self._history.recover([os.fsdecode(path) for path in checkpoint_paths])

    def save(
        self,
        sess: Any,
        save_path: Path,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Returns the new checkpoint's prefix, or None if there are no variables.

        The state file names it only once all its files are on the disk, and old checkpoints go
        only after that, in its directory alone. A signal handler may call this during another save.
        """
        if not self._is_built:
            raise RuntimeError("call build() before save() on a Saver made with defer_build")
        if not hasattr(sess, "run"):
            raise TypeError(f"sess must be a Session, not {sess!r}")
        if save_debug_info:
            raise NotImplementedError("Shoal records no stack traces for save_debug_info to write")
        prefix = self._prefix(sess, os.fsdecode(save_path), global_step)
        state_file = os.fsdecode(latest_filename or STATE_FILE)
        if os.path.dirname(state_file):
            raise ValueError(f"latest_filename must be a plain name, not '{state_file}'")
        if os.path.basename(prefix) == state_file:
            raise ValueError(f"the checkpoint '{prefix}' would have its state file's name")
        suffix = os.fsdecode(meta_graph_suffix)

        def export(path: str) -> None:
            if write_meta_graph:
                with sess.graph.as_default():
                    self.export_meta_graph(path, strip_default_attrs=strip_default_attrs)

        if (nodes := self.saver_def) is None:
            export(f"{prefix}.{suffix}")
            return None
        require_v2_format(nodes.version)

        def write(staged: str) -> None:
            sess.run(nodes.save_tensor_name, {nodes.filename_tensor_name: staged})
            export(f"{staged}.meta")

        save = _operation(sess, nodes.save_tensor_name)
        history = self._history if write_state else None
        # A checkpoint that no state file names is never resumed from, so no delta should follow it.
        deltas = self._deltas if write_state else None

        def mark(next_mark: int) -> None:
            if deltas is not None:
                deltas.mark(sess, next_mark)

        try:
            chain = None if deltas is None else deltas.chain
            _core.save_checkpoint(save, prefix, history, state_file, suffix, write, chain, mark)
        except errors.NotFoundError as error:
            if gfile.isdir(os.path.dirname(prefix) or "."):
                raise
            raise ValueError(f"Parent directory of {prefix} doesn't exist, can't save.") from error
        _tell_the_launcher_of(os.path.dirname(prefix.removeprefix("file://")) or ".")
        return prefix

    def incremental_save(self, sess: Any) -> str | None:
        """Saves what has changed since the last save of either kind. Returns the delta's prefix.

        Raises FailedPreconditionError unless this Saver's last full checkpoint is still there.
        """
        if not self._is_incremental or not self._is_built:
            raise RuntimeError("incremental_save needs a built Saver with incremental_save_restore")
        return None if self._deltas is None else self._deltas.save(sess)

    def _prefix(self, sess: Any, path: str, global_step: Any) -> str:
        if global_step is None:
            return path
        in_graph = isinstance(global_step, Tensor | Variable | str)
        step = int(sess.run(global_step) if in_graph else global_step)
        return f"{path}-{step:08d}" if self._pad_step_number else f"{path}-{step}"

    def restore(self, sess: Any, save_path: Path | None) -> None:
        """Sets the variables, which need not be initialised, from the checkpoint `save_path`.

        Each id of an embedding table keeps its row, whatever the number of shards. Where the
        checkpoint does not say enough for that, this raises InvalidArgumentError. `save_path` may
        be a delta. An incremental Saver takes the deltas of a folder's latest checkpoint with it.
        """
        if not self._is_built:
            raise RuntimeError("call build() before restore() on a Saver made with defer_build")
        if self.saver_def is None:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not checkpoint_exists(prefix):
            raise ValueError(
                f"The passed save_path is not a valid checkpoint: there is no '{prefix}.index'"
            )
        if self._is_incremental:
            prefix = with_deltas_if_latest(prefix)
        self._restore(sess, prefix)

    def _restore(self, sess: Any, prefix: str, only: list[Operation] | None = None) -> None:
        """`only` are some of the ops that make up the whole restore."""
        assert self.saver_def is not None
        restore = _operation(sess, self.saver_def.restore_op_name)
        other_keys = feeds_for_other_keys(self._entries, restore, prefix)
        texts = [(x, list(map(bytes.decode, v))) for x, v in other_keys.items() if type(v) is list]
        plan = _core.RestorePlan(restore, prefix, texts)
        feeds: dict[Any, Any] = {self.saver_def.filename_tensor_name: prefix}
        try:
            sess.run(only or restore, feeds | other_keys | dict(plan.feeds))
        except errors.InvalidArgumentError as error:
            if prefix in error.message:
                raise
            message = f"the checkpoint '{prefix}' does not fit the model: {error.message}"
            raise errors.InvalidArgumentError(error.node_def, error.op, message) from None
        plan.commit()

    def export_meta_graph(
        self,
        filename: Path | None = None,
        collection_list: Iterable[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> MetaGraphDef:
        """tf.train.export_meta_graph of the default graph, with this Saver."""
        return export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
            save_debug_info=save_debug_info,
        )
