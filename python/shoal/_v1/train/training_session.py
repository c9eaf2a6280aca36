"""A MonitoredSession with the hooks that a training job usually wants."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shoal._v1.train.checkpoint_hook import CheckpointSaverHook
from shoal._v1.train.monitored import MonitoredSession
from shoal._v1.train.report_hooks import StepCounterHook, SummarySaverHook
from shoal._v1.train.run_hook import SessionRunHook
from shoal._v1.train.scaffold import ChiefSessionCreator, Scaffold, WorkerSessionCreator
from shoal._wire.config_pb2 import ConfigProto

_UNSET: Any = object()


def _period(steps: Any, secs: Any, default: dict[str, Any]) -> dict[str, Any]:
    """A hook's `save_steps` or `save_secs`. Empty if the caller has turned the hook off."""
    if steps is _UNSET and secs is _UNSET:
        return default
    given = {"save_steps": steps, "save_secs": secs}
    return {key: n for key, n in given.items() if n is not _UNSET and n is not None and n > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: str | None = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: float | None = _UNSET,
    save_summaries_steps: int | None = _UNSET,
    save_summaries_secs: float | None = _UNSET,
    config: ConfigProto | None = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: int | None = _UNSET,
    summary_dir: str | None = None,
    save_graph_def: bool = True,
    save_incremental_checkpoint_secs: float | None = None,
) -> MonitoredSession:
    """The chief restores or initialises the model, and the other workers wait for that.

    Given a directory, the chief also saves a checkpoint every 600 seconds and summaries every 100
    steps, unless told otherwise; None turns either off. In between, it can save deltas, which
    hold only what has changed.
    """
    scaffold = scaffold or Scaffold()
    if not is_chief:
        waiter = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(waiter, hooks, stop_grace_period_secs)

    all_hooks = list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            all_hooks.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        if period := _period(save_summaries_steps, save_summaries_secs, {"save_steps": 100}):
            all_hooks.append(SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **period))
    period = _period(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})
    if checkpoint_dir and (period or save_incremental_checkpoint_secs):
        all_hooks.append(
            CheckpointSaverHook(
                checkpoint_dir,
                scaffold=scaffold,
                save_graph_def=save_graph_def,
                incremental_save_secs=save_incremental_checkpoint_secs,
                **period,
            )
        )
    all_hooks.extend(hooks or ())
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, all_hooks, stop_grace_period_secs)
