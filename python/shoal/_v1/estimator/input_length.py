"""Whether a graph's input will end, as far as its nodes tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from shoal._v1.framework.convert import make_ndarray
from shoal._v1.framework.graph import Graph
from shoal._wire.graph_pb2 import FunctionDef, NodeDef

_STARTS = ("MakeIterator", "OneShotIterator")
_REPEATS = ("RepeatDataset", "ShuffleAndRepeatDataset")
# These may end a pipeline although one of their inputs goes on.
_CUTS = {"TakeDataset", "TakeWhileDataset", "ZipDataset"}
_FOR_EVER, _UNKNOWN = "for ever", "unknown"


def _node_name(source: str) -> str:
    return source.removeprefix("^").partition(":")[0]


def _stages(
    body: Iterable[NodeDef], last: Iterable[str], functions: dict[str, FunctionDef]
) -> Iterator[str]:
    """The ops that lead to the nodes `last`, but for those of which only so much is taken."""
    nodes = {node.name: node for node in body}
    pending, seen = list(map(_node_name, last)), set()
    while pending:
        if (node := nodes.get(name := pending.pop())) is None or name in seen:
            continue
        seen.add(name)
        sources = list(map(_node_name, node.input))
        if node.op in (*_REPEATS, "TakeDataset"):
            given = nodes.get(sources[1 if node.op != "ShuffleAndRepeatDataset" else 4])
            is_known = given is not None and given.op == "Const"
            count = make_ndarray(given.attr["value"].tensor) if given and is_known else None
            if node.op in _REPEATS:
                yield _UNKNOWN if count is None else _FOR_EVER if count < 0 else node.op
            elif count is not None and count >= 0:
                continue
        yield node.op
        pending += sources
        for attr in node.attr.values():
            if function := functions.get(attr.func.name):
                yield from _stages(function.node_def, function.ret.values(), functions)


def input_ends(graph: Graph) -> bool | None:
    """None if that depends on a generator, on a queue, or on a value that a step computes."""
    graph_def = graph.as_graph_def()
    functions = {function.signature.name: function for function in graph_def.library.function}
    starts = [node.name for node in graph_def.node if node.op in _STARTS]
    stages = set(_stages(graph_def.node, starts, functions))
    if _FOR_EVER in stages:
        return None if stages & _CUTS or len(starts) > 1 else False
    return None if not starts or stages & {_UNKNOWN, "GeneratorDataset"} else True
