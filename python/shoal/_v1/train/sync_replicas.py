"""Synchronous training: a face on the builder's graph for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shoal import _core
from shoal._v1.framework.context import colocate_with, control_dependencies
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import checks, queues
from shoal._v1.train.optimizer import (
    GradsAndVars,
    Optimizer,
    Slices,
    checked_pairs,
    from_slices,
)
from shoal._v1.train.sync_rounds import Rounds
from shoal._v1.train.sync_tokens import ChiefQueueRunner, SyncReplicasHook
from shoal._v1.variables.listing import global_variables, report_uninitialized_variables
from shoal._v1.variables.moving_average import ExponentialMovingAverage
from shoal._v1.variables.variable import Variable


class SyncReplicasOptimizer(Optimizer):
    """Has `opt` apply the mean of `replicas_to_aggregate` gradients, once for all workers.

    Workers beyond that number are backups: a gradient that comes too late for its round is dropped.
    A row of a sparse gradient is averaged over the gradients that hold it. `replica_id`, from early
    releases, is not needed.
    """

    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: ExponentialMovingAverage | None = None,
        variables_to_average: list[Variable] | None = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
        replica_id: int | None = None,
    ) -> None:
        super().__init__(use_locking, name)
        self._opt = opt
        self._replicas_to_aggregate = replicas_to_aggregate
        self._total_num_replicas = total_num_replicas or replicas_to_aggregate
        self._variable_averages = variable_averages
        self._variables_to_average = variables_to_average
        self._replicas: _core.SyncReplicas | None = None

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: GradsAndVars,
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Returns the step that hands in this worker's gradients and waits for the update."""
        if global_step is None:
            raise ValueError("Global step is required to check staleness")

        def apply_means(means: Sequence[tuple[Slices, Variable]]) -> Operation:
            pairs = [(from_slices(slices), variable) for slices, variable in means]
            update = self._opt.apply_gradients(pairs, global_step)
            if self._variable_averages is not None:
                with control_dependencies([update]):
                    update = self._variable_averages.apply(self._variables_to_average)
            return checks.group(update)

        with global_step.graph.as_default():
            with colocate_with(checks.no_op()):  # On the worker, where a variable would not go.
                self._local_step = Variable(
                    0,
                    trainable=False,
                    collections=[GraphKeys.LOCAL_VARIABLES],
                    dtype=global_step.dtype.base_dtype,
                    name="sync_rep_local_step",
                    use_resource=False,
                )
            replicas = self._replicas = _core.SyncReplicas(
                apply_means,
                checked_pairs(grads_and_vars),
                global_step,
                self._replicas_to_aggregate,
                self._total_num_replicas,
                self._local_step,
            )
            self.local_step_init_op = replicas.start_worker
            self.chief_init_op = replicas.start_chief
            self.ready_for_local_init_op = report_uninitialized_variables(global_variables())
            tokens = queues.QueueBase([global_step.dtype.base_dtype], [()], None, replicas.tokens)
            per_round = max(self._replicas_to_aggregate, self._total_num_replicas)
            rounds = Rounds(replicas, tokens, per_round)
            self._chief_queue_runner = ChiefQueueRunner(tokens, replicas.aggregate, rounds)
        return replicas.train

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SyncReplicasHook:
        """The hook that every worker must give its MonitoredTrainingSession."""
        return SyncReplicasHook(self, is_chief, num_tokens)

    def get_chief_queue_runner(self) -> ChiefQueueRunner:
        """Without the hook, the chief must start this runner, which makes the updates."""
        self._built()
        return self._chief_queue_runner

    def get_init_tokens_op(self, num_tokens: int = -1) -> Operation:
        """Without the hook, the chief must run this once. -1 is `replicas_to_aggregate`."""
        count = self._replicas_to_aggregate if num_tokens == -1 else num_tokens
        return self._built().add_first_tokens(count)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._opt.variables()

    def _built(self) -> _core.SyncReplicas:
        if self._replicas is None:
            raise ValueError("Call SyncReplicasOptimizer.apply_gradients or minimize first")
        return self._replicas
