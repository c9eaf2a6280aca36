"""Steps of tidying up, which are needless if their session, queue or task has gone."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from shoal._v1.client.session import Session
from shoal._v1.framework import errors
from shoal._v1.framework.tensor import Tensor
from shoal._wire.config_pb2 import RunOptions


def tidy_up_options() -> RunOptions:
    """A task that has gone for good must not hold up the end of a program."""
    return RunOptions(timeout_in_ms=5000)


def run_if_possible(
    sess: Session, fetches: object, feeds: Mapping[Tensor, object] | None = None
) -> None:
    with contextlib.suppress(errors.OpError, RuntimeError):
        sess.run(fetches, feeds, options=tidy_up_options())
