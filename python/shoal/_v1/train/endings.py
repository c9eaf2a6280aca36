"""Tells the faults that cut a training loop short from its ordinary ends."""

import atexit
import ctypes
import sys
import traceback

from shoal._v1.framework import errors

# What a step raises when a task has gone away or has been started again.
LOST_TASK = (errors.AbortedError, errors.UnavailableError)
# What ends a loop when its input has run out.
END_OF_INPUT = (errors.OutOfRangeError, StopIteration)


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


def is_about_bad_numbers(fault: BaseException) -> bool:
    """Whether it says that the model has become NaN or infinite, and is not worth keeping."""
    failed_check = (
        isinstance(fault, errors.InvalidArgumentError) and "(CheckNumerics)" in fault.message
    )
    return failed_check or isinstance(fault, NanLossDuringTrainingError)


def as_fault(ending: BaseException | None) -> BaseException | None:
    """`ending`, unless it is one way for a loop that has done its work to end."""
    is_clean_exit = isinstance(ending, SystemExit) and ending.code in (None, 0)
    return None if is_clean_exit or isinstance(ending, END_OF_INPUT) else ending


# Faults of threads that have ended a loop, and that nothing has raised since.
unraised_faults: set[BaseException] = set()


@atexit.register
def _fail_for_unraised_faults() -> None:
    """A program that never closes its session or stops its Supervisor must not exit with 0."""
    if not unraised_faults or hasattr(sys, "last_value"):
        return
    print("Training was cut short, because a thread failed:", file=sys.stderr)
    for fault in unraised_faults:
        traceback.print_exception(fault)
    # Python cannot change its status this late. libc can, once Python has finished tidying up.
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)


class FaultWatch:
    """Sees the exception for which a `finally` or `except` block closes a session."""

    def __init__(self) -> None:
        # The whole session may lie inside the handler of an exception that has no bearing on it.
        self._earlier = sys.exception()

    def current(self) -> BaseException | None:
        handled = sys.exception()
        return None if handled is self._earlier else as_fault(handled)
