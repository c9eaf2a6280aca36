"""From sparse tensors to dense ones, and back."""

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.sparse import SparseLike, SparseTensor, as_sparse
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, slicing, sources, sparse_layout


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


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    sparse = as_sparse(sp_input)
    default = sources.zeros([], sparse.dtype) if default_value is None else default_value
    return sparse_to_dense(
        sparse.indices, sparse.dense_shape, sparse.values, default, validate_indices, name
    )


def to_indicator(sp_input: SparseLike, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """For each row of ids, a dense row that is true at those ids."""
    ids = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [ids]) as scope:
        trues = ids.with_values(sources.ones_like(ids.values, dtypes.bool))
        marks = sparse_layout.merge(ids, trues, vocab_size, already_sorted=True)
        return to_dense(marks, False, validate_indices=False, name=scope)


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    with name_scope(name, "eye", [num_rows, num_columns]):
        rows = sparse_layout.int64_tensor(num_rows)
        columns = rows if num_columns is None else sparse_layout.int64_tensor(num_columns)
        diagonal = sources.range(elementwise.minimum(rows, columns))
        indices = arrays.stack([diagonal, diagonal], 1)
        return SparseTensor(indices, sources.ones_like(diagonal, dtype), [rows, columns])


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert(tensor)
        indices = arrays.where(elementwise.not_equal(tensor, sources.zeros([], tensor.dtype)))
        dense_shape = arrays.shape(tensor, out_type=dtypes.int64)
        return SparseTensor(indices, slicing.gather_nd(tensor, indices), dense_shape)


def retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """Only the entries at which `to_retain` is true."""
    sparse = as_sparse(sp_input)
    mask = convert(to_retain, dtypes.bool, "to_retain")
    mask.shape.assert_is_compatible_with(sparse.values.shape)
    # The reshaping fails the step if the two lengths turn out to differ.
    kept = arrays.where(arrays.reshape(mask, [arrays.size(sparse.values)]))[:, 0]
    return sparse._with_entries(
        slicing.gather(sparse.indices, kept), slicing.gather(sparse.values, kept)
    )


def sparse_dense_matmul(
    sp_a: Any,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of a sparse matrix and a dense one."""
    sparse = as_sparse(sp_a)
    inputs = sparse.indices, sparse.values, sparse.dense_shape, b
    adjoints = {"adjoint_a": bool(adjoint_a), "adjoint_b": bool(adjoint_b)}
    with name_scope(name, "SparseTensorDenseMatMul", inputs):
        return apply("SparseTensorDenseMatMul", *inputs, name=None, **adjoints)
