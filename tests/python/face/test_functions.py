"""The functions of shoal.v1 give stock's node names, types, static shapes, values and errors."""

# A snippet is one line, however long.
# ruff: noqa: E501

import pytest

from support.snippets import cases, observe

CONSTANTS = """
[tf.constant(v) for v in (1, 1.5, True, "hé", b"a\\0", [], [[]], [1, 2.5], 2**40, [[1], [2]])]
[tf.constant(v) for v in (np.float64(1), np.arange(3), np.array(["ab", ""]), np.float16(2))]
[tf.constant(1, t) for t in (tf.uint8, tf.int64, tf.float16, tf.float64, tf.complex64, "float")]
tf.constant(np.array([1.7, -1.7]), tf.int32), tf.constant([], tf.string), tf.constant([], tf.int64)
tf.constant(7, shape=[2, 2]), tf.constant([1, 2], shape=[2, 2]), tf.constant(1.0, shape=[0, 2])
tf.constant([1, 2, 3, 4], shape=[2, 2], name="named")
tf.convert_to_tensor(x.shape), tf.convert_to_tensor(x.shape[1])
tf.convert_to_tensor([n, 1]), tf.convert_to_tensor([[n, 1], [2, 3]]), tf.convert_to_tensor(x) is x
tf.convert_to_tensor(1, preferred_dtype=tf.float64), tf.convert_to_tensor(1.5, preferred_dtype=tf.int32)
[np.asarray(tf.get_static_value(t)).tolist() for t in (tf.constant([1, 2]), tf.shape(x), n, tf.size(x))]
[tf.make_ndarray(tf.make_tensor_proto(v)).tolist() for v in (1, [1.5, 2], ["a", ""], [[True]])]
tf.zeros([2, 3]), tf.zeros(2, tf.int32), tf.zeros([]), tf.ones([n, 1]), tf.ones(x.shape, tf.bool)
tf.zeros([40, 40]), tf.zeros([2], tf.string), tf.ones(tf.shape(y)), tf.fill([2, n], 1.5)
tf.zeros_like(x), tf.zeros_like(y), tf.ones_like(y, tf.int32), tf.ones_like([1, 2])
tf.range(4), tf.range(1, n + 4, 2), tf.range(0, 1, 0.25), tf.range(3, dtype=tf.float64)
tf.placeholder_with_default([1, 2], [None]), tf.eye(2).op.outputs[0].shape.as_list()
"""

ARITHMETIC = """
x + y, 1 + x, x - 1, 2 - x, x * y, 3 * x, x / y, 1 / y, x // 2, x % 2, y**2, 2**x, -x, abs(x)
ids / 2, ids // 2, -ids % 2, tf.div(ids - 2, 2), tf.div(x, 2), tf.divide(ids, n), tf.truediv(1, 2)
x < 0, x <= y, 0 > x, x >= 0.5, (x < 0) & (y > 0), (x < 0) | True, ~(x < 0), (x < 0) ^ (y > 4)
np.ones(3, np.float32) + x, np.float32(2) * x, x @ tf.transpose(y), x == x, x != y
[getattr(tf, f)(y) for f in "exp expm1 log log1p sqrt rsqrt reciprocal sin cos erf".split()]
[getattr(tf, f)(x) for f in "abs negative sign square tanh sigmoid floor ceil round rint".split()]
[getattr(tf, f)(x / 0 * ids_) for ids_ in [[1, 0, 1]] for f in ("is_finite", "is_inf", "is_nan")]
[getattr(tf, f)(x, y) for f in "add subtract multiply realdiv maximum minimum floordiv".split()]
[getattr(tf, f)(x, 0.5) for f in "equal not_equal less greater squared_difference".split()]
tf.mod(ids - 2, 3), tf.truncatemod(ids - 2, 3), tf.truncatediv(ids - 2, 3), tf.floor_div(ids, 2)
tf.math.softplus(x), tf.math.softsign(x), tf.log_sigmoid(x), tf.div_no_nan(x, 0.0), tf.round(n)
tf.add_n([x, y, x]), tf.add_n([x]) is x, tf.add_n([x], name="sum"), tf.add(x, y, name="a/b")
tf.cast(x, tf.int32), tf.cast(x, "float") is x, tf.cast([1, 0], tf.bool), tf.to_float(n), tf.to_int64(n)
tf.reduce_sum(x), tf.reduce_sum(y, 0), tf.reduce_mean(y, [0, 1], True), tf.reduce_max(unknown)
tf.reduce_min(x, reduction_indices=1, keep_dims=True), tf.reduce_prod(x, -1), tf.reduce_sum(x, [])
tf.reduce_all(x < 0), tf.reduce_any(x < 0, 1), tf.reduce_sum([1, 2]), tf.reduce_sum([n, n])
tf.argmax(x), tf.argmin(y, 1), tf.argmax(x, dimension=1, output_type=tf.int32), tf.arg_max(x, 0)
tf.cumsum(x, 1, exclusive=True), tf.cumprod(y, reverse=True)
tf.matmul(x, y, transpose_b=True), tf.matmul(x, y, True), tf.matmul([x, x], [y, y], adjoint_b=True)
tf.segment_sum(x, [0, 2]), tf.segment_max(y, [0, 0]), tf.unsorted_segment_sum(x, [1, 1], 3)
tf.sparse_segment_mean(x, ids, [0, 0, 1]), tf.sparse.segment_sum(x, ids, [0, 0, 2], num_segments=4)
"""

ARRAYS = """
x[0], x[-1, 1], x[:, 1:], y[::-1], x[..., None], x[n - 1], y[:n, ::2], unknown[0], x[np.int64(1)]
x[None, ..., 0], x[tf.constant(1, tf.int64)], x[x.shape[0] - 1], x[[0, 1]], ids[-2:]
tf.shape(x), tf.shape(y), tf.size(x), tf.size(unknown), tf.rank(x), tf.rank(unknown), tf.shape_n([x, y])
tf.reshape(x, [-1]), tf.reshape(y, [n, -1]), tf.reshape(y, tf.shape(x)), tf.reshape([1], [])
tf.expand_dims(x, -1), tf.expand_dims(y, dim=0), tf.squeeze(x[:1]), tf.squeeze(y[:, :1], 1)
tf.transpose(y), tf.transpose(x[None], [2, 0, 1]), tf.reverse(x, [1]), tf.tile(y, [1, 2])
tf.concat([x, y], 0), tf.concat([x, [[1], [2]]], -1), tf.concat([[1], [n]], 0)
tf.stack([x, y]), tf.stack([n, 3]), tf.stack([1, 2]), tf.stack([x, x], -1), tf.unstack(y, axis=1)
tf.split(y, 3, 1), tf.split(x, [1, -1], axis=1), tf.split(value=x, num_or_size_splits=2)
tf.slice(y, [0, 1], [1, -1]), tf.strided_slice(x, [0], [1]), tf.gather(x, ids), tf.gather(x, 0, axis=1)
tf.gather_nd(x, [[1, 2]]), tf.scatter_nd([[2]], [5], [4]), tf.invert_permutation([2, 0, 1])
tf.where(x > 0), tf.where(x > 0, x, y), tf.where([True, False], x, y), tf.where_v2(x > 0, x, 0.0)
tf.pad(x, [[1, 0], [0, 2]]), tf.pad(ids, [[1, 1]], constant_values=7), tf.broadcast_to(n, [2, 2])
tf.one_hot(ids, 3), tf.one_hot(ids, n, 5, -1, axis=0), tf.one_hot([0], 2, dtype=tf.int64)
tf.dynamic_partition(x, [1, 1], 2), tf.dynamic_stitch([[1], [0]], [x[:1], x[1:]])
tf.unique(ids), tf.unique_with_counts(ids).count, tf.setdiff1d([1, 2, 3], ids)
tf.identity(x), tf.identity_n([x, n]), tf.stop_gradient(y), tf.ensure_shape(unknown, [2, None])
tf.no_op(), tf.group(x, [y, {"a": n}]), tf.group(), tf.check_numerics(x, "m"), tf.Print(x, [])
tf.as_string(ids), tf.strings.join([["a", "b"], "c"], "-"), tf.strings.format("{}!", n)
tf.raw_ops.AddN(inputs=[x, y]), tf.raw_ops.Unique(x=ids).idx, tf.raw_ops.Unpack(value=x, num=2)
s = tf.SparseTensor([[0, 1], [1, 0]], [1.5, -2], [2, 2])
| s, tf.abs(s), tf.cast(s, tf.int32), tf.sparse.to_dense(s), tf.sparse_to_dense([1], [3], 5, -1)
"""

RANDOM = """
tf.random_uniform([2, n], 2, 3, seed=1), tf.random_uniform([3], -1, 1, tf.float64, seed=2)
tf.random.uniform([4], 3, 9, tf.int64, seed=3), tf.random_shuffle(tf.range(9), seed=4)
tf.set_random_seed(5); tf.random_normal(x.shape, 1, 2, seed=6), tf.truncated_normal([5], seed=2**40)
tf.get_seed(None), tf.get_seed(3), tf.set_random_seed(0), tf.get_seed(0), tf.get_seed(-1)
"""

# Built from other nodes than stock's, and so under other names.
COMPOSITES = """
tf.boolean_mask(x, x > 0), tf.boolean_mask(y, [False, True, True], axis=1), x[x[:, 0] > 0]
tf.reduce_logsumexp(x * 100), tf.reduce_logsumexp(x, 1, True), tf.count_nonzero(ids)
tf.math.reduce_variance(x, 0), tf.math.reduce_std(y), tf.accumulate_n([x, x]), tf.scalar_mul(2, x)
tf.linspace(0.0, 1.0, 5), tf.linspace(2.0, 3.0, 1), tf.eye(2, 3), tf.eye(2, batch_shape=[2])
tf.sequence_mask(ids), tf.sequence_mask([1, 3], 4, tf.float32), tf.transpose(unknown) + x[0, 0] * y[0, 0]
tf.tensordot(x, y, [[1], [1]]), tf.tensordot(x, x, 2), tf.tensordot(x, y[0], 0), tf.linalg.matvec(x, y[0])
tf.norm(x), tf.norm(x, 1, 0), tf.norm(x, np.inf), tf.norm(y, 3, 1, True), tf.norm(x, 1, (0, 1))
tf.matrix_transpose(x[None]), tf.matrix_band_part(x, 0, 1), tf.broadcast_dynamic_shape([2, 1], [3])
tf.concat([x], 0), tf.random_uniform([2], seed=1), tf.saturate_cast(x * 1000, tf.int8), tf.saturate_cast(ids - 1, tf.uint8)
tf.unsorted_segment_mean(x, [1, 1], 2), tf.unsorted_segment_sqrt_n(x, [0, 0], 2)
s = tf.sparse.from_dense(tf.maximum(x, 0))
| s.values, tf.sparse.retain(s, s.values > 1).indices, tf.sparse.matmul(s, x, adjoint_b=True) + tf.zeros([2, 2]), tf.sparse.matmul(s, x, True) + tf.zeros([3, 3])
tf.assert_equal(x, x), tf.assert_less(x, y), tf.assert_positive(y), tf.assert_rank(unknown, 2)
tf.Assert(n > 0, ["fine", x]), tf.assert_type(x, tf.float32), tf.verify_tensor_all_finite(x, "m")
"""

MISTAKES = """
tf.constant(None)
tf.constant([[1], [2, 3]])
tf.constant(1.5, tf.int32)
tf.constant("a", tf.float32)
tf.constant(1, tf.string)
tf.constant([1, 2, 3], shape=[2])
tf.constant([1, 2], shape=[3], verify_shape=True)
tf.constant(object())
tf.constant(x)
tf.convert_to_tensor(x, tf.int32)
tf.as_dtype("nothing")
tf.placeholder(tf.float32, [-2])
tf.zeros(y.shape)
tf.reshape(x, [None, 3])
tf.reshape(x, [4])
x + n
ids * 1.5
x + tf.ones([4])
tf.matmul(x, x)
tf.concat([x, ids], 0)
tf.stack([x, ids])
tf.add_n([])
tf.sqrt(n)
tf.reduce_sum(x, 2)
tf.reduce_sum(x, 0, reduction_indices=0)
tf.unstack(y)
tf.split(x, 2, 1)
tf.where(x > 0, x)
tf.random_uniform([1], dtype=tf.int32)
x[1.5]
x[2]
x.set_shape([3, 3])
tf.group(3)
tf.identity(x, name="no spaces")
tf.raw_ops.Neg(x=x, nonsense=1)
tf.raw_ops.Neg()
tf.assert_equal(1, 2)
tf.assert_rank(x, 1)
tf.assert_less(y, x)
tf.gather(x, ids + 1)
tf.check_numerics(x / 0, "infinite")
with tf.Graph().as_default():
    other = tf.constant(1.0)
| x + other
"""


@pytest.mark.parametrize("source", cases(CONSTANTS + ARITHMETIC + ARRAYS + RANDOM))
def test_same_names_types_shapes_and_values(stock, source):
    stock.check(observe, source, True, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("source", cases(COMPOSITES))
def test_same_types_shapes_and_values(stock, source):
    stock.check(observe, source, False, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("source", cases(MISTAKES))
def test_same_error_class(stock, source):
    stock.check_fails(observe, source, True)
