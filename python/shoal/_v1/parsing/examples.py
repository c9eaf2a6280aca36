"""Parses serialized Examples and SequenceExamples, with the ops that TensorFlow 1.15 has."""

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import raw_op
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.parsing.requests import (
    CONTEXT_KINDS,
    FEATURE_KINDS,
    LIST_KINDS,
    Parsed,
    Request,
    Specs,
)


def _parse(serialized: Any, features: Specs, names: Any, is_single: bool) -> Parsed:
    if not features:
        raise ValueError(f"features must name at least one feature, but is {features!r}")
    request = Request(features, *FEATURE_KINDS)
    records = convert(serialized, dtypes.string, "serialized")
    arguments = {
        "sparse_keys": request.sparse_keys,
        "dense_keys": request.dense_keys,
        "dense_defaults": request.defaults(),
        "sparse_types": request.sparse_types,
        "dense_shapes": request.padded_shapes(),
    }
    num_sparse, num_dense = len(request.sparse_keys), len(request.dense_keys)
    if is_single or records.shape.rank == 0:
        outputs = raw_op("ParseSingleExample")(records, num_sparse=num_sparse, **arguments)
    else:
        names = [] if names is None else names
        outputs = raw_op("ParseExample")(
            records, names, Nsparse=num_sparse, Ndense=num_dense, **arguments
        )
    return request.results(outputs)


def parse_example(
    serialized: TensorLike, features: Specs, name: str | None = None, example_names: Any = None
) -> Parsed:
    """A tensor or a SparseTensor for each of `features`, with a row for each Example."""
    with name_scope(name, "ParseExample", [serialized, example_names]):
        return _parse(serialized, features, example_names, is_single=False)


def parse_single_example(
    serialized: TensorLike, features: Specs, name: str | None = None, example_names: Any = None
) -> Parsed:
    """Like parse_example, for a scalar, and without the axis for the batch."""
    with name_scope(name, "ParseSingleExample", [serialized, example_names]):
        return _parse(serialized, features, None, is_single=True)


def _sequence_requests(context: Specs | None, sequences: Specs | None) -> tuple[Request, Request]:
    if not (context or sequences):
        raise ValueError("context_features and sequence_features are both empty")
    return Request(context, *CONTEXT_KINDS), Request(sequences, *LIST_KINDS)


def _sequence_arguments(context: Request, lists: Request) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "context_dense_defaults": context.defaults(),
        "feature_list_dense_missing_assumed_empty": lists.optional_lists(),
        "feature_list_dense_types": lists.dense_types,
        "Tcontext_dense": context.dense_types,
    }
    for prefix, request in [("context", context), ("feature_list", lists)]:
        arguments |= {
            f"N{prefix}_sparse": len(request.sparse_keys),
            f"N{prefix}_dense": len(request.dense_keys),
            f"{prefix}_sparse_keys": request.sparse_keys,
            f"{prefix}_dense_keys": request.dense_keys,
            f"{prefix}_sparse_types": request.sparse_types,
            f"{prefix}_dense_shapes": request.dense_shapes,
        }
    return arguments


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed, Parsed]:
    """The context, the feature lists, and the lengths of the dense lists before their padding."""
    context, lists = _sequence_requests(context_features, sequence_features)
    with name_scope(name, "ParseSequenceExample", [serialized, example_names]):
        names = [] if example_names is None else example_names
        arguments = _sequence_arguments(context, lists)
        outputs = raw_op("ParseSequenceExample")(serialized, names, **arguments)
        lengths = dict(zip(lists.dense_keys, outputs[8], strict=True))
        return context.results(outputs[:4]), lists.results(outputs[4:8]), lengths


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed]:
    """The context and the feature lists of one SequenceExample."""
    context, lists = _sequence_requests(context_features, sequence_features)
    with name_scope(name, "ParseSingleSequenceExample", [serialized, example_name]):
        outputs = raw_op("ParseSingleSequenceExample")(
            serialized,
            debug_name="" if example_name is None else example_name,
            **_sequence_arguments(context, lists),
        )
        return context.results(outputs[:4]), lists.results(outputs[4:])
