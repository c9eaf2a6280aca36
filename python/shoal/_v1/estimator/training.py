"""train_and_evaluate: one call that does each task's part of a job."""

from __future__ import annotations

import contextlib

from shoal._v1.client.server import Server
from shoal._v1.estimator.crew import ChiefHook, WorkerHook
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.evaluator import EvaluateAfterSaves, follow_training
from shoal._v1.estimator.job_specs import EvalSpec, TrainSpec
from shoal._v1.estimator.results import Results
from shoal._v1.estimator.role import TaskType
from shoal._v1.estimator.run_config import RunConfig
from shoal._v1.estimator.training_state import TrainingState

# By address. A program may run one job after another, and a server lasts as long as its process.
_servers: dict[str, Server] = {}


def _serve(config: RunConfig) -> Server:
    job, index = config.task_type, config.task_id
    address = config.cluster_spec.task_address(job, index)
    if address not in _servers:
        _servers[address] = Server(
            config.cluster_spec, job, index, config.protocol, config.session_config
        )
    return _servers[address]


def _check_task(config: RunConfig) -> None:
    job = config.task_type
    if job == TaskType.EVALUATOR and config.task_id:
        raise ValueError(f"A job has one evaluator, but this one has the index {config.task_id}")
    if job not in (known := [x for name, x in vars(TaskType).items() if name.isupper()]):
        raise ValueError(f"train_and_evaluate has no work for a {job!r}, only for {known}")
    is_alone = config.session_config is not None and config.session_config.device_filters
    if job == TaskType.WORKER and is_alone and not (config.is_chief or config.num_ps_replicas):
        raise ValueError(
            "A worker shares the chief's model through ps tasks, but TF_CONFIG's cluster has none"
        )


def _train(estimator: Estimator, spec: TrainSpec, evaluating: EvaluateAfterSaves | None) -> None:
    config = estimator.config
    hooks, listeners = list(spec.hooks), list(spec.saving_listeners)
    if config.master and config.cluster_spec:
        _serve(config)
    if evaluating is not None:
        hooks.append(evaluating.hook)
        listeners.append(evaluating)
    with contextlib.ExitStack() as stack:
        if config.num_ps_replicas and config.num_worker_replicas > 1:
            hook = ChiefHook(config) if config.is_chief else WorkerHook(config, spec.max_steps)
            stack.callback(hook.board.close)
            hooks.append(hook)
        estimator.train(
            input_fn=spec.input_fn,
            max_steps=spec.max_steps,
            hooks=hooks,
            saving_listeners=listeners if config.is_chief else [],
        )


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[Results | None, list[bytes | None] | None] | None:
    """Does the work that the RunConfig gives this process. A ps serves until it is ended.

    Without a cluster it returns the last evaluation's results, and what each exporter gave then.
    """
    for name, value, kind in [
        ("estimator", estimator, Estimator),
        ("train_spec", train_spec, TrainSpec),
        ("eval_spec", eval_spec, EvalSpec),
    ]:
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be a tf.estimator.{kind.__name__}, not {value!r}")
    config, max_steps = estimator.config, train_spec.max_steps
    _check_task(config)
    if config.task_type == TaskType.PS:
        _serve(config).join()
    elif config.task_type == TaskType.EVALUATOR:
        follow_training(estimator, eval_spec, max_steps)
    elif config.task_type == TaskType.CHIEF:
        state = TrainingState(estimator.model_dir, max_steps)
        state.write(has_ended=False)
        _train(estimator, train_spec, None)
        state.write(has_ended=True)
    elif config.is_chief:
        evaluating = EvaluateAfterSaves(estimator, eval_spec, max_steps)
        _train(estimator, train_spec, evaluating)
        if not config.cluster_spec:
            return evaluating.evaluator.results, evaluating.evaluator.exports
    else:
        _train(estimator, train_spec, None)
    return None
