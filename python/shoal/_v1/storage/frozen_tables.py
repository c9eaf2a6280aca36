"""Turns the growing tables of a graph into TensorFlow's own ops, which serve them unchanged.

A shard becomes a variable of rows and a hash table from each key to its row. The variable starts
with the rows that the other keys read, so a look-up is one search and one gather.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many, apply_op
from shoal._v1.framework.convert import constant
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, elementwise, slicing, sources
from shoal._v1.storage.portable import replace_nodes, spelled_out
from shoal._wire.graph_pb2 import GraphDef, NodeDef

_SHARD = "ShoalEmbeddingTable"
_ONLY_FOR_TRAINING = (_SHARD, "ShoalCountIds", "ShoalSparseKeyAccumulator")
_PASS_ON = ("Identity", "Switch", "Enter")
_SUFFIXES = ("-keys", "-values", "-default_values")


def _node_of(name: str) -> str:
    return name.removeprefix("^").partition(":")[0]


class _FrozenShard:
    """Builds the nodes of one use. Each has handles of its own, which no loop has to bring in."""

    def __init__(self, node: NodeDef) -> None:
        self._attr = node.attr
        self._name = self._attr["shared_name"].s.decode() or node.name
        self.dtype = dtypes.as_dtype(self._attr["dtype"].type)
        self._dim = self._attr["dim"].i

    def _handle(self, op: str, part: str, **attrs: object) -> Tensor:
        attrs.update(shared_name=f"{self._name}/{part}", container=self._attr["container"].s)
        return apply(op, name=None, **attrs)

    def _rows(self) -> Tensor:
        shape = TensorShape([None, self._dim])
        return self._handle("VarHandleOp", "rows", dtype=self.dtype, shape=shape)

    def _default_count(self) -> Tensor:
        return self._handle("VarHandleOp", "defaults", dtype=dtypes.int64, shape=TensorShape([]))

    def _index(self) -> Tensor:
        types = {"key_dtype": dtypes.int64, "value_dtype": dtypes.int64}
        return self._handle("MutableHashTableV2", "index", **types)

    def _read_default_count(self) -> Tensor:
        return apply("ReadVariableOp", self._default_count(), dtype=dtypes.int64)

    def gather(self, ids: Tensor) -> Operation:
        keys = elementwise.cast(ids, dtypes.int64)
        found = apply("LookupTableFindV2", self._index(), keys, constant(-1, dtypes.int64))
        places = arrays.where_v2(found >= 0, found, keys % self._read_default_count())
        return apply_op("ResourceGather", self._rows(), places, dtype=self.dtype)

    def load(self, keys: Tensor, values: Tensor, defaults: Tensor) -> Operation:
        if self._attr["min_count"].i > 0:
            defaults = constant(self._attr["unadmitted_value"].f, self.dtype, [1, self._dim])
        count = arrays.shape(defaults, out_type=dtypes.int64)[0]
        places = sources.range(count, count + arrays.size(keys, out_type=dtypes.int64))
        return checks.group(
            apply_op("AssignVariableOp", self._rows(), arrays.concat([defaults, values], 0)),
            apply_op("AssignVariableOp", self._default_count(), count),
            apply_op("LookupTableImportV2", self._index(), keys, places),
        )

    def initialize(self, defaults: Tensor) -> Operation:
        no_rows = sources.zeros([0, self._dim], self.dtype)
        return self.load(sources.zeros([0], dtypes.int64), no_rows, defaults)

    def restore(self, prefix: Tensor, stem: bytes) -> Operation:
        part = f"/part_{self._attr['shard'].i}" if self._attr["is_partitioned"].b else ""
        names = [stem + (part + suffix).encode() for suffix in _SUFFIXES]
        types = [dtypes.int64, self.dtype, self.dtype]
        return self.load(*apply_many("RestoreV2", prefix, names, [""] * 3, dtypes=types))

    def saved_tensors(self) -> list[Tensor]:
        types = {"Tkeys": dtypes.int64, "Tvalues": dtypes.int64}
        keys, places = apply_many("LookupTableExportV2", self._index(), name=None, **types)
        rows = apply("ReadVariableOp", self._rows(), dtype=self.dtype)
        return [keys, slicing.gather(rows, places), rows[: self._read_default_count()]]


class _Freezer:
    def __init__(self, graph_def: GraphDef) -> None:
        self._nodes = {node.name: node for node in graph_def.node}

    def replacement(self, node: NodeDef) -> list[NodeDef] | None:
        """None for a node that does no work for a table that serves."""
        if node.op == "ShoalInitializeEmbeddingSlot":
            return [NodeDef(name=node.name, op="NoOp")]
        if node.op == "ShoalSaveEmbeddings":
            return self._with_prefix(node, lambda prefix: self._save(node, prefix))
        if node.op == "ShoalRestoreEmbedding" and (shard := self._shard(node.input[1])):
            stem, restore = node.attr["stems"].list.s[0], shard.restore
            return self._with_prefix(node, lambda prefix: restore(prefix, stem))
        if node.op == "ShoalInitializeEmbedding" and (shard := self._shard(node.input[0])):
            return self._with_operand(node, shard.dtype, shard.initialize)
        if node.op == "ResourceGather" and (shard := self._shard(node.input[0])):
            key_type = dtypes.as_dtype(node.attr["Tindices"].type)
            return self._with_operand(node, key_type, shard.gather)
        return None

    def _shard(self, handle: str) -> _FrozenShard | None:
        node = self._nodes[_node_of(handle)]
        while node.op in _PASS_ON:
            node = self._nodes[_node_of(node.input[0])]
        return _FrozenShard(node) if node.op == _SHARD else None

    def _save(self, node: NodeDef, prefix: Tensor) -> Operation:
        names, tensors = [], []
        for name, handle in zip(node.attr["names"].list.s, node.input[2:], strict=False):
            if shard := self._shard(handle):
                names += [name + suffix.encode() for suffix in _SUFFIXES]
                tensors += shard.saved_tensors()
        return apply_op("SaveV2", prefix, names, [""] * len(names), tensors)

    def _with_prefix(self, node: NodeDef, work: Callable[[Tensor], Operation]) -> list[NodeDef]:
        count = sum(not name.startswith("^") for name in node.input)
        return _using_one_input(node, [dtypes.string] * count, 0, work)

    def _with_operand(
        self, node: NodeDef, dtype: DType, work: Callable[[Tensor], Operation]
    ) -> list[NodeDef]:
        return _using_one_input(node, [dtypes.resource, dtype], 1, work)


def _using_one_input(
    node: NodeDef, types: list[DType], used: int, work: Callable[[Tensor], Operation]
) -> list[NodeDef]:
    def make_inputs() -> list[Tensor]:
        return [sources.placeholder(dtype) for dtype in types]

    return spelled_out(node, make_inputs, lambda inputs: work(inputs[used]), used)


def _dependents(graph_def: GraphDef, roots: Iterable[str]) -> set[str]:
    consumers = defaultdict(list)
    for node in graph_def.node:
        for source in node.input:
            consumers[_node_of(source)].append(node.name)
    found = set(pending := list(roots))
    while pending:
        more = set(consumers[pending.pop()]) - found
        found |= more
        pending += more
    return found


def has_growing_tables(graph_def: GraphDef) -> bool:
    return any(node.op == _SHARD for node in graph_def.node)


def freeze_tables(graph_def: GraphDef) -> set[str]:
    """Returns the nodes that must now be left out: the tables' own, and all that train them."""
    if not has_growing_tables(graph_def):
        return set()
    freezer = _Freezer(graph_def)
    made = {node.name: nodes for node in graph_def.node if (nodes := freezer.replacement(node))}
    replace_nodes(graph_def, made)
    return _dependents(graph_def, (x.name for x in graph_def.node if x.op in _ONLY_FOR_TRAINING))
