"""Waiting for the checkpoints that another process saves."""

import math
import time
from collections.abc import Callable, Iterator

from shoal._v1.storage.checkpoint_state import latest_checkpoint
from shoal._v1.storage.paths import Path

_POLL_SECS = 0.2


def wait_for_new_checkpoint(
    checkpoint_dir: Path,
    last_checkpoint: str | None = None,
    seconds_to_sleep: float = _POLL_SECS,
    timeout: float | None = None,
) -> str | None:
    """The newest checkpoint once it is not `last_checkpoint`, or None after `timeout` seconds."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while (checkpoint := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if (left := deadline - time.monotonic()) <= 0:
            return None
        time.sleep(min(seconds_to_sleep, left))
    return checkpoint


def checkpoints_iterator(
    checkpoint_dir: Path,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], object] | None = None,
) -> Iterator[str]:
    """Yields the newest checkpoint each time that it changes.

    It ends after `timeout` seconds without one, unless `timeout_fn` is given and returns False.
    """
    last = None
    while True:
        if (checkpoint := wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout)) is None:
            if timeout_fn is None or timeout_fn():
                return
            continue
        last, due = checkpoint, time.monotonic() + min_interval_secs
        yield checkpoint
        time.sleep(max(0, due - time.monotonic()))
