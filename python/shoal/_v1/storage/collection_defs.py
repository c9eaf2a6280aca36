"""A graph's collections as the CollectionDefs of a meta graph, and back."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

from shoal._v1.framework import errors
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.storage.importer import ImportedNodes
from shoal._v1.storage.saver import Saver
from shoal._v1.train.queue_runner import QueueRunner
from shoal._v1.variables.partitioned import all_parts
from shoal._v1.variables.variable import Variable, wrap
from shoal._v1.variables.variable_defs import Renamer, from_variable_def, to_variable_def
from shoal._wire.meta_graph_pb2 import CollectionDef, QueueRunnerDef, SaverDef, VariableDef

# The keys under which stock expects VariableDefs rather than names.
_VARIABLE_KEYS = {
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
}
# Stock's own record of its branches and loops. The nodes alone say how they run.
_CONTEXT_KEYS = {GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT}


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
    if key in _VARIABLE_KEYS:
        return _variable_def
    return {GraphKeys.SAVERS: _saver_def, GraphKeys.QUEUE_RUNNERS: _queue_runner_def}.get(key)


def to_collection_def(key: str, members: list[Any], rename: Renamer) -> CollectionDef:
    """Raises TypeError if the members are not all of one kind that can be stored."""

    def all_are(kind: Any) -> bool:
        return all(isinstance(member, kind) for member in members)

    if key in _VARIABLE_KEYS:
        members = all_parts(members)
    collection = CollectionDef()
    encode = _encoder(key)
    if encode and (all_are(Variable) or key not in _VARIABLE_KEYS):
        messages = filter(None, (encode(member, rename) for member in members))
        collection.bytes_list.value.extend(message.SerializeToString() for message in messages)
    elif all_are((Tensor, Operation, Variable)):
        collection.node_list.value.extend(filter(None, (rename(m.name) for m in members)))
    elif all_are((str, bytes)):
        collection.bytes_list.value.extend(m.encode() if isinstance(m, str) else m for m in members)
    elif all_are(numbers.Integral):
        collection.int64_list.value.extend(map(int, members))
    elif all_are(numbers.Real):
        collection.float_list.value.extend(map(float, members))
    else:
        kinds = sorted({type(member).__name__ for member in members})
        raise TypeError(f"it holds {' and '.join(kinds)}")
    return collection


class CollectionImporter:
    """Makes the members of collections from nodes that were just imported."""

    def __init__(self, nodes: ImportedNodes) -> None:
        self._nodes = nodes
        self._variables: dict[str, Variable] = {}

    def add_all(self, collections: dict[str, CollectionDef]) -> None:
        # Variables come first, as other collections know them only by name.
        for key in sorted(collections, key=lambda key: (key not in _VARIABLE_KEYS, key)):
            if key not in _CONTEXT_KEYS:
                for member in self._members(key, collections[key]):
                    self._nodes.graph.add_to_collection(key, member)

    def saver(self, saver_def: SaverDef) -> Any:
        renamed = renamed_saver_def(saver_def, lambda name: str(self._nodes[name].name))
        return Saver(saver_def=renamed)

    def _members(self, key: str, collection: CollectionDef) -> Iterator[Any]:
        kind = collection.WhichOneof("kind")
        for value in getattr(collection, kind).value if kind else ():
            if kind == "node_list":
                yield self._variables[value] if value in self._variables else self._nodes[value]
            elif kind == "bytes_list" and key in _VARIABLE_KEYS:
                yield self._variable(VariableDef.FromString(value))
            elif kind == "bytes_list" and key == GraphKeys.SAVERS:
                yield self.saver(SaverDef.FromString(value))
            elif kind == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
                yield self._queue_runner(QueueRunnerDef.FromString(value))
            else:
                yield value

    def _variable(self, message: VariableDef) -> Variable:
        name = message.variable_name
        if name not in self._variables:
            state = from_variable_def(message, self._nodes.__getitem__, self._nodes.prefix)
            self._variables[name] = wrap(state)
        return self._variables[name]

    def _queue_runner(self, message: QueueRunnerDef) -> Any:
        nodes = self._nodes
        endings = map(errors.exception_type_from_error_code, message.queue_closed_exception_types)
        return QueueRunner(
            nodes[message.queue_name],
            [nodes[name] for name in message.enqueue_op_name],
            nodes[message.close_op_name],
            nodes[message.cancel_op_name],
            tuple(endings) or None,
        )
