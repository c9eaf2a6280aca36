"""A chief's time in charge of a model, which keeps other chiefs out and informs the next one."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from shoal._v1.client.session import Session
from shoal._v1.framework import errors, nest
from shoal._v1.framework.graph import Graph, GraphKeys
from shoal._v1.framework.tensor import Operation
from shoal._v1.lookup.interface import HeldTable
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_reader import load_variable
from shoal._v1.train.chief_note import Ending, Note, this_process
from shoal._v1.train.claims import Claims, Finding, Site, sites_of
from shoal._v1.train.endings import (
    LOST_TASK,
    FaultWatch,
    as_fault,
    is_about_bad_numbers,
)
from shoal._v1.train.step import find_step_counter
from shoal._v1.train.step_floor import StepKeeper, counter_to_keep, is_on_ps, may_keep_a_part
from shoal._v1.train.sync_rounds import rounds_of
from shoal._v1.train.tidying import tidy_up_options
from shoal._v1.variables.variable import Variable

if TYPE_CHECKING:
    from shoal._wire.config_pb2 import ConfigProto, RunOptions

_HEARTBEAT_SECS = 0.5
_POLL_SECS = 0.05
# Two may be seen of a dead chief, whose last heartbeat reached only some tasks.
_HEARTBEATS_OF_THE_LIVING = 3
# A stock task cannot say that a chief has gone, so this much silence stands for that.
_SILENCE_ON_STOCK_SECS = 3.0


def model_behind(graph: Graph, fetches: object) -> tuple[list[Variable], list[Operation]]:
    """The global variables, and the ops of the saved tables, that `fetches` use.

    Any others may be on tasks that are not up.
    """
    pending: list[Operation] = []
    for fetch in nest.flatten(fetches):
        with contextlib.suppress(TypeError, ValueError, KeyError):
            element = graph.as_graph_element(fetch)
            pending.append(getattr(element, "op", element))
    used = set(pending)
    while pending:
        op = pending.pop()
        more = {*op.control_inputs, *(tensor.op for tensor in op.inputs)} - used
        used |= more
        pending += more
    listed = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    variables = {v.op: v for v in listed if isinstance(v, Variable) and v.op in used}
    saved = graph.get_collection(GraphKeys.SAVEABLE_OBJECTS)
    tables = [x.resource_handle.op for x in saved if isinstance(x, HeldTable)]
    return list(variables.values()), [op for op in tables if op in used]


class ChiefSession(Session):
    """A session whose closing also ends its tenure."""

    tenure: Tenure | None = None

    def __init__(self, master: str, graph: Graph, config: ConfigProto | None) -> None:
        super().__init__(master, graph, config)
        self._faults = FaultWatch()
        # What a thread that works for the session has failed with.
        self.reported_fault: Callable[[], BaseException | None] = lambda: None
        _chief_sessions.add(self)

    def close(self) -> None:
        try:
            end_tenure(self, self._faults.current())
        finally:
            super().close()

    def __del__(self) -> None:
        # With no Python code beneath it, the session has gone with the frames of a SystemExit.
        if self.tenure is not None:
            end_tenure(self, self._faults.current(), is_exiting=sys._getframe().f_back is None)
            self.close()
        super().__del__()


_chief_sessions: weakref.WeakSet[ChiefSession] = weakref.WeakSet()


def end_tenure(sess: object, fault: BaseException | None, is_exiting: bool = False) -> None:
    """Does nothing for a session that is no chief's, or whose tenure is over."""
    if isinstance(sess, ChiefSession) and (tenure := vars(sess).pop("tenure", None)):
        tenure.end(sess, sess.reported_fault() or fault, is_exiting)


@atexit.register
def _end_open_tenures() -> None:
    """A program that never closes its session has finished all the same, unless it fails."""
    for sess in list(_chief_sessions):
        end_tenure(sess, as_fault(getattr(sys, "last_value", None)), is_exiting=True)


class Tenure:
    """Begins with take(). The model is then kept; or renewed or mended, set up and confirmed."""

    def __init__(
        self,
        sess: Session,
        variables: list[Variable],
        tables: list[Operation],
        folder: str | None,
        checkpoint: str | None,
    ) -> None:
        sites = sites_of([*(v.op for v in variables), *tables])
        self._claims = Claims(sess.sess_str, sess._config, sites)
        self._sites = list(sites)
        # Those whose part of the model is not set up.
        self._unfit: set[Site] = set()
        counter = counter_to_keep(sess)
        self._keeper = None if counter is None else StepKeeper(sess.sess_str, sess._config, counter)
        self._note = Note.of(variables, folder, checkpoint)
        # What the chief before has left on each site.
        self._earlier: list[Note | None] = []
        self._lock = threading.Lock()  # Keeps the notes in order.
        self._is_over = threading.Event()
        self._heart: threading.Thread | None = None

    def take(self, is_recovering: bool) -> None:
        """Waits until a chief that seems to be there has gone. Raises if it shows signs of life."""
        started = time.monotonic()
        heartbeats: set[tuple[str, int]] = set()
        has_waited = False
        while rivals := self._rivals(findings := self._claims.take(), is_recovering):
            heartbeats |= {(note.process, note.heartbeat) for note in rivals if note}
            is_taken, waited = findings[-1].is_taken, time.monotonic() - started
            if len(heartbeats) >= _HEARTBEATS_OF_THE_LIVING or (
                is_taken and waited > patience_with_peers()
            ):
                raise _refusal(rivals[-1])
            if not is_taken and waited > _SILENCE_ON_STOCK_SECS:
                break
            if not has_waited:
                has_waited = True
                logging.info("Waiting to see whether the model's last chief still lives.")
                gc.collect()  # It may be a session here that nothing refers to any more.
            time.sleep(_POLL_SECS)
        self._earlier = [Note.parse(finding.note) for finding in findings]

    @property
    def follows_unfinished(self) -> bool:
        """Whether workers of the chief before may still be at work."""
        return any(note and note.ending != Ending.FINISHED for note in self._earlier)

    def survivors(self, sess: Session, is_recovering: bool) -> list[Note]:
        """The notes of the sites that hold their part of a model which this chief should resume."""
        notes = [n for n in self._earlier if n and n.set_up and self._note.has_model_of(n)]
        was_interrupted = any(note.ending == Ending.INTERRUPTED for note in notes)
        step = _step_of(sess) if was_interrupted else None
        is_restart = notes and all(self._note.resumes(note, step) for note in notes)
        return notes if is_recovering or (is_restart and not self._is_outdated(sess)) else []

    def keep_if_whole(self, survivors: list[Note]) -> bool:
        """Takes the model over if every site has its part, and all from the same set-up."""
        is_whole = len(survivors) == len(self._earlier) and len({n.set_up for n in survivors}) == 1
        if is_whole:
            self._write(survivors[0].set_up, unfit=[])
        return is_whole

    def lost_sites(self, sess: Session, survivors: list[Note]) -> list[Site]:
        """The sites that have lost their part, if the others may keep theirs."""
        pairs = list(zip(self._sites, self._earlier, strict=True))
        has_ps = any(is_on_ps(site.device) for site, note in pairs if note in survivors)
        if not has_ps or len({note.set_up for note in survivors}) > 1 or not may_keep_a_part(sess):
            return []
        return [site for site, note in pairs if note not in survivors]

    def mend(self, survivors: list[Note], lost: list[Site]) -> None:
        """Takes the model over, with those sites as unfit, before their part is restored."""
        steps = [note.step for note in survivors if note.step is not None]
        self._note = dataclasses.replace(self._note, step=max(steps, default=None))
        self._write(survivors[0].set_up, unfit=lost)

    def catch_up(self) -> int | None:
        """After mend(), raises the global step to the last that was noted. Returns the step."""
        if self._keeper is None:
            return None
        if self._note.step is not None:
            self._keeper.raise_to(self._note.step)
        return self._keeper.step()

    def renew(self) -> None:
        """Marks the model as unfit to be kept, before it is initialised or restored."""
        self._note = dataclasses.replace(self._note, step=None)
        self._write(os.urandom(8).hex(), unfit=self._sites)

    def confirm(self) -> None:
        """Marks the model as set up."""
        self._write(self._note.set_up, unfit=[])

    def abandon(self) -> None:
        """Leaves the note as it is."""
        self._is_over.set()
        self._claims.close()
        if self._keeper is not None:
            self._keeper.close()
        if self._heart not in (None, threading.current_thread()):
            self._heart.join()

    def end(self, sess: Session, fault: BaseException | None, is_exiting: bool) -> None:
        if self._note.process != this_process():  # A forked child has no say.
            return
        self._is_over.set()
        try:
            if self._heart is not None and not isinstance(fault, LOST_TASK):
                self._write_last(self._last_note(sess, fault))
                if is_exiting and fault is None:
                    set_up = "" if self._unfit else self._note.set_up
                    failed = dataclasses.replace(self._note, ending=Ending.FAILED, set_up=set_up)
                    self._claims.write_if_exit_fails(failed.encode(), tidy_up_options())
        finally:
            self.abandon()

    def _is_outdated(self, sess: Session) -> bool:
        """Whether the latest checkpoint is ahead, as when the program has run its initializers."""
        counter = find_step_counter(sess.graph)
        if counter is None or not self._note.folder or self._note.checkpoint:
            return False
        try:
            saved = load_variable(self._note.folder, counter.op.name).item()
        except (errors.OpError, ValueError):
            return False
        return (step := _step_of(sess)) is not None and bool(step < saved)

    def _rivals(self, findings: Iterable[Finding], is_recovering: bool) -> list[Note | None]:
        """The notes of the chiefs that may be alive."""
        rivals = []
        for is_taken, text in findings:
            note = Note.parse(text)
            if is_taken is None and note and note.variables == self._note.variables:
                is_ours = is_recovering and note.process == self._note.process
                is_taken = note.ending == Ending.UNKNOWN and not is_ours
            if is_taken:
                rivals.append(note)
        return rivals

    def _last_note(self, sess: Session, fault: BaseException | None) -> Note:
        if fault is None:
            return dataclasses.replace(self._note, ending=Ending.FINISHED)
        if is_about_bad_numbers(fault):
            return dataclasses.replace(self._note, ending=Ending.FAILED, set_up="")
        # The workers of a synchronous job wait for their chief, so its step tells nothing.
        if isinstance(fault, KeyboardInterrupt) and not rounds_of(sess.graph):
            return dataclasses.replace(self._note, ending=Ending.INTERRUPTED, step=_step_of(sess))
        return dataclasses.replace(self._note, ending=Ending.FAILED)

    def _write_last(self, note: Note) -> None:
        options = tidy_up_options()
        if self._lock.acquire(timeout=options.timeout_in_ms / 1000):
            try:
                with contextlib.suppress(errors.OpError, RuntimeError):
                    self._publish(note, options)
            finally:
                self._lock.release()

    def _publish(self, note: Note, options: RunOptions | None = None) -> None:
        self._claims.write(dataclasses.replace(note, set_up="").encode(), self._unfit, options)
        self._claims.write(note.encode(), set(self._sites) - self._unfit, options)

    def _note_step(self) -> None:
        if self._keeper is not None and not self._unfit:
            self._note = dataclasses.replace(self._note, step=self._keeper.step())

    def _write(self, set_up: str, unfit: Iterable[Site]) -> None:
        with self._lock:
            self._note, self._unfit = dataclasses.replace(self._note, set_up=set_up), set(unfit)
            self._note_step()
            self._publish(self._note)
            if self._keeper is not None and self._unfit:
                self._keeper.write_set_up(set_up)
        if self._heart is None:
            self._heart = threading.Thread(target=self._beat, name="chief heartbeat", daemon=True)
            self._heart.start()

    def _beat(self) -> None:
        while not self._is_over.wait(_HEARTBEAT_SECS):
            with self._lock:
                if self._is_over.is_set():
                    return
                self._note = dataclasses.replace(self._note, heartbeat=self._note.heartbeat + 1)
                try:
                    self._note_step()
                    self._publish(self._note)
                except errors.DeadlineExceededError:
                    continue
                except (errors.OpError, RuntimeError):  # The program's own steps will report it.
                    return


def patience_with_peers() -> float:
    """By then, tasks have given up a process that is frozen or cut off."""
    return float(os.environ.get("SHOAL_PEER_TIMEOUT") or 15) + 5


def _step_of(sess: Session) -> int | None:
    step = find_step_counter(sess.graph)
    if step is not None:
        with contextlib.suppress(errors.OpError, RuntimeError, ValueError):
            return int(sess.run(step, options=tidy_up_options()).item())
    return None


def _refusal(rival: Note | None) -> errors.OpError:
    is_here = rival is not None and rival.process == this_process()
    who = "an earlier session of this process" if is_here else "another process"
    remedy = "Close that session" if is_here else "End that process"
    return errors.FailedPreconditionError(
        None,
        None,
        f"This model already has a chief, which is {who}, and a second chief would initialise or "
        f"restore the variables that it is training. {remedy} first, or join it as a worker, with "
        "is_chief=False or a WorkerSessionCreator.",
    )
