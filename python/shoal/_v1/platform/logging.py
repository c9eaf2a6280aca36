"""The logger named "tensorflow", under the names of tf.logging."""

import collections
import contextlib
import logging
import os
import sys
from collections.abc import Callable
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "debug", "error", "fatal", "flush", "get_verbosity",
    "info", "log", "log_every_n", "log_first_n", "log_if", "set_verbosity", "vlog", "warn",
    "warning",
]  # fmt: skip


def _write_line(line: str) -> None:
    # A line that cannot be written, as on a full disk, is no reason to end a program.
    with contextlib.suppress(OSError):
        try:
            print(line, end="", file=sys.stderr, flush=True)
        except RuntimeError:  # A signal handler has interrupted a write to the same stream.
            os.write(sys.stderr.fileno(), line.encode(errors="backslashreplace"))


class _UnlessConfigured(logging.Handler):
    """Writes on standard error, unless the program has set up a handler that the record reaches."""

    def emit(self, record: logging.LogRecord) -> None:
        if not (_logger.propagate and logging.root.handlers) and len(_logger.handlers) == 1:
            _write_line(self.format(record) + "\n")


_logger = logging.getLogger("tensorflow")
_logger.addHandler(_UnlessConfigured())
_logger.handlers[-1].setFormatter(logging.Formatter(logging.BASIC_FORMAT))
_calls: collections.Counter[tuple[str, int]] = collections.Counter()


def get_logger() -> logging.Logger:
    return _logger


def get_verbosity() -> int:
    return _logger.getEffectiveLevel()


def set_verbosity(v: int | str) -> None:
    _logger.setLevel(v)


def flush() -> None:
    for handler in _logger.handlers:
        handler.flush()


def _at(level: int) -> Callable[..., None]:
    return lambda msg, *args, **kwargs: _logger.log(level, msg, *args, stacklevel=2, **kwargs)


debug = _at(DEBUG)
info = _at(INFO)
warn = warning = _at(WARN)
error = _at(ERROR)
fatal = _at(FATAL)
log = vlog = _logger.log


def _earlier_calls_from_this_line() -> int:
    caller = sys._getframe(2)
    place = caller.f_code.co_filename, caller.f_lineno
    _calls[place] += 1
    return _calls[place] - 1


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        _logger.log(level, msg, *args)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls_from_this_line() % n == 0, *args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls_from_this_line() < n, *args)
