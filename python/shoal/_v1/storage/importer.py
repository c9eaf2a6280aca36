"""Adds the nodes of a GraphDef to the default graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._wire.graph_pb2 import GraphDef


def _text(name: object, what: str) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"{what} must be strings, not {name!r}")
    return name if isinstance(name, str) else name.decode()


def _split(name: str, nodes: Mapping[str, Any]) -> tuple[str, int | None]:
    node, colon, index = name.partition(":")
    if node not in nodes or (colon and not index.isdecimal()):
        raise ValueError(f"'{name}' is not in the imported graph")
    return node, int(index) if colon else None


class ImportedNodes:
    """A GraphDef's nodes in the default graph, found by the names that they had."""

    def __init__(
        self, graph_def: GraphDef, input_map: Mapping[str, Any] | None, scope: str | None
    ) -> None:
        """`scope` "" adds no prefix."""
        if input_map is not None and not isinstance(input_map, Mapping):
            raise TypeError(f"input_map must be a dictionary, not {input_map!r}")
        given = {_text(key, "the keys of input_map"): v for key, v in (input_map or {}).items()}
        with name_scope(scope, "import", list(given.values())):
            graph = get_default_graph()
            with name_scope("_inputs" if given else graph._name_prefix()):
                mapped = [(key, convert_to_tensor(value)) for key, value in given.items()]
            try:
                ops = _core.import_graph(graph, graph_def.SerializeToString(), mapped)
            except LookupError as error:  # Of an op or a function.
                raise errors.NotFoundError(None, None, str(error)) from None
            self.prefix = graph._name_prefix()
        self.graph = graph
        self.replacements = {key if ":" in key else key + ":0": value for key, value in mapped}
        # The bodies of the functions that the graph calls follow its own nodes.
        self._ops = {node.name: op for node, op in zip(graph_def.node, ops, strict=False)}

    def __getitem__(self, name: str) -> Any:
        """An Operation for "node", and a Tensor for "node:0"."""
        node, index = _split(name, self._ops)
        op = self._ops[node]
        if index is not None and index >= len(op.outputs):
            raise ValueError(f"there is no '{name}': that node has {len(op.outputs)} outputs")
        return op if index is None else op.outputs[index]


def _as_graph_def(given: Any) -> GraphDef:
    if isinstance(given, GraphDef):
        return given
    # The same message from another library, such as TensorBoard.
    if type(given).__name__ == "GraphDef" and hasattr(given, "SerializeToString"):
        return GraphDef.FromString(given.SerializeToString())
    raise TypeError(f"graph_def must be a GraphDef, not {type(given).__name__}")


def import_graph_def(
    graph_def: GraphDef,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: object = None,
    producer_op_list: object = None,
) -> list[Operation | Tensor] | None:
    """Adds all of the nodes under the name scope `name`, "import" by default, or none of them.

    `input_map` replaces tensors of `graph_def`, by name, with tensors of the default graph. The
    result has an op or a tensor for each name in `return_elements`.
    """
    # These serve to drop attrs that the importer does not know, which Shoal lets through.
    del op_dict, producer_op_list
    graph_def = _as_graph_def(graph_def)
    if isinstance(return_elements, str | bytes):
        raise TypeError("return_elements must be a list of strings, not one string")
    wanted = [_text(element, "return_elements") for element in return_elements or ()]
    known = dict.fromkeys(node.name for node in graph_def.node)
    for element in wanted:
        _split(element, known)
    nodes = ImportedNodes(graph_def, input_map, name)
    if return_elements is None:
        return None
    return [nodes.replacements.get(element, nodes[element]) for element in wanted]
