"""Meta graphs: a graph with its collections and its Saver, for use without the code behind it."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.platform import logging
from shoal._v1.storage.collection_defs import (
    CollectionImporter,
    renamed_saver_def,
    to_collection_def,
)
from shoal._v1.storage.graph_files import read_message, write_graph
from shoal._v1.storage.importer import ImportedNodes
from shoal._v1.storage.paths import Path
from shoal._v1.storage.saver import Saver
from shoal._v1.variables.variable_defs import Renamer, renamer
from shoal._wire.graph_pb2 import AttrValue, GraphDef, NodeDef
from shoal._wire.meta_graph_pb2 import MetaGraphDef, SaverDef

_COLOCATION = "loc:@"


def _scopes_of_other_savers(graph_def: GraphDef, saver_def: SaverDef | None) -> tuple[str, ...]:
    """A Saver's scope is the one that holds both its SaveV2 and its restore_all."""
    names = {node.name for node in graph_def.node}
    scopes = {node.name.rpartition("/")[0] for node in graph_def.node if node.op == "SaveV2"}
    scopes.discard(saver_def.restore_op_name.rpartition("/")[0] if saver_def else "")
    return tuple(scope + "/" for scope in scopes if scope + "/restore_all" in names)


def _rename_node(node: NodeDef, rename: Renamer) -> None:
    for i, source in enumerate(node.input):
        if (name := rename(source.removeprefix("^"))) is None:
            raise ValueError(f"'{node.name}' needs '{source}', which this export leaves out")
        node.input[i] = "^" + name if source.startswith("^") else name
    node.name = rename(node.name) or node.name
    if "_class" in node.attr:
        labels = node.attr["_class"].list.s
        peers = [rename(label.decode().removeprefix(_COLOCATION)) for label in labels]
        labels[:] = [(_COLOCATION + peer).encode() for peer in peers if peer]
    if "frame_name" in node.attr:
        frame = node.attr["frame_name"].s.decode()
        node.attr["frame_name"].s = (rename(frame) or frame).encode()


def _keep_renamed(graph_def: GraphDef, rename: Renamer) -> None:
    kept = GraphDef(node=(node for node in graph_def.node if rename(node.name)))
    for node in kept.node:
        _rename_node(node, rename)
    graph_def.ClearField("node")
    graph_def.node.extend(kept.node)


def _strip_default_attrs(graph_def: GraphDef) -> None:
    for node in graph_def.node:
        for name, default in _core.default_attrs(node.op):
            if node.attr.get(name) == AttrValue.FromString(default):
                del node.attr[name]


def _clear_devices(graph_def: GraphDef) -> None:
    for node in graph_def.node:
        node.device = ""
        node.attr.pop("_shard_devices", None)


def _add_collections(
    meta_graph: MetaGraphDef, graph: Graph, keys: Iterable[str], rename: Renamer
) -> None:
    for key in keys:
        if not (members := graph.get_collection(key)):
            continue
        try:
            meta_graph.collection_def[key].CopyFrom(to_collection_def(key, members, rename))
        except (TypeError, AttributeError) as error:
            meta_graph.collection_def.pop(key, None)
            logging.warning("The meta graph leaves out the collection '%s': %s", key, error)


def export_meta_graph(
    filename: Path | None = None,
    meta_info_def: MetaGraphDef.MetaInfoDef | None = None,
    graph_def: GraphDef | None = None,
    saver_def: SaverDef | None = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> MetaGraphDef:
    """Returns the meta graph of `graph`, or of the default one, and writes it to `filename`.

    With `export_scope` it has only that scope's nodes, without the prefix; they must not need
    others.
    """
    if save_debug_info:
        raise NotImplementedError("Shoal records no stack traces for save_debug_info to write")
    graph = graph or get_default_graph()
    meta_graph = MetaGraphDef(
        meta_info_def=meta_info_def, graph_def=graph_def or graph.as_graph_def(add_shapes=True)
    )
    meta_graph.meta_info_def.tensorflow_version = tf.__version__
    meta_graph.meta_info_def.tensorflow_git_version = tf.__git_version__
    nodes = meta_graph.graph_def
    dropped = _scopes_of_other_savers(nodes, saver_def) if clear_extraneous_savers else ()
    rename = renamer(export_scope, dropped)
    if export_scope or dropped:
        _keep_renamed(nodes, rename)
    if clear_devices:
        _clear_devices(nodes)
    if strip_default_attrs:
        _strip_default_attrs(nodes)
        meta_graph.meta_info_def.stripped_default_attrs = True
    if saver_def and (renamed := renamed_saver_def(saver_def, rename)):
        meta_graph.saver_def.CopyFrom(renamed)
    keys = graph.get_all_collection_keys() if collection_list is None else collection_list
    _add_collections(meta_graph, graph, keys, rename)
    if filename:
        write_graph(meta_graph, *os.path.split(os.fsdecode(filename)), as_text=as_text)
    return meta_graph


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
        if node.op == "VarHandleOp" and (op := nodes[node.name]).name != node.name:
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
    meta_graph = _load(meta_graph_or_file)
    if clear_devices:
        _clear_devices(meta_graph.graph_def)
    with (graph or get_default_graph()).as_default() as target:
        scope = import_scope or target._name_prefix()
        nodes = ImportedNodes(meta_graph.graph_def, input_map, scope)
        _separate_variables(meta_graph.graph_def, nodes)
        importer = CollectionImporter(nodes)
        importer.add_all(dict(meta_graph.collection_def))
        if meta_graph.HasField("saver_def"):
            return importer.saver(meta_graph.saver_def)
        scopes = (import_scope or "", re.escape(nodes.prefix))
        in_scope = any(target.get_collection(GraphKeys.GLOBAL_VARIABLES, s) for s in scopes)
        return Saver() if in_scope else None
