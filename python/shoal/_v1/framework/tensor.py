"""The nodes of a graph and their outputs. Each has one Python object, which its graph keeps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from shoal import _core
from shoal._v1.framework import defaults, dtypes
from shoal._v1.framework.device import DeviceSpec, canonical_name
from shoal._v1.framework.operators import Operators, with_operators
from shoal._v1.framework.shapes import TensorShape, as_shape

if TYPE_CHECKING:
    from shoal._v1.framework.graph import Graph

    class _TensorBase(_core.TensorBase, Operators): ...
else:
    _TensorBase = _core.TensorBase


@with_operators
class Tensor(_TensorBase):
    """A value that a node will produce when a session runs it."""

    def __init__(self, op: Operation, value_index: int, dtype: dtypes.DType) -> None:
        super().__init__(op, value_index)
        self.op = op
        self.dtype = dtype
        self.graph = op.graph

    @property
    def device(self) -> str:
        return self.op.device

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if the two disagree."""
        self._refine_shape(as_shape(shape))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return defaults.session_for(self, session).run(self, feed_dict)

    def _as_operand(self) -> Tensor:
        return self

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"'{self.name}' has no truth value while the graph is built: "
            "test `is not None`, or branch with tf.cond"
        )

    def __copy__(self) -> Tensor:
        return self

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'


def tensor_proto(array: Any) -> Any:
    from shoal._wire.tensor_pb2 import TensorProto

    return TensorProto.FromString(_core.encode_tensor(array))


def _public_attr(value: Any) -> Any:
    if isinstance(value, list):
        return [_public_attr(member) for member in value]
    if isinstance(value, TensorShape):
        return value.as_proto()
    return tensor_proto(value) if isinstance(value, np.ndarray) else value


class Operation(_core.OperationBase):
    """A node of a graph."""

    def __init__(self, graph: Graph, node_id: int) -> None:
        super().__init__(graph, node_id)
        self.graph = graph
        self._outputs = [
            Tensor(self, index, dtypes.as_dtype(number + is_ref * dtypes.REF_OFFSET))
            for index, (number, is_ref) in enumerate(self._output_types())
        ]

    @property
    def outputs(self) -> list[Tensor]:
        return list(self._outputs)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self._outputs)

    @property
    def node_def(self) -> Any:
        """A copy of the node as a NodeDef message."""
        from shoal._wire.graph_pb2 import GraphDef

        return GraphDef.FromString(self._encode()).node[0]

    def get_attr(self, name: str) -> Any:
        value = self._find_attr(name)
        if value is None:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'")
        return _public_attr(value)

    def colocation_groups(self) -> list[bytes]:
        return [group.encode() for group in self._colocation_groups()]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        defaults.session_for(self, session).run(self, feed_dict)

    def _set_device(self, device: str | DeviceSpec | None) -> None:
        self._assign_device(canonical_name(device))

    def _set_attr(self, attr_name: str, attr_value: Any) -> None:
        """Sets an attr from an AttrValue message."""
        self._decode_attr(attr_name, attr_value.SerializeToString())

    def __copy__(self) -> Operation:
        return self

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"

    def __str__(self) -> str:
        return str(self.node_def)
