"""Sparse tensors: their placeholders and their products with dense matrices."""

import itertools

import numpy as np
import pytest

import shoal.v1 as tf


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.int32])
def test_a_sparse_product_is_the_dense_one(dtype):
    random = np.random.RandomState(0)
    phase = 1 + 2j if dtype is np.complex64 else 1
    for adjoint_a, adjoint_b, width in itertools.product([False, True], [False, True], [0, 1, 300]):
        a = (random.randint(-1, 3, [4, 5]) * phase).astype(dtype)
        b = (random.randint(-3, 3, [5, width]) * phase).astype(dtype)
        product = tf.sparse.matmul(
            tf.sparse.from_dense(a.conj().T if adjoint_a else a),
            b.conj().T if adjoint_b else b,
            adjoint_a,
            adjoint_b,
        )
        assert product.op.type == "SparseTensorDenseMatMul"
        with tf.Session() as session:
            np.testing.assert_array_equal(session.run(product), a @ b, strict=True)


@pytest.mark.parametrize(
    ("indices", "shape", "dense", "cause"),
    [
        ([[0, 0], [1, 2]], [2, 5], np.ones([3, 2]), "size-incompatible"),
        ([[-1, 0], [1, 2]], [2, 3], np.ones([3, 2]), "out of bounds"),
        ([[0, 0], [1, 2**32 + 1]], [2, 3], np.ones([3, 2]), "out of bounds"),
        ([[0, 0], [1, 2]], [2, 3], np.ones([3]), "must be matrices"),
        ([[0, 0, 1], [0, 1, 2]], [1, 3, 3], np.ones([3, 2]), "a_indices"),
        ([[0, 0]], [2, 3], np.ones([3, 2]), "a_indices"),
    ],
)
def test_operands_that_do_not_fit_are_refused(indices, shape, dense, cause):
    a, b = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.float32)
    feeds = {a: tf.SparseTensorValue(indices, [1, 2], shape), b: dense}
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        session.run(tf.sparse.matmul(a, b), feeds)


def test_the_dense_factor_trains_as_a_dense_variable():
    x, w = tf.sparse_placeholder(tf.float32), tf.Variable([[0.0], [0.0]])
    loss = tf.reduce_sum(tf.sparse.matmul(x, w))
    (gradient,) = tf.gradients(loss, w)
    train = tf.train.MomentumOptimizer(1.0, 0.5).minimize(loss)

    def batch(feature, size):
        return {x: ([[row, feature] for row in range(size)], [1.0] * size, [size, 2])}

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(tf.global_norm([gradient]), batch(0, 4)) == 4
        assert session.run(gradient * 0.5, batch(0, 4)).tolist() == [[2], [0]]
        session.run(train, batch(0, 1))
        session.run(train, batch(1, 1))
        assert session.run(w).tolist() == [[-1.5], [-1]]


@pytest.mark.parametrize("shape", [[3, 5], np.array([3, 5]), tf.TensorShape([3, 5])])
def test_a_placeholder_knows_a_full_shape(shape):
    ids = tf.sparse_placeholder(tf.int64, shape)
    dense = tf.sparse.to_dense(ids)
    assert dense.shape.as_list() == [3, 5]
    with tf.Session() as session:
        assert session.run(dense, {ids: ([[2, 4]], [7], [3, 5])})[2, 4] == 7
    assert tf.get_static_value(ids.dense_shape).tolist() == [3, 5]


@pytest.mark.parametrize("unknown", [None, -1])
def test_a_placeholder_knows_part_of_a_shape(unknown):
    ids = tf.sparse_placeholder(tf.int64, [unknown, 5])
    assert ids.shape.as_list() == tf.to_float(ids).shape.as_list() == [None, 5]
