"""Steps that block, for the tests of queues and accumulators."""

import concurrent.futures
import threading
import time

import pytest

import shoal.v1 as tf

PATIENCE_S = 20


def start(session, fetches):
    """Runs a step on a thread of its own, and returns its future."""
    future = concurrent.futures.Future()

    def run():
        try:
            limit = tf.RunOptions(timeout_in_ms=1000 * PATIENCE_S)
            future.set_result(session.run(fetches, options=limit))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_until(session, tensor, value):
    deadline = time.monotonic() + PATIENCE_S
    while session.run(tensor) != value:
        assert time.monotonic() < deadline, f"{tensor.name} never became {value}"
        time.sleep(0.001)


def assert_blocks(session, fetches):
    """The step must still be waiting when its timeout cancels it."""
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetches, options=tf.RunOptions(timeout_in_ms=100))
