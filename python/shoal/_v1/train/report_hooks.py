"""Hooks that tell how training goes: in the log, in event files and in timelines."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.client.timeline import Timeline
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Tensor
from shoal._v1.platform import logging
from shoal._v1.storage import gfile
from shoal._v1.storage.event_files import FileWriter, FileWriterCache
from shoal._v1.train.coordinator import Coordinator
from shoal._v1.train.periodic import SecondOrStepTimer, StepWatcher
from shoal._v1.train.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from shoal._v1.train.scaffold import Scaffold
from shoal._v1.train.step import get_global_step
from shoal._wire.config_pb2 import RunOptions
from shoal._wire.summary_pb2 import SessionLog, Summary


def report_rate(writer: FileWriter | None, name: str, rate: float, step: int) -> None:
    """Logs the steps per second of the counter `name`."""
    tag = f"{name}/sec"
    logging.info("%s: %g", tag, rate)
    if writer is not None:
        writer.add_summary(Summary(value=[Summary.Value(tag=tag, simple_value=rate)]), step)


class LoggingTensorHook(SessionRunHook):
    """Logs `tensors`, a list or a dict by label, at level INFO, counting this session's steps."""

    def __init__(
        self,
        tensors: Mapping[Any, Any] | Iterable[Any],
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, not {every_n_iter}")
        self._periodic = not at_end or every_n_iter is not None or every_n_secs is not None
        self._timer = SecondOrStepTimer(every_n_secs, every_n_iter if self._periodic else 1)
        if isinstance(tensors, Mapping):
            self._tensors = {label: tensors[label] for label in sorted(tensors, key=str)}
        else:
            self._tensors = {getattr(tensor, "name", tensor): tensor for tensor in tensors}
        self._at_end = at_end
        self._formatter = formatter

    def begin(self) -> None:
        graph = get_default_graph()
        self._fetches = {
            label: graph.as_graph_element(tensor if ":" in tensor else tensor + ":0")
            if isinstance(tensor, str)
            else tensor
            for label, tensor in self._tensors.items()
        }
        self._timer.reset()
        self._steps = 0

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        due = self._periodic and self._timer.should_trigger_for_step(self._steps)
        return SessionRunArgs(self._fetches) if due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)
        self._steps += 1

    def end(self, session: Session) -> None:
        if self._at_end:
            self._log(session.run(self._fetches))

    def _log(self, values: dict[Any, Any]) -> None:
        secs, _ = self._timer.update_last_triggered_step(self._steps)
        if self._formatter is not None:
            line = self._formatter(values)
        else:
            line = ", ".join(f"{label} = {values[label]!s}" for label in self._fetches)
            line += "" if secs is None else f" ({secs:.3f} sec)"
        logging.info("%s", line)


class _StepReporter(StepWatcher):
    """Has a timer, and perhaps an event file."""

    def __init__(
        self, timer: SecondOrStepTimer, directory: str | None, writer: FileWriter | None
    ) -> None:
        self._timer = timer
        self._output_dir = directory
        self._summary_writer: Any = writer

    def begin(self) -> None:
        super().begin()
        if self._summary_writer is None and self._output_dir:
            self._summary_writer = FileWriterCache.get(os.fspath(self._output_dir))

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._timer.reset()  # A recovery may have set the step back.

    def end(self, session: Session) -> None:
        if self._summary_writer is not None:
            self._summary_writer.flush()

    def _is_due(self, step: int) -> bool:
        return self._timer.should_trigger_for_step(step)


class StepCounterHook(_StepReporter):
    """Reports the job's global steps per second."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: str | None = None,
        summary_writer: FileWriter | None = None,
    ) -> None:
        super().__init__(SecondOrStepTimer(every_n_secs, every_n_steps), output_dir, summary_writer)

    def begin(self) -> None:
        super().begin()
        self._counter_name = get_global_step().op.name

    def _act(self, run_context: SessionRunContext, step: int) -> None:
        secs, steps = self._timer.update_last_triggered_step(step)
        if secs and steps:
            report_rate(self._summary_writer, self._counter_name, steps / secs, step)


class _StepSampler(_StepReporter):
    """Adds to the steps that will reach a due global step, and writes what they give."""

    _last_seen = 0  # The count before the last step.

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        self._sampled = self._is_due(self._last_seen + 2) and self._is_due(
            self._read_step(run_context.session) + 1
        )
        return self._sampling_request() if self._sampled else self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not self._sampled:
            self._last_seen = int(run_values.results)
            return
        step = self._read_step(run_context.session)
        self._write(run_values, step)
        self._timer.update_last_triggered_step(step)
        self._last_seen = step - 1

    def _sampling_request(self) -> SessionRunArgs:
        raise NotImplementedError

    def _write(self, run_values: SessionRunValues, step: int) -> None:
        raise NotImplementedError


class SummarySaverHook(_StepSampler):
    """Adds `summary_op`, or the scaffold's, to a step now and then, and writes the result."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: str | None = None,
        summary_writer: FileWriter | None = None,
        scaffold: Scaffold | None = None,
        summary_op: Tensor | list[Tensor] | None = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either a scaffold or a summary_op, and not both")
        super().__init__(SecondOrStepTimer(save_secs, save_steps), output_dir, summary_writer)
        self._scaffold = scaffold
        self._summary_op = summary_op

    def _sampling_request(self) -> SessionRunArgs:
        ops = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        return SessionRunArgs(ops if ops is None or isinstance(ops, list) else [ops])

    def _write(self, run_values: SessionRunValues, step: int) -> None:
        writer = self._summary_writer
        if writer is None:
            return
        if self._timer.last_triggered_step() is None:
            # Tells TensorBoard to drop what an earlier run wrote beyond this step.
            writer.add_session_log(SessionLog(status=SessionLog.START), step)
        for summary in run_values.results or ():
            writer.add_summary(summary, step)


class ProfilerHook(_StepSampler):
    """Traces a step now and then into "timeline-<step>.json", in Chrome's trace format."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: str = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._directory = output_dir or "."
        super().__init__(SecondOrStepTimer(save_secs, save_steps), self._directory, None)
        self._format = show_dataflow, show_memory

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        # The first trace is a whole period away: the first step is slow for reasons of its own.
        self._last_seen = self._read_step(session)
        self._timer.update_last_triggered_step(self._last_seen)

    def _sampling_request(self) -> SessionRunArgs:
        return SessionRunArgs(None, options=RunOptions(trace_level=RunOptions.HARDWARE_TRACE))

    def _write(self, run_values: SessionRunValues, step: int) -> None:
        timeline = Timeline(run_values.run_metadata.step_stats)
        path = os.path.join(self._directory, f"timeline-{step}.json")
        with gfile.GFile(path, "w") as file:
            file.write(timeline.generate_chrome_trace_format(*self._format))
        self._summary_writer.add_run_metadata(run_values.run_metadata, f"step_{step}", step)
