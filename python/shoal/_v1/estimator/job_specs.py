"""The arguments of train_and_evaluate."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Self

from shoal._v1.estimator.estimator import Hooks, InputFn, check_steps
from shoal._v1.estimator.exporters import Exporter
from shoal._v1.estimator.spec import tuple_of
from shoal._v1.train.checkpoint_hook import CheckpointSaverListener
from shoal._v1.train.run_hook import SessionRunHook


class _Default(int):
    """A number of seconds that the program did not choose."""


_START_DELAY_SECS, _THROTTLE_SECS = _Default(120), _Default(600)


def chosen_secs(secs: float) -> float:
    """An EvalSpec's delay if the program gave it, and otherwise none."""
    return 0 if isinstance(secs, _Default) else secs


def _checked_input_fn(input_fn: InputFn) -> InputFn:
    if not callable(input_fn):
        raise TypeError(f"input_fn must be a function that builds the input, not {input_fn!r}")
    return input_fn


def _checked_exporters(given: Exporter | Iterable[Exporter] | None) -> tuple[Exporter, ...]:
    exporters = tuple_of(
        Exporter,  # type: ignore[type-abstract]
        "exporters",
        [given] if isinstance(given, Exporter) else given,
    )
    names = [exporter.name for exporter in exporters]
    if not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"Each exporter needs a name of its own, but they have {names}")
    return exporters


class TrainSpec(collections.namedtuple("_Fields", "input_fn max_steps hooks saving_listeners")):
    """The arguments of Estimator.train, for every task that trains."""

    def __new__(
        cls,
        input_fn: InputFn,
        max_steps: int | None = None,
        hooks: Hooks = None,
        saving_listeners: Iterable[CheckpointSaverListener] | None = None,
    ) -> Self:
        check_steps("max_steps", max_steps)
        return super().__new__(
            cls,
            _checked_input_fn(input_fn),
            max_steps,
            tuple_of(SessionRunHook, "hooks", hooks),
            tuple_of(CheckpointSaverListener, "saving_listeners", saving_listeners),
        )


_EvalFields = collections.namedtuple(
    "_EvalFields", "input_fn steps name hooks exporters start_delay_secs throttle_secs"
)


class EvalSpec(_EvalFields):
    """The arguments of Estimator.evaluate, when to call it, and what to export after it.

    An evaluator task waits `start_delay_secs` before its first evaluation, and `throttle_secs` from
    the start of one to the next, only if they are given.
    """

    def __new__(
        cls,
        input_fn: InputFn,
        steps: int | None = 100,
        name: str | None = None,
        hooks: Hooks = None,
        exporters: Exporter | Iterable[Exporter] | None = None,
        start_delay_secs: float = _START_DELAY_SECS,
        throttle_secs: float = _THROTTLE_SECS,
    ) -> Self:
        check_steps("steps", steps)
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        for key, secs in {
            "start_delay_secs": start_delay_secs,
            "throttle_secs": throttle_secs,
        }.items():
            if secs < 0:
                raise ValueError(f"Must specify {key} >= 0, not {secs}")
        return super().__new__(
            cls,
            _checked_input_fn(input_fn),
            steps,
            name,
            tuple_of(SessionRunHook, "hooks", hooks),
            _checked_exporters(exporters),
            start_delay_secs,
            throttle_secs,
        )
