"""The threads and hook that keep a synchronous job's tokens going round, and end the job."""

from __future__ import annotations

import threading

import shoal.v1 as tf
from shoal._train.coordinator import Coordinator
from shoal._train.queue_runner import QueueRunner, run_if_possible
from shoal._train.run_hook import SessionRunHook
from shoal._train.session_manager import LOST_TASK

# The collection of ops that a worker runs as it leaves.
HAND_BACK_OPS = "sync_replicas_hand_back"


def hand_back_tokens(sess: tf.Session) -> None:
    """Lets another worker supply the gradient that this one, which is leaving, now never will."""
    if ops := sess.graph.get_collection(HAND_BACK_OPS):
        run_if_possible(sess, ops)


class ChiefQueueRunner(QueueRunner):
    """Applies each round of gradients and deals out the next tokens.

    When it stops it closes the token queue, which ends the other workers with OutOfRangeError.
    """

    def _enlist(self, fillers: list[threading.Thread], coord: Coordinator) -> None:
        # The last round waits for gradients that never come, so nobody may wait for that round.
        for thread in fillers:
            thread.daemon = True
            coord._session_threads.add(thread)

    def _cancel_on_stop(self, sess: tf.Session, coord: Coordinator) -> None:
        coord.wait_for_stop()
        # After a lost task the job goes on, and a closed queue could not be opened again.
        if not isinstance(coord._failure, LOST_TASK):
            run_if_possible(sess, self.cancel_op)


class SyncReplicasHook(SessionRunHook):
    """See SyncReplicasOptimizer.make_session_run_hook."""

    def __init__(
        self, optimizer: tf.train.SyncReplicasOptimizer, is_chief: bool, num_tokens: int
    ) -> None:
        self._optimizer = optimizer
        self._is_chief = is_chief
        self._num_tokens = num_tokens

    def begin(self) -> None:
        self._runner = self._optimizer.get_chief_queue_runner()
        if self._is_chief:
            self._first_tokens = self._optimizer.get_init_tokens_op(self._num_tokens)

    def after_create_session(self, session: tf.Session, coord: Coordinator) -> None:
        if not self._is_chief:
            session.run(self._optimizer.local_step_init_op)
            return
        session.run(self._optimizer.chief_init_op)
        session.run(self._first_tokens)
        self._runner.create_threads(session, coord, daemon=True, start=True)

    def end(self, session: tf.Session) -> None:
        if not self._is_chief:
            hand_back_tokens(session)
