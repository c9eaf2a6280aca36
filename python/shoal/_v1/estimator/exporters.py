"""What train_and_evaluate does with a checkpoint once it has been evaluated."""

from __future__ import annotations

import abc
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

from shoal._v1.estimator.calling import check_parameters
from shoal._v1.estimator.estimator import Estimator
from shoal._v1.estimator.results import Results, read_results
from shoal._v1.estimator.spec import LOSS_METRIC_KEY
from shoal._v1.framework import errors
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.platform import logging
from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path


class Exporter(abc.ABC):
    """Is called after each evaluation."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """Its folder, inside the model's "export"."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> bytes | None:
        """Returns where the export is, or None if it made none."""


def _exports_in(folder: str) -> list[str]:
    """Oldest first."""
    names = gfile.listdir(folder) if gfile.isdir(folder) else []
    return [gfile.join(folder, name) for name in sorted(filter(str.isdecimal, names), key=int)]


class _SavedModelExporter(Exporter):
    """Exports whatever it is given, and keeps the newest `exports_to_keep`, or all."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(f"exports_to_keep must be positive or None, not {exports_to_keep}")
        self._name = name
        self._receiver_fn = serving_input_receiver_fn
        self._options = {"assets_extra": assets_extra, "as_text": as_text}
        self._exports_to_keep = exports_to_keep

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> bytes | None:
        options: dict[str, Any] = {**self._options, "checkpoint_path": checkpoint_path}
        path = estimator.export_saved_model(export_path, self._receiver_fn, **options)
        for old in _exports_in(export_path)[
            : -self._exports_to_keep if self._exports_to_keep else 0
        ]:
            try:
                gfile.rmtree(old)
            except errors.OpError as error:
                logging.warning("An old export stays: %s", error)
        return path


class LatestExporter(_SavedModelExporter):
    """Exports after each evaluation, and keeps the newest `exports_to_keep`, or all."""


class FinalExporter(_SavedModelExporter):
    """Exports once, when training has ended."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> bytes | None:
        if not is_the_final_export:
            return None
        return super().export(estimator, export_path, checkpoint_path, eval_result, True)


def _loss_smaller(best_eval_result: Results, current_eval_result: Results) -> bool:
    losses = []
    for result in (best_eval_result, current_eval_result):
        if not result or LOSS_METRIC_KEY not in result:
            raise ValueError(f"BestExporter compares losses, but an evaluation gave {result}")
        losses.append(math.inf if math.isnan(loss := result[LOSS_METRIC_KEY]) else loss)
    return bool(losses[1] < losses[0])


class BestExporter(_SavedModelExporter):
    """Exports when `compare_fn(best_eval_result, current_eval_result)` says the model is better.

    After a restart it learns the best so far from the event files, within the model's folder, that
    fit `event_file_pattern`.
    """

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Callable[[], Any] | None = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _loss_smaller,
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        names = ("best_eval_result", "current_eval_result")
        check_parameters("compare_fn", compare_fn, names, required=names)
        if serving_input_receiver_fn is None:
            raise ValueError("BestExporter needs a serving_input_receiver_fn")
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._event_file_pattern = event_file_pattern
        self._compare_fn = compare_fn
        self._best: dict[str, Results | None] = {}  # By the folder of the exports.

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> bytes | None:
        if not _exports_in(export_path):
            self._best[export_path] = None
        elif export_path not in self._best:
            self._best[export_path] = self._best_recorded(estimator.model_dir, eval_result)
        if not self._beats(self._best[export_path], eval_result):
            return None
        path = super().export(
            estimator, export_path, checkpoint_path, eval_result, is_the_final_export
        )
        self._best[export_path] = eval_result
        return path

    def _beats(self, best: Results | None, current: Results) -> bool:
        return best is None or self._compare_fn(best_eval_result=best, current_eval_result=current)

    def _best_recorded(self, model_dir: str, current: Results) -> Results | None:
        """The event files hold `current` already, which must not compete with itself."""
        pattern, best = self._event_file_pattern, None
        files = gfile.glob(os.path.join(model_dir, pattern)) if pattern else []
        for step, numbers in read_results(sorted(files)).items():
            result = {**numbers, GraphKeys.GLOBAL_STEP: step}
            if step != current.get(GraphKeys.GLOBAL_STEP) and self._beats(best, result):
                best = result
        return best
