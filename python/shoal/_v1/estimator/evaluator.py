"""Evaluating and exporting checkpoints as training saves them: in a task apart, or in between."""

from __future__ import annotations

import math
import os
import time

from shoal._v1.client.session import Session
from shoal._v1.estimator.estimator import Estimator, saved_step
from shoal._v1.estimator.exporters import BestExporter, Exporter, LatestExporter
from shoal._v1.estimator.fitting import JobHook
from shoal._v1.estimator.job_specs import EvalSpec, chosen_secs
from shoal._v1.estimator.results import Results
from shoal._v1.estimator.training_state import TrainingState
from shoal._v1.framework import errors
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_state import checkpoint_exists
from shoal._v1.train.checkpoint_hook import CheckpointSaverListener

_POLL_SECS = 0.2
# An end that was recorded before the evaluator started may be an earlier job's. The chief of a new
# job has this long to say otherwise.
_DOUBT_SECS = 20
# Delays spare a job that trains. After its end they would only keep its machines waiting.
_LONGEST_LAST_DELAY_SECS = 30


class Evaluator:
    """Keeps the outcome of the last evaluation."""

    def __init__(self, estimator: Estimator, spec: EvalSpec) -> None:
        self._estimator, self._spec = estimator, spec
        self.checkpoint: str | None = None
        self.results: Results | None = None
        self.exports: list[bytes | None] | None = None

    def evaluate(self, checkpoint: str, is_final: bool) -> None:
        """A checkpoint that turns out to be the last is not evaluated or exported twice."""
        spec = self._spec
        if checkpoint == self.checkpoint and self.exports is not None:
            self.exports = [
                earlier
                if isinstance(exporter, LatestExporter | BestExporter)
                else self._export(exporter, is_final)
                for exporter, earlier in zip(spec.exporters, self.exports, strict=True)
            ]
            return
        self.checkpoint, self.exports = checkpoint, None
        self.results = self._estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            name=spec.name,
            checkpoint_path=checkpoint,
            hooks=spec.hooks,
        )
        self.exports = [self._export(exporter, is_final) for exporter in spec.exporters]

    def _export(self, exporter: Exporter, is_final: bool) -> bytes | None:
        assert self.checkpoint is not None and self.results is not None
        return exporter.export(
            estimator=self._estimator,
            export_path=os.path.join(self._estimator.model_dir, "export", exporter.name),
            checkpoint_path=self.checkpoint,
            eval_result=self.results,
            is_the_final_export=is_final,
        )


class EvaluateAfterSaves(CheckpointSaverListener):
    """Has a chief evaluate its own checkpoints. It needs `hook` among the chief's hooks.

    Training pauses meanwhile, so even the default `throttle_secs` holds, but for the last one.
    """

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.evaluator, self.hook = Evaluator(estimator, spec), _EndWatch()
        self._estimator, self._throttle_secs = estimator, spec.throttle_secs
        self._last_step = math.inf if max_steps is None else max_steps
        self._due: float | None = None

    def after_save(self, session: Session, global_step_value: int) -> None:
        if self._due is None:  # This save comes before the first step.
            self._due = time.monotonic()
        elif self.hook.has_ended or global_step_value >= self._last_step:
            return
        elif time.monotonic() >= self._due:
            self._evaluate(is_final=False)

    def end(self, session: Session, global_step_value: int) -> None:
        self._evaluate(is_final=True)

    def _evaluate(self, is_final: bool) -> None:
        self._due = time.monotonic() + self._throttle_secs
        checkpoint = self._estimator.latest_checkpoint()
        if checkpoint is None:
            logging.warning("%s has no checkpoint to evaluate.", self._estimator.model_dir)
        elif is_final or checkpoint != self.evaluator.checkpoint:
            self.evaluator.evaluate(checkpoint, is_final)


class _EndWatch(JobHook):
    has_ended = False

    def end(self, session: Session) -> None:
        self.has_ended = True


def follow_training(estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
    """An evaluator task: takes up the newest checkpoint each time, until it has had the last."""
    evaluator, state = Evaluator(estimator, spec), TrainingState(estimator.model_dir, max_steps)
    started = time.monotonic()
    due = started + chosen_secs(spec.start_delay_secs)
    doubt_until = started + _DOUBT_SECS
    while True:
        now, has_ended = time.monotonic(), state.has_ended()
        # Read second, so that it is the last one if training has ended.
        checkpoint = estimator.latest_checkpoint()
        try:
            if not has_ended:
                doubt_until = started
            # The folder of a job that has reached max_steps is never trained further.
            if has_ended is None or now < doubt_until:
                has_ended = max_steps is not None and saved_step(checkpoint) >= max_steps
            if has_ended:
                due = min(due, now + _LONGEST_LAST_DELAY_SECS)
            if checkpoint and (now >= due if checkpoint != evaluator.checkpoint else has_ended):
                due = now + chosen_secs(spec.throttle_secs)
                evaluator.evaluate(checkpoint, has_ended)
        except (errors.OpError, ValueError):
            if checkpoint is None or checkpoint_exists(checkpoint):
                raise
            logging.warning("The chief removed %s before its evaluation was done.", checkpoint)
            due = now
            continue
        if has_ended and checkpoint == evaluator.checkpoint:
            break
        time.sleep(_POLL_SECS)
    if checkpoint is None:
        logging.warning("Training has ended with no checkpoint in %s.", estimator.model_dir)
    if state.has_ended():
        state.remove()
