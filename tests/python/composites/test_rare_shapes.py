"""Shapes that the random calls seldom meet."""

import numpy as np
import pytest

import shoal.v1 as tf


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


def test_labels_of_another_rank_than_their_logits_are_refused():
    labels, logits = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits, axis=0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(loss, {labels: np.full([4, 1], 0.25), logits: np.ones(4)})


def test_pairwise_weights_must_fit_labels_that_broadcast():
    weights, predictions = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.losses.mean_pairwise_squared_error(1.0, predictions, weights)
    with pytest.raises(tf.errors.InvalidArgumentError, match="can not be broadcast"):
        run(loss, {weights: np.ones(4), predictions: np.ones(4)})


def test_a_scalar_cannot_be_flattened():
    with pytest.raises(ValueError, match="rank"):
        tf.layers.flatten(tf.constant(1.0))


@pytest.mark.parametrize("k", [-2, -1, 1])
def test_an_empty_diagonal_gives_a_matrix_of_padding(k):
    matrix = tf.matrix_diag(tf.zeros([0]), k=k, padding_value=2)
    np.testing.assert_array_equal(run(matrix), np.full([abs(k)] * 2, 2))


def test_the_least_shape_of_a_sparse_tensor_keeps_its_rank():
    indices = tf.placeholder(tf.int64, [None, None])
    least = tf.sparse.reset_shape(tf.SparseTensor(indices, [1.0], [5, 5]))
    assert least.dense_shape.shape.as_list() == [2]
    assert run(least.dense_shape, {indices: [[1, 2]]}).tolist() == [2, 3]
