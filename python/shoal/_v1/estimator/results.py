"""The results of evaluations, as event files hold them."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from shoal._v1.framework import errors
from shoal._v1.framework.convert import make_tensor_proto
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.storage import gfile
from shoal._v1.storage.event_files import FileWriter, FileWriterCache, summary_iterator
from shoal._v1.storage.paths import Path
from shoal._wire.summary_pb2 import Summary

Results = dict[str, Any]

_EVENT_FILES = "events.out.tfevents."


def _event_files(folder: Path) -> list[str]:
    names = gfile.listdir(folder) if gfile.isdir(folder) else []
    return sorted(gfile.join(folder, name) for name in names if name.startswith(_EVENT_FILES))


def writer_for(folder: str, graph: Graph | None) -> FileWriter:
    """The folder's shared writer. A new one, as for an emptied folder, starts with `graph`."""
    with FileWriterCache._lock:
        if folder not in FileWriterCache._writers or not _event_files(folder):
            FileWriterCache._writers[folder] = FileWriter(folder, graph)
        return FileWriterCache._writers[folder]


def _summary_values(key: str, result: Any) -> list[Summary.Value]:
    if isinstance(result, numbers.Real):
        return [Summary.Value(tag=key, simple_value=float(result))]
    if isinstance(result, np.ndarray):
        return [Summary.Value(tag=key, node_name=key, tensor=make_tensor_proto(result))]
    values: list[Summary.Value] = []
    if isinstance(result, bytes):
        with contextlib.suppress(DecodeError):
            values += Summary.FromString(result).value
    for index, value in enumerate(values):
        value.tag = f"{key}/{index}"
    return values


def write_results(folder: str, results: Mapping[str, Any], checkpoint: str | None) -> None:
    """Records the numbers, arrays and serialised summaries among `results`."""
    step, writer = results[GraphKeys.GLOBAL_STEP], writer_for(folder, get_default_graph())
    keys = sorted(results.keys() - {GraphKeys.GLOBAL_STEP})
    values = [value for key in keys for value in _summary_values(key, results[key])]
    writer.add_summary(Summary(value=values), step)
    if checkpoint:
        path = Summary.Value(tag="checkpoint_path", tensor=make_tensor_proto(checkpoint))
        writer.add_summary(Summary(value=[path]), step)
    writer.flush()


def read_results(files: Iterable[str]) -> dict[int, Results]:
    """The numbers of each evaluated step, in the order of the steps."""
    found: dict[int, Results] = {}
    for path in files:
        # An evaluator may be writing the last event, or have been killed while it did.
        with contextlib.suppress(errors.DataLossError):
            for event in summary_iterator(path):
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        found.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(found.items()))


def read_eval_metrics(eval_dir: Path) -> dict[int, Results]:
    """The numbers of each step that was evaluated into `eval_dir`, in the order of the steps."""
    return read_results(_event_files(eval_dir))
