"""Hands a synchronous job's queue and accumulators on from one chief, or one job, to the next."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from pathlib import Path
from typing import ClassVar

from shoal import _core
from shoal._v1.client.session import Session
from shoal._v1.framework import dtypes, errors
from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops.queues import QueueBase
from shoal._v1.ops.sources import placeholder
from shoal._v1.platform import logging
from shoal._v1.train.chief_note import restarts
from shoal._v1.train.tidying import run_if_possible
from shoal._wire.config_pb2 import RunOptions

# How long a worker that finds the last job ended waits for the next one's chief to turn up.
_NEXT_CHIEF_SECS = 300.0
_POLL_SECS = 0.1
# In place of the time at which the queue was closed, while a chief sets up the next job.
_CHIEF_IS_COMING = -1.0


class _GraphsRounds(list["Rounds"]):
    """Those of one graph."""


def rounds_of(graph: Graph) -> list[Rounds]:
    """One for each synchronous update in the graph."""
    rounds: _GraphsRounds = graph._extension(_GraphsRounds)
    return rounds


def _process_start_time() -> float:
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def _take_all(accumulator: Tensor) -> Operation:
    is_sparse = "Sparse" in accumulator.op.type
    op = "SparseAccumulatorTakeGradient" if is_sparse else "AccumulatorTakeGradient"
    return apply_op(op, accumulator, 1, dtype=accumulator.op.get_attr("dtype"))


class Rounds:
    """A chief calls clear() before it sets the model up, and start() afterwards."""

    _process_has_left_a_job: ClassVar[bool] = False

    def __init__(self, replicas: _core.SyncReplicas, tokens: QueueBase, num_tokens: int) -> None:
        """A round takes `num_tokens` tokens."""
        # A graph may be used for evaluation alone, and then its sessions need no chief.
        self.is_for_training = False
        # A job that ended after this time is the worker's own, to which it has come too late.
        self._since = time.time() if Rounds._process_has_left_a_job else _process_start_time()
        self._hand_back = replicas.leave
        graph = tokens.queue_ref.graph
        rounds_of(graph).append(self)
        with graph.control_dependencies(None), graph.name_scope("sync_rounds"):
            self._gradients: list[tuple[Tensor, Operation]] = []
            self._rewinds = []
            for handle in replicas.accumulators:
                with graph.colocate_with(handle):
                    count = apply("AccumulatorNumAccumulated", handle)
                    self._gradients.append((count, _take_all(handle)))
                    self._rewinds.append(apply_op("AccumulatorSetGlobalStep", handle, 0))
            # The chief starts with a token in hand.
            self._deal = replicas.deal_tokens(num_tokens - 1)
            with graph.colocate_with(tokens.queue_ref):
                self._size, self._is_closed = tokens.size(), tokens.is_closed()
                self._take_tokens = tokens.dequeue_many(self._size).op
                self._destroy = apply_op("DestroyResourceOp", tokens.queue_ref)
                self._closed_at = apply(
                    "VariableV2", shape=[], dtype=dtypes.float64, shared_name="sync_token_q/closed"
                )
                self._has_time = apply("IsVariableInitialized", self._closed_at)
                self._time = placeholder(dtypes.float64, [])
                self._set_time = apply_op("Assign", self._closed_at, self._time)

    def clear(self, sess: Session) -> bool:
        """Drops the gradients and tokens of an earlier chief. Returns whether there were any."""
        is_closed, size, counts = sess.run(
            [self._is_closed, self._size, [count for count, _ in self._gradients]]
        )
        takes = [take for (_, take), count in zip(self._gradients, counts, strict=True) if count]
        sess.run(takes)
        sess.run(self._rewinds)
        if is_closed:
            sess.run(self._set_time, {self._time: _CHIEF_IS_COMING})
        elif size:
            # It waits if a worker has just taken one, and a stale token does little harm.
            with contextlib.suppress(errors.DeadlineExceededError):
                sess.run(self._take_tokens, options=RunOptions(timeout_in_ms=1000))
        return bool(size or takes)

    def start(self, sess: Session, is_resumed: bool, was_in_use: bool) -> None:
        """Lets the workers go on. Those of the chief before may all be waiting for tokens."""
        if sess.run(self._is_closed):
            sess.run(self._destroy)
            # On a stock task, only a session that has not used the queue yet makes it anew.
            with Session(sess.sess_str, sess.graph, sess._config) as another:
                another.run(self._size)
            was_in_use = False
        if is_resumed or was_in_use:
            sess.run(self._deal)

    def finish(self, sess: Session) -> None:
        """The chief calls this just before it closes the queue."""
        run_if_possible(sess, self._set_time, {self._time: time.time()})
        self._note_leaving()

    def leave(self, sess: Session) -> None:
        """Lets another worker supply the gradient that this one now never will."""
        run_if_possible(sess, self._hand_back)
        self._note_leaving()

    def wait_for_chief(self, sess: Session, max_secs: float) -> None:
        """Holds back a worker that has come before its chief to the tasks of a job that is over."""
        started = time.monotonic()
        has_waited = False
        while self.is_for_training and (closed_at := self._closing_time(sess)) is not None:
            if closed_at > self._since or restarts():
                return
            limit = max_secs if closed_at == _CHIEF_IS_COMING else min(max_secs, _NEXT_CHIEF_SECS)
            if time.monotonic() - started > limit:
                message = f"The last job on these tasks has ended, and in {limit:g} secs no chief"
                raise errors.DeadlineExceededError(None, None, f"{message} has started another.")
            if not has_waited:
                has_waited = True
                logging.info("The last job on these tasks has ended. Waiting for the next chief.")
            time.sleep(_POLL_SECS)

    def _closing_time(self, sess: Session) -> float | None:
        """None if the queue is open, and infinite if a stock chief has closed it."""
        try:
            is_closed, has_time = sess.run([self._is_closed, self._has_time])
        except errors.NotFoundError:  # The chief is replacing the queue just now.
            return _CHIEF_IS_COMING
        if not is_closed:
            return None
        return float(sess.run(self._closed_at)) if has_time else math.inf

    def _note_leaving(self) -> None:
        Rounds._process_has_left_a_job = True
        self._since = sys.float_info.max
