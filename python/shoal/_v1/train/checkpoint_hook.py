"""Saving checkpoints while a job trains."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.platform import logging
from shoal._v1.storage.event_files import FileWriter, FileWriterCache
from shoal._v1.storage.graph_files import write_graph
from shoal._v1.storage.meta_graph import export_meta_graph
from shoal._v1.storage.saver import Saver
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.folder_claim import claim_folder
from shoal._v1.train.periodic import SecondOrStepTimer, StepWatcher
from shoal._v1.train.run_hook import SessionRunContext
from shoal._v1.train.scaffold import DeltaHooks, Scaffold
from shoal._wire.summary_pb2 import SessionLog


def record_graph(graph: Graph, saver: Saver | None, writer: FileWriter) -> None:
    """Puts the graph where TensorBoard finds it."""
    saver_def = None if saver is None else saver.saver_def
    meta_graph = export_meta_graph(graph=graph, saver_def=saver_def)
    writer.add_graph(meta_graph.graph_def)
    writer.add_meta_graph(meta_graph)


def record_checkpoint(writer: FileWriter, path: str, step: int | None) -> None:
    note = SessionLog(status=SessionLog.CHECKPOINT, checkpoint_path=path)
    writer.add_session_log(note, step)


class CheckpointSaverListener:
    """Hears of each checkpoint that a CheckpointSaverHook saves. Override what you need."""

    def begin(self) -> None:
        """Called while the graph can still be changed."""

    def before_save(self, session: Session, global_step_value: int) -> None:
        """Called just before each checkpoint."""

    def after_save(self, session: Session, global_step_value: int) -> bool | None:
        """Returning True stops training."""
        return None

    def end(self, session: Session, global_step_value: int) -> None:
        """Called after the last checkpoint."""


class CheckpointSaverHook(StepWatcher):
    """Saves when a session opens, every `save_secs` or `save_steps`, and when it closes.

    In between, it saves a delta every `incremental_save_secs`. Listeners do not hear of those.
    """

    def __init__(
        self,
        checkpoint_dir: str,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Saver | None = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Scaffold | None = None,
        listeners: Iterable[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
        incremental_save_secs: float | None = None,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Give a saver or a scaffold, not both")
        self._checkpoint_dir = os.fspath(checkpoint_dir)
        self._save_path = os.path.join(checkpoint_dir, checkpoint_basename)
        if incremental_save_secs and save_secs is None and save_steps is None:
            save_secs = math.inf
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saves_deltas = bool(incremental_save_secs)
        self._delta_timer = SecondOrStepTimer(incremental_save_secs or math.inf)
        self._saver = saver
        self._scaffold = scaffold
        self._listeners = list(listeners or ())
        self._save_graph_def = save_graph_def

    def begin(self) -> None:
        super().begin()
        self._summary_writer = FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()
        if self._saves_deltas:
            graph = get_default_graph()
            graph._extension(DeltaHooks).append(self)
            for saver in [self._saver] if self._saver else graph.get_collection(GraphKeys.SAVERS):
                saver._make_incremental()

    def after_create_session(self, session: Session, coord: Coordinator | None) -> None:
        if coord is not None:
            claim_folder(self._checkpoint_dir, coord)
        if self._save_graph_def:
            write_graph(session.graph, self._checkpoint_dir, "graph.pbtxt")
        record_graph(session.graph, self._get_saver(session), self._summary_writer)
        self._save(session, self._read_step(session))

    def end(self, session: Session) -> None:
        step = self._read_step(session)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)
        self._summary_writer.flush()

    def _is_due(self, step: int) -> bool:
        return self._timer.should_trigger_for_step(step) or (
            self._saves_deltas and self._delta_timer.should_trigger_for_step(step)
        )

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        session = run_context.session
        needs_full = self._timer.should_trigger_for_step(step) or not self._save_delta(
            session, step
        )
        if needs_full and self._save(session, step):
            run_context.request_stop()

    def _save_delta(self, session: Session, step: int) -> bool:
        """False if the checkpoint that it would follow has gone."""
        try:
            delta = self._get_saver(session).incremental_save(session)
        except errors.FailedPreconditionError as error:
            logging.warning("Saving a full checkpoint in place of a delta: %s", error.message)
            return False
        logging.info("Saved the changes up to step %d as %s.", step, delta)
        self._delta_timer.update_last_triggered_step(step)
        return True

    def _save(self, session: Session, step: int) -> bool:
        """Returns whether a listener wants training to stop."""
        for listener in self._listeners:
            listener.before_save(session, step)
        logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
        self._get_saver(session).save(
            session,
            self._save_path,
            global_step=step,
            write_meta_graph=self._save_graph_def,
        )
        self._timer.update_last_triggered_step(step)
        self._delta_timer.update_last_triggered_step(step)
        record_checkpoint(self._summary_writer, self._save_path, step)
        verdicts = [listener.after_save(session, step) for listener in self._listeners]
        return any(verdicts)

    def _get_saver(self, session: Session) -> Saver:
        if self._saver is not None:
            return self._saver
        if self._scaffold is not None and self._scaffold.saver is not None:
            return self._scaffold.saver
        savers: list[Saver] = session.graph.get_collection(GraphKeys.SAVERS)
        if len(savers) != 1:
            raise RuntimeError(
                f"The SAVERS collection has {len(savers)} members: "
                "pass the saver to use to CheckpointSaverHook"
            )
        return savers[0]
