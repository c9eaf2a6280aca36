"""The gradients of the ops that reshape, join, cut and rearrange tensors."""

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

raw = tf.raw_ops
X, Y = spread(2, 3), spread(2, 2, seed=1)
CUBE = spread(2, 3, 2)
SCALAR = np.float64(0.7)


def _hidden(value):
    """A value that is not known while the graph is built."""
    return tf.placeholder_with_default(value, np.shape(value))


def _rows_of_concat(x, y, axis):
    return tf.gather(tf.concat([x, y], axis), [1, 0, 1] if axis else [3, 0, 2, 3])


def _scattered(dy):
    return raw.StridedSliceGrad(shape=[5, 3], begin=[3], end=[0], strides=[-2], dy=dy)


def _densified(values, default):
    return raw.SparseToDense(
        sparse_indices=[[0, 1], [2, 0]],
        output_shape=[3, 2],
        sparse_values=values,
        default_value=default,
    )


def _padded(x, value):
    return raw.PadV2(input=x, paddings=np.int64([[0, 2], [1, 0]]), constant_values=value)


CASES = [
    Case("IdentityN", lambda x, y: raw.IdentityN(input=[x, y])[1], X, Y),
    Case("EnsureShape", lambda x: raw.EnsureShape(input=x, shape=[2, None]), X),
    Case("Print", lambda x: raw.Print(input=x, data=[x], first_n=0), X),
    Case("ReadVariableOp", lambda v: v * v, X, variables="resource"),
    Case("Reshape", tf.reshape, X, [3, -1]),
    Case("Squeeze ExpandDims", lambda x: tf.squeeze(tf.expand_dims(x, 1)), X),
    Case("Fill", tf.fill, [2, 3], SCALAR),
    Case("SparseToDense", _densified, spread(2), SCALAR),
    Case("SparseToDense", _densified, SCALAR, -SCALAR),
    Case("ConcatV2", lambda x, y: tf.concat([x, y, x], -1), X, Y),
    Case("ConcatV2", lambda x, y: tf.concat([x, y], _hidden(np.int64(-1))), X, Y),
    Case("ConcatV2", _rows_of_concat, X, Y, 1),
    Case("ConcatV2", _rows_of_concat, X, spread(2, 3, seed=2), 0),
    Case("Concat", lambda x, y: raw.Concat(concat_dim=1, values=[x, y]), X, Y),
    Case("Pack", lambda x, y: tf.stack([x, y], -2), X, -X),
    Case("Unpack", lambda x: tf.unstack(x, 3, axis=1)[1:], X),
    Case("Split", lambda x: tf.split(x, 3, axis=-1)[:2], X),
    Case("SplitV", lambda x: tf.split(x, [1, -1], axis=1), X),
    Case("Slice", tf.slice, CUBE, [1, 1, 0], [1, -1, 1]),
    Case("Slice", tf.slice, X, np.int64([0, 1]), np.int64([-1, 1])),
    Case("StridedSlice", lambda x: [x[::-1, None, ..., 1], x[1, 1:]], CUBE),
    Case("StridedSliceGrad", _scattered, X),
    Case("Pad", tf.pad, X, [[1, 0], [2, 1]]),
    Case("PadV2", _padded, X, SCALAR),
    Case("BroadcastTo", tf.broadcast_to, spread(2, 1), [3, 2, 2]),
    Case("Tile", tf.tile, X, [2, 3]),
    Case("Tile", tf.tile, X, np.int64([1, 2])),
    Case("Transpose", tf.transpose, CUBE, [1, 2, 0]),
    Case("Transpose", lambda x: raw.Transpose(x=x, perm=np.int64([-1, 0, 1])), CUBE),
    Case("ReverseV2", tf.reverse, CUBE, [0, -1]),
    Case("MatrixBandPart", lambda x: raw.MatrixBandPart(input=x, num_lower=1, num_upper=0), CUBE),
]
