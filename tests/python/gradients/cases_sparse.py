"""The gradients of the ops on sparse tensors."""

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

raw = tf.raw_ops
# Out of order, and with an empty row.
PLACES, SHAPE = np.int64([[2, 1], [0, 2], [2, 0], [0, 1]]), np.int64([3, 3])
VALUES = spread(4)


def _sparse(values):
    return tf.SparseTensor(PLACES, values, SHAPE)


def _cwise(op):
    return lambda values, dense: getattr(raw, op)(PLACES, values, SHAPE, dense)


def _sum(a, b):
    return tf.sparse.add(_sparse(a), tf.SparseTensor([[1, 1], [0, 2]], b, SHAPE)).values


CASES = [
    Case("SparseAdd", _sum, VALUES, spread(2)),
    Case("SparseTensorDenseAdd", lambda v, x: tf.sparse.add(_sparse(v), x), VALUES, spread(3, 3)),
    Case("SparseReorder", lambda v: tf.sparse.reorder(_sparse(v)).values, VALUES),
    Case("SparseSlice", lambda v: tf.sparse.slice(_sparse(v), [0, 1], [5, 1]).values, VALUES),
    Case("SparseSoftmax", lambda v: tf.sparse.softmax(_sparse(v)).values, VALUES),
    Case(
        "SparseFillEmptyRows",
        lambda v, default: tf.sparse.fill_empty_rows(_sparse(v), default)[0].values,
        VALUES,
        np.float64(0.5),
    ),
]
for axis in (None, -1, [0]):
    CASES.append(
        Case("SparseReduceSum", lambda v, a: tf.sparse.reduce_sum(_sparse(v), a), VALUES, axis)
    )
for op in ("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv"):
    CASES += [Case(op, _cwise(op), VALUES, spread(*shape) + 3) for shape in ([3, 1], [3], [3, 3])]
