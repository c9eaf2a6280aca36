"""Replaces the ops that only Shoal has with TensorFlow's, so that a stored graph loads anywhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, elementwise, slicing, sources
from shoal._wire.graph_pb2 import GraphDef, NodeDef

_LAZY_ADAM = ("ShoalSparseApplyAdam", "ShoalResourceSparseApplyAdam")
_DELTA_OPS = ("ShoalMarkChanges", "ShoalSaveChanges")


def _scatter(kind: str, variable: Tensor, indices: Tensor, rows: Tensor) -> Operation:
    prefix = "Resource" if variable.dtype == dtypes.resource else ""
    return apply_op(f"{prefix}Scatter{kind}", variable, indices, rows)


def _lazy_adam(inputs: list[Tensor], use_nesterov: bool) -> Operation:
    var, m, v, beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient, indices = inputs

    def average(slot: Tensor, sample: Tensor, kept: Tensor) -> tuple[Tensor, Operation]:
        if slot.dtype == dtypes.resource:
            rows = apply("ResourceGather", slot, indices, dtype=gradient.dtype)
        else:
            rows = slicing.gather(slot, indices)
        rows += (sample - rows) * (1 - kept)
        return rows, _scatter("Update", slot, indices, rows)

    mean, mean_stored = average(m, gradient, beta1)
    square, square_stored = average(v, gradient * gradient, beta2)
    if use_nesterov:
        mean = gradient * (1 - beta1) + mean * beta1
    rate *= elementwise.sqrt(1 - beta2_power) / (1 - beta1_power)
    with control_dependencies([mean_stored, square_stored]):
        return _scatter("Sub", var, indices, mean * rate / (elementwise.sqrt(square) + epsilon))


def spelled_out(
    node: NodeDef,
    make_inputs: Callable[[], list[Tensor]],
    work: Callable[[list[Tensor]], Operation],
    anchor: int,
) -> list[NodeDef]:
    """The nodes that `work` builds in place of `node`. The one that it returns takes that name.

    `make_inputs` builds a stand-in for each input. All the nodes follow input `anchor`, and so are
    in the same branch or loop as `node`, and wait as long.
    """
    data = [name for name in node.input if not name.startswith("^")]
    with Graph().as_default() as graph:
        inputs = make_inputs()
        real_names = {x.op.name: name for x, name in zip(inputs, data, strict=True)}
        with name_scope(node.name + "/portable/"):
            start = inputs[anchor] = arrays.identity(inputs[anchor], name="start")
            with control_dependencies([start]):
                last = work(inputs)
    nodes = [made for made in graph.as_graph_def().node if made.name not in real_names]
    for made in nodes:
        made.input[:] = [real_names.get(name, name) for name in made.input]
        made.device = node.device
        made.attr.pop("_class", None)
        if "_class" in node.attr:
            made.attr["_class"].CopyFrom(node.attr["_class"])
        if made.name == start.op.name:
            made.input.extend(node.input[len(data) :])
        if made.name == last.name:
            made.name = node.name
    return nodes


def replace_nodes(graph_def: GraphDef, replacements: Mapping[str, list[NodeDef]]) -> None:
    if replacements:
        made = GraphDef(
            node=(x for old in graph_def.node for x in replacements.get(old.name, [old]))
        )
        graph_def.ClearField("node")
        graph_def.node.extend(made.node)


def _portable_lazy_adam(node: NodeDef) -> list[NodeDef]:
    dtype, index_type = (dtypes.as_dtype(node.attr[key].type) for key in ("T", "Tindices"))

    def make_inputs() -> list[Tensor]:
        variables = [
            sources.placeholder(dtypes.resource, [])
            if "Resource" in node.op
            else apply("VariableV2", dtype=dtype, shape=TensorShape(None))
            for _ in range(3)
        ]
        return variables + [sources.placeholder(each) for each in [dtype] * 7 + [index_type]]

    use_nesterov = "use_nesterov" in node.attr and node.attr["use_nesterov"].b
    return spelled_out(node, make_inputs, lambda inputs: _lazy_adam(inputs, use_nesterov), -1)


def spell_out_own_ops(graph_def: GraphDef, keeps_updates: bool) -> None:
    """The result is the same, though an update is no longer atomic, and no delta can be saved.

    `keeps_updates` is for a graph that opens only in Shoal anyway.
    """
    replacements = {}
    for node in graph_def.node:
        if node.op in _LAZY_ADAM and not keeps_updates:
            replacements[node.name] = _portable_lazy_adam(node)
        elif node.op in _DELTA_OPS:
            replacements[node.name] = [NodeDef(name=node.name, op="NoOp", device=node.device)]
    replace_nodes(graph_def, replacements)
