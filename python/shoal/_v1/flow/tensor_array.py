"""An array of tensors that lasts for one step."""

from __future__ import annotations

from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import TensorLike, convert, operand
from shoal._v1.framework.graph import graph_of
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.tensor import Operation, Tensor


class TensorArray:
    """Each element is written once. A change gives a new TensorArray, to be used from then on.

    It lives on the device of the first value that is written, unstacked or split into it.
    """

    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        dtype = dtypes.as_base_dtype(dtype)
        options = _core.TensorArrayOptions(
            bool(dynamic_size),
            clear_after_read is None or bool(clear_after_read),
            bool(infer_shape),
            as_shape(element_shape),
            bool(colocate_with_first_write_call),
            tensor_array_name or "",
            name or "",
        )
        if handle is None:
            if size is None:
                raise ValueError("a TensorArray needs a size, or the handle of an existing one")
            self._array = _core.TensorArray(
                graph_of([size]), dtype, operand(size, dtypes.int32), options
            )
            return
        if not isinstance(handle, Tensor):
            raise TypeError(f"handle must be a Tensor, not {handle!r}")
        if any(x is not None for x in (size, dynamic_size, clear_after_read, tensor_array_name)):
            raise ValueError(
                "a TensorArray that is given a handle has its size and options already"
            )
        if flow is None:
            raise ValueError("a TensorArray that is given a handle needs a flow too")
        self._array = _core.TensorArray(dtype, handle, flow, options)

    def _becomes(self, array: _core.TensorArray) -> TensorArray:
        changed = object.__new__(type(self))
        changed._array = array
        return changed

    def _with_flow(self, flow: Tensor) -> TensorArray:
        return self._becomes(self._array.with_flow(flow))

    def _value(self, value: TensorLike) -> Any:
        with self.flow.graph.as_default():
            return operand(value, self.dtype)

    def _index(self, index: TensorLike) -> Any:
        with self.flow.graph.as_default():
            return operand(index, dtypes.int32)

    @property
    def flow(self) -> Tensor:
        """A scalar whose only use is to order the array's operations."""
        return self._array.flow

    @property
    def dtype(self) -> dtypes.DType:
        return self._array.dtype

    @property
    def handle(self) -> Tensor:
        return self._array.handle

    @property
    def element_shape(self) -> TensorShape:
        return self._array.element_shape

    @property
    def dynamic_size(self) -> bool:
        return self._array.dynamic_size

    def identity(self) -> TensorArray:
        """The same array, after the current control dependencies."""
        graph = self.flow.graph
        return self._with_flow(graph._add_op("Identity", [self.flow], {}, "")._outputs[0])

    def grad(self, source: str, flow: TensorLike = None, name: str | None = None) -> TensorArray:
        """The array of this one's gradients that `source` names. Its writes add up."""
        after = self.flow if flow is None else convert(flow, dtypes.float32)
        return self._becomes(self._array.grad(source, after, name or ""))

    def size(self, name: str | None = None) -> Tensor:
        return self._array.size(name or "")

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        return self._array.read(self._index(index), name or "")

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """Those elements, stacked along a new first axis."""
        return self._array.gather(self._index(indices), name or "")

    def stack(self, name: str | None = None) -> Tensor:
        return self._array.stack(name or "")

    def concat(self, name: str | None = None) -> Tensor:
        """All elements, joined along their first axis."""
        return self._array.concat(name or "")

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        return self._becomes(self._array.write(self._index(index), self._value(value), name or ""))

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        """Writes each row of `value` to its index."""
        return self._becomes(
            self._array.scatter(self._index(indices), self._value(value), name or "")
        )

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        return self._becomes(self._array.unstack(self._value(value), name or ""))

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        """Cuts `value` along its first axis into elements of these lengths."""
        return self._becomes(self._array.split(self._value(value), operand(lengths), name or ""))

    def close(self, name: str | None = None) -> Operation:
        """Frees the elements before the step ends."""
        return self._array.close(name or "")
