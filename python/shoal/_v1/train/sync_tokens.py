"""The threads and hook that keep a synchronous job's tokens going round, and end the job."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from shoal._v1.client.session import Session
from shoal._v1.framework.tensor import Operation
from shoal._v1.ops import queues
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.endings import LOST_TASK
from shoal._v1.train.queue_runner import QueueRunner
from shoal._v1.train.run_hook import SessionRunHook
from shoal._v1.train.sync_rounds import Rounds

if TYPE_CHECKING:
    from shoal._v1.train.sync_replicas import SyncReplicasOptimizer


class ChiefQueueRunner(QueueRunner):
    """Applies each round of gradients and deals out the next tokens.

    When the job is over it closes the token queue, which ends the other workers with
    OutOfRangeError.
    """

    def __init__(self, tokens: queues.QueueBase, aggregate: Operation, rounds: Rounds) -> None:
        super().__init__(tokens, [aggregate])
        self._rounds = rounds

    def _enlist(self, fillers: list[threading.Thread], coord: Coordinator) -> None:
        # The last round waits for gradients that never come, so nobody may wait for that round.
        for thread in fillers:
            thread.daemon = True
            coord._session_threads.add(thread)

    def _cancel(self, sess: Session, coord: Coordinator) -> None:
        # A program with a Coordinator of its own may recover by itself.
        if not isinstance(coord._failure, LOST_TASK):
            self._rounds.finish(sess)
            super()._cancel(sess, coord)


class SyncReplicasHook(SessionRunHook):
    """See SyncReplicasOptimizer.make_session_run_hook."""

    def __init__(self, optimizer: SyncReplicasOptimizer, is_chief: bool, num_tokens: int) -> None:
        self._optimizer = optimizer
        self._is_chief = is_chief
        self._num_tokens = num_tokens

    def begin(self) -> None:
        self._runner = self._optimizer.get_chief_queue_runner()
        self._runner._rounds.is_for_training = True
        if self._is_chief:
            self._first_tokens = self._optimizer.get_init_tokens_op(self._num_tokens)

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if not self._is_chief:
            session.run(self._optimizer.local_step_init_op)
            return
        session.run(self._optimizer.chief_init_op)
        session.run(self._first_tokens)
        self._runner.create_threads(session, coord, daemon=True, start=True)

    def end(self, session: Session) -> None:
        if not self._is_chief:
            self._runner._rounds.leave(session)
