"""A graph's collections as the CollectionDefs of a meta graph."""

import numbers
from collections.abc import Callable
from typing import Any

from google.protobuf.any_pb2 import Any as AnyMessage

from shoal._v1.framework import errors
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.variables.partitioned import all_parts
from shoal._v1.variables.variable import Variable
from shoal._v1.variables.variable_defs import Renamer, to_variable_def
from shoal._wire.meta_graph_pb2 import CollectionDef, QueueRunnerDef, SaverDef, VariableDef

# The keys under which stock expects VariableDefs rather than names.
VARIABLE_KEYS = {
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.EMBEDDING_VARIABLES,
    GraphKeys.GLOBAL_STEP,
}


def _variable_def(variable: Variable, rename: Renamer) -> VariableDef | None:
    return to_variable_def(variable._state, rename)


def renamed_saver_def(saver_def: SaverDef, rename: Renamer) -> SaverDef | None:
    renamed = SaverDef()
    renamed.CopyFrom(saver_def)
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        if (name := rename(getattr(saver_def, field))) is None:
            return None
        setattr(renamed, field, name)
    return renamed


def _saver_def(saver: Any, rename: Renamer) -> SaverDef | None:
    return saver.saver_def and renamed_saver_def(saver.saver_def, rename)


def _queue_runner_def(runner: Any, rename: Renamer) -> QueueRunnerDef | None:
    if (name := rename(runner.name)) is None:
        return None
    codes: list[Any] = [
        errors.error_code_from_exception_type(kind) for kind in runner.queue_closed_exception_types
    ]
    return QueueRunnerDef(
        queue_name=name,
        enqueue_op_name=filter(None, (rename(op.name) for op in runner.enqueue_ops)),
        close_op_name=rename(runner.close_op.name),
        cancel_op_name=rename(runner.cancel_op.name),
        queue_closed_exception_types=codes,
    )


def _encoder(key: str) -> Callable[[Any, Renamer], Any] | None:
    if key in VARIABLE_KEYS:
        return _variable_def
    return {GraphKeys.SAVERS: _saver_def, GraphKeys.QUEUE_RUNNERS: _queue_runner_def}.get(key)


def to_collection_def(key: str, members: list[Any], rename: Renamer) -> CollectionDef:
    """Raises TypeError if the members are not all of one kind that can be stored."""

    def all_are(kind: Any) -> bool:
        return all(isinstance(member, kind) for member in members)

    if key in VARIABLE_KEYS:
        members = all_parts(members)
    collection = CollectionDef()
    encode = _encoder(key)
    if encode and (all_are(Variable) or key not in VARIABLE_KEYS):
        messages = filter(None, (encode(member, rename) for member in members))
        collection.bytes_list.value.extend(message.SerializeToString() for message in messages)
    elif all_are((Tensor, Operation, Variable)):
        collection.node_list.value.extend(filter(None, (rename(m.name) for m in members)))
    elif all_are((str, bytes)):
        collection.bytes_list.value.extend(m.encode() if isinstance(m, str) else m for m in members)
    elif all_are(AnyMessage):
        collection.any_list.value.extend(members)
    elif all_are(numbers.Integral):
        collection.int64_list.value.extend(map(int, members))
    elif all_are(numbers.Real):
        collection.float_list.value.extend(map(float, members))
    else:
        kinds = sorted({type(member).__name__ for member in members})
        raise TypeError(f"it holds {' and '.join(kinds)}")
    return collection
