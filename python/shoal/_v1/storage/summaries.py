"""The ops of tf.summary. Each gives a serialised Summary, for a FileWriter."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import get_collection, name_scope
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor

_SUMMARIES = "summaries"


def _legal(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


def _collect(summary: Tensor, collections: Iterable[str] | None) -> Tensor:
    for key in (_SUMMARIES,) if collections is None else collections:
        summary.graph.add_to_collection(key, summary)
    return summary


def _tagged(
    op: str,
    name: str,
    value: TensorLike,
    collections: Iterable[str] | None,
    family: str | None,
    **attrs: Any,
) -> Tensor:
    """The tag is the node's name. A family leads it too, which groups it in TensorBoard."""
    lead = "" if family is None else _legal(family) + "/"
    with name_scope(lead + _legal(name), op, [value]) as scope:
        summary = apply(op, lead + scope.rstrip("/"), value, name=scope, **attrs)
    return _collect(summary, collections)


def scalar(
    name: str,
    tensor: TensorLike,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    return _tagged("ScalarSummary", name, tensor, collections, family)


def histogram(
    name: str,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """Running it fails if a value is not finite."""
    return _tagged("HistogramSummary", name, values, collections, family)


def image(
    name: str,
    tensor: TensorLike,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """The first images of a [count, height, width, channels] batch; floats are scaled to fit."""
    return _tagged("ImageSummary", name, tensor, collections, family, max_images=max_outputs)


def merge(
    inputs: Sequence[TensorLike],
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    name = name and _legal(name)
    with name_scope(name, "Merge", inputs):
        return _collect(apply("MergeSummary", list(inputs), name=name), collections or ())


def merge_all(
    key: str = _SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """Merges the default graph's summaries. None if it has none."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


# The spellings of TensorFlow 0.x, whose tags are tensors and take no scope.


def scalar_summary(
    tags: TensorLike,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    return _collect(apply("ScalarSummary", tags, values, name=name), collections)


def histogram_summary(
    tag: TensorLike,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    return _collect(apply("HistogramSummary", tag, values, name=name), collections)


def image_summary(
    tag: TensorLike,
    tensor: TensorLike,
    max_images: int = 3,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    summary = apply("ImageSummary", tag, tensor, max_images=max_images, name=name)
    return _collect(summary, collections)
