"""Finds the nodes that Shoal cannot run, in graph files, meta graphs and SavedModels."""

import collections
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from shoal import _core
from shoal._check.findings import Finding, Place, Way, unreadable
from shoal._v1.framework import errors
from shoal._v1.saved_model import constants
from shoal._v1.saved_model.loader import parse_saved_model
from shoal._wire.graph_pb2 import FunctionDef, GraphDef, NodeDef
from shoal._wire.meta_graph_pb2 import MetaGraphDef

MODEL_FILES = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT

_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_FIRST_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*(\w+)\s*[:{<]")
_NODE_IN_TEXT = re.compile(rb'\bnode(?:_def)?\s*:?\s*[{<]\s*name\s*:\s*"([^"\n]*)"')


class NotAGraph(Exception):
    """The file is neither a GraphDef nor a MetaGraphDef, or is damaged."""


class _Lines:
    """Where the nodes of a text file begin. Each is asked for once, in the file's order."""

    def __init__(self, contents: bytes) -> None:
        self._lines: dict[bytes, collections.deque[int]] = collections.defaultdict(
            collections.deque
        )
        line, position = 1, 0
        for match in _NODE_IN_TEXT.finditer(contents):
            line += contents.count(b"\n", position, match.start())
            position = match.start()
            self._lines[match[1]].append(line)

    def take(self, node: str) -> int | None:
        lines = self._lines.get(node.encode())
        return lines.popleft() if lines else None


def _callees(node: NodeDef) -> Iterator[str]:
    yield node.op
    for value in node.attr.values():
        yield from (function.name for function in (value.func, *value.list.func))


def _reached(nodes: Iterable[NodeDef], library: dict[str, FunctionDef]) -> set[str]:
    """The functions that `nodes` call, directly or not."""
    found, pending = set(), list(nodes)
    while pending:
        for name in _callees(pending.pop()):
            if name in library and name not in found:
                found.add(name)
                pending.extend(library[name].node_def)
    return found


def _nodes_on_ps(graph: GraphDef) -> list[NodeDef]:
    """A graph without jobs in its devices would have its variables there, and what updates them."""
    variables = {node.name for node in graph.node if node.op in _VARIABLE_OPS}
    return [
        node
        for node in graph.node
        if re.search(r"/job:ps(/|$)", node.device)
        or (
            "/job:" not in node.device
            and (node.name in variables or variables & {x.partition(":")[0] for x in node.input})
        )
    ]


def _check_graph(graph: GraphDef, file: str, lines: _Lines) -> Iterator[Finding]:
    library = {function.signature.name: function for function in graph.library.function}
    on_ps = _nodes_on_ps(graph)
    names_on_ps, functions_on_ps = {node.name for node in on_ps}, _reached(on_ps, library)
    bodies = [(None, graph.node), *((name, body.node_def) for name, body in library.items())]
    for function, nodes in bodies:
        for node in nodes:
            line = lines.take(node.name)
            lack = None if node.op in library else _core.what_node_lacks(node.SerializeToString())
            if lack is None:
                continue
            is_on_ps = function in functions_on_ps if function else node.name in names_on_ps
            way = Way.SERVERS_OF_PS if is_on_ps else Way.ALL_SERVERS
            place = Place(file, line, node=node.name, function=function)
            yield Finding("op", node.op, f"{node.op}: {lack}", place, way, way)


def _parse_text(contents: bytes) -> GraphDef | None:
    """None if it does not begin as a graph or a meta graph does."""
    first = match[1].decode() if (match := _FIRST_FIELD.match(contents)) else None
    meta_graph = MetaGraphDef()
    for message in (meta_graph.graph_def, meta_graph):
        if first in message.DESCRIPTOR.fields_by_name:
            try:
                text_format.Parse(contents.decode("utf-8-sig"), message, allow_unknown_field=True)
            except (UnicodeDecodeError, text_format.ParseError, RecursionError) as error:
                raise NotAGraph(f"the graph is damaged or cut off: {error}") from None
            return meta_graph.graph_def
    return None


def _parse_binary(contents: bytes) -> GraphDef | None:
    """The bytes of one message often parse as another, but not into nodes with names and ops."""
    for is_meta in (True, False):
        meta_graph = MetaGraphDef()
        try:
            (meta_graph if is_meta else meta_graph.graph_def).MergeFromString(contents)
        except DecodeError:
            continue
        graph = meta_graph.graph_def
        if graph.node and all(node.name and node.op for node in graph.node):
            return graph
    return None


def check_graph_file(path: Path) -> list[Finding]:
    """Raises NotAGraph."""
    contents = path.read_bytes()
    graph = _parse_binary(contents) or _parse_text(contents)
    if graph is None or not graph.node:
        raise NotAGraph("it is no Python program, graph or meta graph, or is damaged")
    return list(_check_graph(graph, str(path), _Lines(contents)))


def check_saved_model(folder: Path) -> Iterator[Finding]:
    path = next(folder / name for name in MODEL_FILES if (folder / name).exists())
    try:
        model = parse_saved_model(folder)
        lines = _Lines(path.read_bytes() if path.suffix == ".pbtxt" else b"")
        for meta_graph in model.meta_graphs:
            yield from _check_graph(meta_graph.graph_def, str(path), lines)
        for meta_graph in model.meta_graphs:
            _core.read_stored_model(os.fsencode(folder), list(meta_graph.meta_info_def.tags))
    except (OSError, errors.OpError) as error:
        yield unreadable(Place(str(path)), str(error))
