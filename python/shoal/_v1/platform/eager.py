"""tf.py_function, whose function gets tensors that have values.

Each call has a graph of its own, and a session runs that graph when a value is asked for.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shoal._v1.client.session import Session
from shoal._v1.framework import callbacks, dtypes, literals
from shoal._v1.framework.convert import convert, is_tensor, symbolic_dtype
from shoal._v1.framework.graph import Graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops.python import call_node, or_decorator


def _of_value(function: Callable[..., Any]) -> Any:
    return lambda self, *others: function(self.numpy(), *others)


class EagerTensor(Tensor):
    """A tensor inside a py_function. As in eager TensorFlow, `==` compares it as an object."""

    graph: _CallGraph

    def numpy(self) -> Any:
        return self.graph.value_of(self)

    @property
    def shape(self) -> TensorShape:
        known = super().shape
        is_final = known.is_fully_defined() or not self.graph.can_compute(self)
        return known if is_final else TensorShape(np.shape(self.numpy()))

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(callbacks.as_array(self.numpy()), dtype)

    def __len__(self) -> int:
        return len(self.__array__())

    def __iter__(self) -> Iterator[Tensor]:  # type: ignore[override]
        return (convert(row, self.dtype) for row in self.__array__())

    __bool__, __int__, __float__ = _of_value(bool), _of_value(int), _of_value(float)
    __index__ = _of_value(operator.index)


class _CallGraph(Graph):
    """Each of its nodes runs once."""

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[Tensor, Any] = {}
        self._done: set[Operation] = set()

    def _operation(self, node_id: int) -> Operation:
        op = super()._operation(node_id)
        for output in op._outputs:
            output.__class__ = EagerTensor
        return op

    def given(self, value: Any) -> Tensor:
        tensor = self._add_constant(callbacks.as_array(value), "argument")
        self._values[tensor] = value
        self._done.add(tensor.op)
        return tensor

    def can_compute(self, tensor: Tensor) -> bool:
        is_plain = tensor.dtype.is_numpy_compatible and tensor.op.type != "Switch"
        return is_plain and self.is_fetchable(tensor)

    def value_of(self, tensor: Tensor) -> Any:
        if tensor not in self._values:
            if not self.can_compute(tensor):
                raise TypeError(f"'{tensor.name}' has no value in a py_function")
            self.catch_up()
        return self._values[tensor]

    def catch_up(self) -> None:
        """Runs the nodes that have not run."""
        ops = [op for op in self.get_operations() if op not in self._done and self.is_fetchable(op)]
        if not ops:
            return
        tensors = [x for op in ops for x in op._outputs if self.can_compute(x)]
        feeds = {x: value for x, value in self._values.items() if self.is_feedable(x)}
        with Session(graph=self) as session:
            values, _ = session.run((tensors, [op for op in ops if not op._outputs]), feeds)
        self._values.update(zip(tensors, values, strict=True))
        self._done.update(ops)


def _result(value: Any, dtype: dtypes.DType, graph: _CallGraph) -> Any:
    if not is_tensor(value) and symbolic_dtype(value) is None:
        return literals.to_array(value, dtype)
    tensor = convert(value, dtype)
    if tensor.graph is not graph:
        raise TypeError(f"a py_function cannot use '{tensor.name}'; pass it among the inputs")
    return graph.value_of(tensor)


@or_decorator
def py_function(func: Callable[..., Any], inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Like py_func, but `func` gets tensors that have `numpy()`, and may apply ops to them."""
    types = list(Tout) if isinstance(Tout, (list, tuple)) else [Tout]

    def call(*arguments: Any) -> list[Any]:
        graph = _CallGraph()
        with graph.as_default():
            results = func(*map(graph.given, arguments))
            if not isinstance(results, (list, tuple)):
                results = [] if results is None else [results]
            if len(results) != len(types):
                raise ValueError(f"{len(results)} values were returned, but Tout has {len(types)}")
            wanted = map(dtypes.as_base_dtype, types)
            values = [_result(*pair, graph) for pair in zip(results, wanted, strict=True)]
        graph.catch_up()
        return values

    return call_node("EagerPyFunc", call if callable(func) else func, inp, Tout, name)
