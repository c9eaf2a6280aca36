"""Evaluation during training, with no checkpoint in between."""

from __future__ import annotations

from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.estimator.estimator import Estimator, Hooks, InputFn, check_steps
from shoal._v1.framework.graph import Graph
from shoal._v1.ops import checks
from shoal._v1.ops.sources import placeholder
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.run_hook import SessionRunContext, SessionRunHook, SessionRunValues
from shoal._v1.train.scaffold import ChiefSessionCreator, Scaffold
from shoal._v1.variables.listing import global_variables


class InMemoryEvaluatorHook(SessionRunHook):
    """Evaluates a copy of the model at the start, every `every_n_iter` steps, and at the end."""

    def __init__(
        self,
        estimator: Estimator,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Hooks = None,
        name: str | None = None,
        every_n_iter: int = 100,
    ) -> None:
        if every_n_iter is None or every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, not {every_n_iter}")
        if estimator.config.num_ps_replicas or estimator.config.num_worker_replicas > 1:
            raise ValueError("InMemoryEvaluatorHook is for one process; a cluster has an evaluator")
        check_steps("steps", steps)
        self._estimator, self._input_fn, self._hooks = estimator, input_fn, hooks
        self._steps, self._name, self._period = steps, name, every_n_iter

    def begin(self) -> None:
        trained = {variable.name: variable for variable in global_variables()}
        with Graph().as_default():
            self._evaluation = self._estimator._build_evaluation(self._input_fn, self._hooks)
            if missing := [v.name for v in global_variables() if v.name not in trained]:
                raise ValueError(f"Evaluation has variables that training lacks: {missing}")
            copies = {placeholder(v.dtype.base_dtype): v for v in global_variables()}
            self._copy_all = checks.group(*(v.assign(value) for value, v in copies.items()))
        self._sources = {value: trained[v.name] for value, v in copies.items()}
        self._steps_taken = 0

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._evaluate(session)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        self._steps_taken += 1
        if self._steps_taken % self._period == 0:
            self._evaluate(run_context.session)

    def end(self, session: Session) -> None:
        self._evaluate(session)

    def _evaluate(self, session: Session) -> None:
        values: dict[Any, Any] = session.run(self._sources)
        scaffold = Scaffold(self._copy_all, values, copy_from_scaffold=self._evaluation.scaffold)
        scaffold._given_init_fn = None  # It would overwrite the copy.
        creator = ChiefSessionCreator(scaffold, config=self._estimator.config.session_config)
        self._evaluation.run(creator, self._steps, self._estimator.eval_dir(self._name), None)
