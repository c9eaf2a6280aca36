"""Tells the faults that cut a training loop short from its ordinary ends."""

import sys

from shoal._framework import errors

# What a step raises when a task has gone away or has been started again.
LOST_TASK = (errors.AbortedError, errors.UnavailableError)
# What ends a loop when its input has run out.
END_OF_INPUT = (errors.OutOfRangeError, StopIteration)


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


def as_fault(ending: BaseException | None) -> BaseException | None:
    """`ending`, unless it is one way for a loop that has done its work to end."""
    is_clean_exit = isinstance(ending, SystemExit) and ending.code in (None, 0)
    return None if is_clean_exit or isinstance(ending, END_OF_INPUT) else ending


class FaultWatch:
    """Sees the exception for which a `finally` or `except` block closes a session."""

    def __init__(self) -> None:
        # The whole session may lie inside the handler of an exception that has no bearing on it.
        self._earlier = sys.exception()

    def current(self) -> BaseException | None:
        handled = sys.exception()
        return None if handled is self._earlier else as_fault(handled)
