"""Replaces the ops that only Shoal has with TensorFlow's, so that a stored graph loads anywhere."""

from __future__ import annotations

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, elementwise, slicing, sources
from shoal._wire.graph_pb2 import GraphDef, NodeDef

_LAZY_ADAM = ("ShoalSparseApplyAdam", "ShoalResourceSparseApplyAdam")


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


def _spelled_out(node: NodeDef, scope: str) -> list[NodeDef]:
    """Nodes under `scope` that do the work of `node`. The last has its name and its outputs."""
    dtype, index_type = (dtypes.as_dtype(node.attr[key].type) for key in ("T", "Tindices"))
    data = [name for name in node.input if not name.startswith("^")]
    with Graph().as_default() as graph:
        inputs = [
            sources.placeholder(dtypes.resource, [])
            if "Resource" in node.op
            else apply("VariableV2", dtype=dtype, shape=TensorShape(None))
            for _ in range(3)
        ]
        inputs += [sources.placeholder(dtype) for _ in data[3:-1]]
        inputs.append(sources.placeholder(index_type))
        real_names = {x.op.name: name for x, name in zip(inputs, data, strict=True)}
        with name_scope(scope + "/"):
            # All else follows this node, and so is in the same branch or loop, and waits as long.
            start = inputs[-1] = arrays.identity(inputs[-1], name="start")
            with control_dependencies([start]):
                last = _lazy_adam(
                    inputs, "use_nesterov" in node.attr and node.attr["use_nesterov"].b
                )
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


def spell_out_own_ops(graph_def: GraphDef) -> None:
    """The result is the same, though an update is no longer atomic."""
    if not any(node.op in _LAZY_ADAM for node in graph_def.node):
        return
    portable = GraphDef()
    for node in graph_def.node:
        is_own = node.op in _LAZY_ADAM
        portable.node.extend(_spelled_out(node, node.name + "/portable") if is_own else [node])
    graph_def.ClearField("node")
    graph_def.node.extend(portable.node)
