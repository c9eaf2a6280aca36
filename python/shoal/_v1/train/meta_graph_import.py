"""Brings back a meta graph's nodes, collections and Saver."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.storage.collection_defs import (
    VARIABLE_KEYS,
    renamed_saver_def,
)
from shoal._v1.storage.graph_files import read_message
from shoal._v1.storage.importer import ImportedNodes
from shoal._v1.storage.meta_graph import clear_node_devices
from shoal._v1.storage.paths import Path
from shoal._v1.storage.saver import Saver
from shoal._v1.train.queue_runner import QueueRunner
from shoal._v1.variables.variable import Variable, wrap
from shoal._v1.variables.variable_defs import from_variable_def
from shoal._wire.graph_pb2 import AttrValue, GraphDef
from shoal._wire.meta_graph_pb2 import (
    CollectionDef,
    MetaGraphDef,
    QueueRunnerDef,
    SaverDef,
    VariableDef,
)

# TensorFlow's own record of its branches and loops. The nodes alone say how they run.
_CONTEXT_KEYS = {GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT}


class _CollectionImporter:
    """Makes the members of collections from nodes that were just imported."""

    def __init__(self, nodes: ImportedNodes) -> None:
        self._nodes = nodes
        self._variables: dict[str, Variable] = {}

    def add_all(self, collections: dict[str, CollectionDef]) -> None:
        # Variables come first, as other collections know them only by name.
        for key in sorted(collections, key=lambda key: (key not in VARIABLE_KEYS, key)):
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
            elif kind == "bytes_list" and key in VARIABLE_KEYS:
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


def _load(given: MetaGraphDef | Path) -> MetaGraphDef:
    """A copy, which the importer may change."""
    if isinstance(given, MetaGraphDef):
        return MetaGraphDef.FromString(given.SerializeToString())
    meta_graph = read_message(given, MetaGraphDef)
    if not meta_graph.HasField("graph_def"):
        raise errors.DataLossError(None, None, f"'{os.fsdecode(given)}' holds no graph")
    return meta_graph


def _separate_variables(graph_def: GraphDef, nodes: ImportedNodes) -> None:
    """Gives a resource variable whose node was renamed a value of its own, as a ref one has.

    A task knows it by its shared name, so two imports would otherwise overwrite each other.
    """
    renamed: dict[bytes, bytes] = {}
    for node in graph_def.node:
        if (
            node.op in ("VarHandleOp", "ShoalEmbeddingTable")
            and (op := nodes[node.name]).name != node.name
        ):
            own = op.name.encode()
            name = renamed.setdefault(node.attr["shared_name"].s or own, own)
            op._set_attr("shared_name", AttrValue(s=name))


def import_meta_graph(
    meta_graph_or_file: MetaGraphDef | Path,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
    graph: Graph | None = None,
) -> Any:
    """Adds the nodes and collections to the default graph.

    Returns the meta graph's Saver. If it has none, the result is a new one for all the variables of
    the graph, or None if none are in `import_scope`.
    """
    return import_with_nodes(meta_graph_or_file, clear_devices, import_scope, input_map, graph)[1]


def import_with_nodes(
    meta_graph_or_file: MetaGraphDef | Path,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
    graph: Graph | None = None,
) -> tuple[ImportedNodes, Any]:
    """import_meta_graph, which also gives the nodes by the names that they had."""
    meta_graph = _load(meta_graph_or_file)
    if clear_devices:
        clear_node_devices(meta_graph.graph_def)
    with (graph or get_default_graph()).as_default() as target:
        scope = import_scope or target._name_prefix()
        nodes = ImportedNodes(meta_graph.graph_def, input_map, scope)
        _separate_variables(meta_graph.graph_def, nodes)
        importer = _CollectionImporter(nodes)
        importer.add_all(dict(meta_graph.collection_def))
        if meta_graph.HasField("saver_def"):
            return nodes, importer.saver(meta_graph.saver_def)
        scopes = (import_scope or "", re.escape(nodes.prefix))
        in_scope = any(target.get_collection(GraphKeys.GLOBAL_VARIABLES, s) for s in scopes)
        return nodes, Saver() if in_scope else None
