"""Steps that block, and waiting for what they lead to."""

import concurrent.futures
import contextlib
import threading
import time

import pytest

import shoal.v1 as tf

PATIENCE_S = 20


def start(session, fetches, feeds=None):
    """Runs a step on a thread of its own, and returns its future."""
    future = concurrent.futures.Future()

    def run():
        try:
            limit = tf.RunOptions(timeout_in_ms=1000 * PATIENCE_S)
            future.set_result(session.run(fetches, feeds, options=limit))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_background(function, *arguments):
    """A future of the call, once it has had time to finish and has not."""
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    with pytest.raises(TimeoutError):
        future.result(0.2)
    return future


@contextlib.contextmanager
def within(seconds):
    """The block must keep a promise about time."""
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds


def eventually(condition, seconds=PATIENCE_S):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)


def wait_until(session, tensor, value):
    deadline = time.monotonic() + PATIENCE_S
    while session.run(tensor) != value:
        assert time.monotonic() < deadline, f"{tensor.name} never became {value}"
        time.sleep(0.001)


def assert_blocks(session, fetches):
    """The step must still be waiting when its timeout cancels it."""
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetches, options=tf.RunOptions(timeout_in_ms=100))
