"""The loop of Estimator.train, and the hooks that it adds."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from shoal._v1.client.device_setter import replica_device_setter
from shoal._v1.estimator.results import writer_for
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.estimator.spec import LOSS_METRIC_KEY, EstimatorSpec
from shoal._v1.framework import errors
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.platform import logging
from shoal._v1.storage import summaries
from shoal._v1.storage.saver import Saver
from shoal._v1.train.checkpoint_hook import CheckpointSaverHook, CheckpointSaverListener
from shoal._v1.train.control_hooks import NanTensorHook, StopAtStepHook
from shoal._v1.train.monitored import MonitoredSession
from shoal._v1.train.report_hooks import LoggingTensorHook
from shoal._v1.train.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    run_with_hooks,
)
from shoal._v1.train.step import get_global_step
from shoal._v1.train.training_session import MonitoredTrainingSession
from shoal._wire.config_pb2 import ConfigProto


class JobHook(SessionRunHook):
    """Ties one task's training to the rest of its job. It is called before all other hooks."""

    def wait_for_others(self) -> bool:
        """Called once this task's input has ended. Pauses, and says whether others still train."""
        return False


class ProgressHook(SessionRunHook):
    """Needs no batch, so it still runs while a chief without input waits for its workers."""


def device_function(config: RunConfig) -> Any:
    """Puts variables on the parameter servers, and the rest on this task."""
    return config.device_fn or replica_device_setter(
        config.num_ps_replicas, worker_device=f"/job:{config.task_type}/task:{config.task_id}"
    )


def _prepare_graph(spec: EstimatorSpec, config: RunConfig) -> None:
    graph = get_default_graph()
    if not any(x.op.name == LOSS_METRIC_KEY for x in graph.get_collection(GraphKeys.SUMMARIES)):
        summaries.scalar(LOSS_METRIC_KEY, spec.loss)
    graph.add_to_collection(GraphKeys.LOSSES, spec.loss)
    if spec.scaffold.saver is None and not graph.get_collection(GraphKeys.SAVERS):
        # It is built last, since hooks may add variables.
        saver = Saver(
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            defer_build=True,
            save_relative_paths=True,
        )
        graph.add_to_collection(GraphKeys.SAVERS, saver)


def _default_saver_hooks(spec: EstimatorSpec, config: RunConfig) -> list[CheckpointSaverHook]:
    deltas = config.save_incremental_checkpoint_secs
    if not (config.save_checkpoints_secs or config.save_checkpoints_steps or deltas):
        return []
    hook = CheckpointSaverHook(
        str(config.model_dir),
        config.save_checkpoints_secs or None,
        config.save_checkpoints_steps or None,
        scaffold=spec.scaffold,
        save_graph_def=config.checkpoint_save_graph_def,
        incremental_save_secs=deltas,
    )
    return [hook]


@contextlib.contextmanager
def _listening(
    savers: Sequence[CheckpointSaverHook], listeners: Sequence[CheckpointSaverListener]
) -> Iterator[None]:
    """The hook may be the program's own, and outlive this call."""
    if not listeners:
        yield
        return
    if not savers:
        raise ValueError(
            "saving_listeners, and evaluation during training, need checkpoints: set "
            "save_checkpoints_steps or save_checkpoints_secs in RunConfig"
        )
    own = savers[0]._listeners
    savers[0]._listeners = [*own, *listeners]
    try:
        yield
    finally:
        savers[0]._listeners = own


def _outlast_input(sess: MonitoredSession, hooks: Sequence[SessionRunHook]) -> None:
    """Goes on saving, and watching for the job's end, for as long as other tasks train."""
    kinds = (CheckpointSaverHook, StopAtStepHook, ProgressHook)
    watchers = [hook for hook in hooks if isinstance(hook, kinds)]

    def is_over(step_context: MonitoredSession.StepContext) -> bool:
        context = SessionRunContext(SessionRunArgs([]), step_context.session)
        run_with_hooks(watchers, context, None)
        return context.stop_requested

    for hook in hooks:
        while isinstance(hook, JobHook) and hook.wait_for_others():
            if sess.run_step_fn(is_over):
                return


def fit(
    spec: EstimatorSpec,
    config: RunConfig,
    session_config: ConfigProto | None,
    hooks: Sequence[SessionRunHook],
    listeners: Sequence[CheckpointSaverListener],
) -> None:
    """Trains the default graph's model until a hook says to stop or the input ends."""
    _prepare_graph(spec, config)
    first: list[SessionRunHook] = [hook for hook in hooks if isinstance(hook, JobHook)]
    common = [hook for hook in hooks if not isinstance(hook, JobHook)]
    common.append(NanTensorHook(spec.loss))
    if config.log_step_count_steps is not None:
        shown = {"loss": spec.loss, "step": get_global_step()}
        common.append(LoggingTensorHook(shown, config.log_step_count_steps))
    common += spec.training_hooks
    given = [*common, *spec.training_chief_hooks]
    if not (savers := [hook for hook in given if isinstance(hook, CheckpointSaverHook)]):
        savers = _default_saver_hooks(spec, config)
        chiefs = [*first, *savers, *spec.training_chief_hooks]
    else:
        chiefs = [*first, *spec.training_chief_hooks]
    if config.is_chief:
        # A saver hook records the graph itself, once that is whole.
        writer_for(str(config.model_dir), None if savers else get_default_graph())

    with (
        _listening(savers, listeners),
        MonitoredTrainingSession(
            config.master,
            config.is_chief,
            config.model_dir,
            spec.scaffold,
            hooks=common if config.is_chief else [*first, *common],
            chief_only_hooks=chiefs,
            save_checkpoint_secs=None,
            save_summaries_steps=config.save_summary_steps,
            config=session_config,
            log_step_count_steps=config.log_step_count_steps,
            max_wait_secs=config.session_creation_timeout_secs,
        ) as sess,
    ):
        loss, fetches = None, [spec.train_op, spec.loss]
        try:
            while not sess.should_stop():
                loss = sess.run(fetches)[1]
        except errors.OutOfRangeError:
            if loss is None:
                logging.warning("Training took no step, because its input was empty.")
            if config.is_chief:
                _outlast_input(sess, [*chiefs, *common])
        logging.info("Loss for final step: %s.", loss)
