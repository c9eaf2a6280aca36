"""From sparse tensors to dense ones, and back."""

from typing import Any

from shoal._framework import dtypes
from shoal._framework.apply import apply
from shoal._framework.context import name_scope
from shoal._framework.convert import TensorLike, convert
from shoal._framework.sparse import SparseTensor
from shoal._framework.tensor import Tensor
from shoal._ops import arrays, elementwise, segments, slicing, sources


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: Any,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return apply("SparseToDense", *inputs, validate_indices=validate_indices, name=name)


def _as_sparse(value: Any) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    sparse = _as_sparse(sp_input)
    default = sources.zeros([], sparse.dtype) if default_value is None else default_value
    return sparse_to_dense(
        sparse.indices, sparse.dense_shape, sparse.values, default, validate_indices, name
    )


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert(tensor)
        indices = arrays.where(elementwise.not_equal(tensor, sources.zeros([], tensor.dtype)))
        dense_shape = arrays.shape(tensor, out_type=dtypes.int64)
        return SparseTensor(indices, slicing.gather_nd(tensor, indices), dense_shape)


def retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """Only the entries at which `to_retain` is true."""
    sparse = _as_sparse(sp_input)
    indices, values = (slicing.boolean_mask(p, to_retain) for p in (sparse.indices, sparse.values))
    return SparseTensor(indices, values, sparse.dense_shape)


def sparse_dense_matmul(
    sp_a: Any,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of a sparse matrix and a dense one."""
    sparse = _as_sparse(sp_a)
    if sparse.dtype.is_complex and (adjoint_a or adjoint_b):
        raise TypeError("Shoal has no adjoint of a complex matrix in a sparse product")
    rows, columns = (1, 0) if adjoint_a else (0, 1)
    with name_scope(name, "SparseTensorDenseMatMul", [sparse.values, b]) as scope:
        dense = arrays.transpose(b) if adjoint_b else b
        picked = slicing.gather(dense, sparse.indices[:, columns])
        terms = picked * arrays.expand_dims(sparse.values, 1)
        count = sparse.dense_shape[rows]
        return segments.unsorted_segment_sum(terms, sparse.indices[:, rows], count, scope)
