"""Meta graphs: a graph with its collections and its Saver, for use without the code behind it."""

import functools
import os
from collections.abc import Iterable, Iterator

from shoal import _core
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.framework.versions import GIT_VERSION, VERSION
from shoal._v1.platform import logging
from shoal._v1.storage.collection_defs import (
    renamed_saver_def,
    to_collection_def,
)
from shoal._v1.storage.frozen_tables import freeze_tables, has_growing_tables
from shoal._v1.storage.graph_files import write_graph
from shoal._v1.storage.paths import Path
from shoal._v1.storage.portable import spell_out_own_ops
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


def _all_nodes(graph_def: GraphDef) -> Iterator[NodeDef]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


@functools.cache
def _default_attrs(op: str) -> list[tuple[str, AttrValue]]:
    return [(name, AttrValue.FromString(value)) for name, value in _core.default_attrs(op)]


def _strip_default_attrs(graph_def: GraphDef) -> None:
    for node in _all_nodes(graph_def):
        for name, default in _default_attrs(node.op):
            if node.attr.get(name) == default:
                del node.attr[name]


def clear_node_devices(graph_def: GraphDef) -> None:
    for node in _all_nodes(graph_def):
        node.device = ""
        node.attr.pop("_shard_devices", None)


def _add_collections(
    meta_graph: MetaGraphDef, graph: Graph, keys: Iterable[str], rename: Renamer
) -> None:
    for key in keys:
        # The Saver's nodes are all that an import needs of the tables that it saves.
        if key == GraphKeys.SAVEABLE_OBJECTS or not (members := graph.get_collection(key)):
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
    *,
    for_serving: bool = False,
) -> MetaGraphDef:
    """Returns the meta graph of `graph`, or of the default one, and writes it to `filename`.

    With `export_scope` it has only that scope's nodes, without the prefix; they must not need
    others. `for_serving` turns growing tables into TensorFlow's own ops, and leaves out the nodes
    that train them.
    """
    if save_debug_info:
        raise NotImplementedError("Shoal records no stack traces for save_debug_info to write")
    graph = graph or get_default_graph()
    meta_graph = MetaGraphDef(
        meta_info_def=meta_info_def, graph_def=graph_def or graph.as_graph_def(add_shapes=True)
    )
    meta_graph.meta_info_def.tensorflow_version = VERSION
    meta_graph.meta_info_def.tensorflow_git_version = GIT_VERSION
    nodes = meta_graph.graph_def
    spell_out_own_ops(nodes, keeps_updates=not for_serving and has_growing_tables(nodes))
    untrained = freeze_tables(nodes) if for_serving else set()
    dropped = _scopes_of_other_savers(nodes, saver_def) if clear_extraneous_savers else ()
    rename = renamer(export_scope, dropped, untrained)
    if export_scope or dropped or untrained:
        _keep_renamed(nodes, rename)
    if clear_devices:
        clear_node_devices(nodes)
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
