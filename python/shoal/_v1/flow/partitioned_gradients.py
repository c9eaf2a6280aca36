"""The gradient of a partitioned variable, from those of its parts and back."""

from typing import Any

from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import constant, convert_to_tensor
from shoal._v1.ops import arrays, elementwise, sources
from shoal._v1.variables.embedding_variable import is_growing
from shoal._v1.variables.partitioned import PartitionedVariable


def join_gradients(variable: PartitionedVariable, gradients: list[Any]) -> Any:
    """None if no part has a gradient, and sparse if the parts are rows and none has a dense one."""
    pairs = list(zip(variable, gradients, strict=True))
    found = [(part, gradient) for part, gradient in pairs if gradient is not None]
    if not found:
        return None
    if is_growing(variable):
        keys = [elementwise.cast(gradient.indices, dtypes.int64) for _, gradient in found]
        values = [gradient.values for _, gradient in found]
        return IndexedSlices(arrays.concat(values, 0), arrays.concat(keys, 0))
    if variable._axis == 0 and all(isinstance(gradient, IndexedSlices) for _, gradient in found):
        rows = [
            elementwise.cast(gradient.indices, dtypes.int64) + part._save_slice_info.var_offset[0]
            for part, gradient in found
        ]
        return IndexedSlices(
            arrays.concat([gradient.values for _, gradient in found], 0),
            arrays.concat(rows, 0),
            constant(variable.shape.as_list(), dtypes.int64),
        )
    return variable._join(
        sources.zeros(part.shape, variable.dtype) if piece is None else convert_to_tensor(piece)
        for part, piece in pairs
    )


def split_gradient(variable: PartitionedVariable, gradient: Any) -> list[Any]:
    """The gradient of each part."""
    if gradient is None:
        return [None] * len(variable)
    with variable.graph.as_default():
        if not isinstance(gradient, IndexedSlices):
            return variable._share_value(gradient)
        shares = variable._share_rows(gradient.indices, gradient.values)
        if is_growing(variable):
            return [IndexedSlices(values, keys) for keys, values in shares]
        return [
            IndexedSlices(values, rows, constant(part.shape.as_list(), rows.dtype))
            for part, (rows, values) in zip(variable, shares, strict=True)
        ]
