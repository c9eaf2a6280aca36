"""The loops of Estimator.evaluate and Estimator.predict."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shoal._v1.estimator.results import Results, write_results
from shoal._v1.estimator.spec import LOSS_METRIC_KEY, EstimatorSpec
from shoal._v1.framework import nest
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.nn.metrics.means import mean
from shoal._v1.ops import checks
from shoal._v1.platform import logging
from shoal._v1.train.control_hooks import FinalOpsHook
from shoal._v1.train.monitored import MonitoredSession
from shoal._v1.train.run_hook import SessionRunHook
from shoal._v1.train.scaffold import SessionCreator
from shoal._v1.train.step import get_global_step


class Evaluation:
    """The default graph's model with its metrics, which can be run any number of times."""

    def __init__(self, spec: EstimatorSpec, hooks: Sequence[SessionRunHook]) -> None:
        for key in (LOSS_METRIC_KEY, GraphKeys.GLOBAL_STEP):
            if key in spec.eval_metric_ops:
                raise ValueError(
                    f"eval_metric_ops cannot have the key {key!r}, which Estimator reports itself"
                )
        self.graph, self.scaffold = get_default_graph(), spec.scaffold
        self._hooks = [*hooks, *spec.evaluation_hooks]
        pairs = {**spec.eval_metric_ops, LOSS_METRIC_KEY: mean(spec.loss)}
        self._update = checks.group(*nest.flatten([update for _, update in pairs.values()]))
        self._values = {key: pairs[key][0] for key in sorted(pairs)}
        self._values[GraphKeys.GLOBAL_STEP] = get_global_step()

    def run(
        self, creator: SessionCreator, steps: int | None, folder: str, checkpoint: str | None
    ) -> Results:
        """Takes `steps` batches, or all, and records the results in `folder`."""
        final = FinalOpsHook(self._values)
        with self.graph.as_default():
            with MonitoredSession(creator, [*self._hooks, final]) as sess:
                for taken in itertools.count():
                    if sess.should_stop() or (steps is not None and taken >= steps):
                        break
                    sess.run(self._update)
            if not taken:
                logging.warning("The evaluation's input was empty, so its metrics mean nothing.")
            results: Results = final.final_ops_values
            write_results(folder, results, checkpoint)
        shown = (f"{key} = {x!s}" for key, x in sorted(results.items()) if type(x) is not bytes)
        step = results[GraphKeys.GLOBAL_STEP]
        logging.info("Saving dict for global step %d: %s", step, ", ".join(shown))
        return results


def chosen_predictions(predictions: Any, keys: str | Iterable[str] | None) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, Mapping):
        raise ValueError("predict_keys needs predictions that are a dict, but they are one tensor")
    wanted = [keys] if isinstance(keys, str) else list(keys)
    if not (chosen := {key: x for key, x in predictions.items() if key in wanted}):
        raise ValueError(f"None of predict_keys, {wanted}, is a prediction: {list(predictions)}")
    return chosen


def batches(graph: Graph, sess: MonitoredSession, predictions: Any) -> Iterator[Any]:
    """`graph` is the default one only during each step, and not in the caller's loop."""
    with sess:
        while not sess.should_stop():
            with graph.as_default():
                batch = sess.run(predictions)
            yield batch


def examples(batch: Any) -> Iterable[Any]:
    """The rows of one batch of predictions."""
    columns = batch if isinstance(batch, Mapping) else {"predictions": batch}
    shapes = {key: np.shape(value) for key, value in columns.items()}
    if () in shapes.values() or len({shape[0] for shape in shapes.values()}) > 1:
        raise ValueError(
            f"Every prediction needs one row for each example, but their shapes are {shapes}. "
            "yield_single_examples=False gives whole batches"
        )
    if not isinstance(batch, Mapping):
        return list(batch)
    return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
