"""Labels and weights whose shapes are known only when the step runs."""

import numpy as np
import pytest

import shoal.v1 as tf


def run(tensor, feeds):
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        return session.run(tensor, feeds)


def test_a_column_of_weights_is_lined_up_with_the_losses():
    weights = tf.placeholder(tf.float32)
    total = tf.losses.sparse_softmax_cross_entropy(
        [0, 1, 0], tf.zeros([3, 2]), weights, reduction=tf.losses.Reduction.SUM
    )
    assert run(total, {weights: [[1], [0], [2]]}) == pytest.approx(3 * np.log(2))


@pytest.mark.parametrize("reduction", tf.losses.Reduction.all())
@pytest.mark.parametrize("fed", [[1, 0], [[1, 0], [1, 0], [1, 0]]])
def test_weights_that_do_not_fit_fail_the_step(reduction, fed):
    weights = tf.placeholder(tf.float32)
    loss = tf.losses.mean_squared_error([[1.0, 1.0]], [[0.0, 0.0]], weights, reduction=reduction)
    with pytest.raises(tf.errors.InvalidArgumentError, match="broadcast"):
        run(loss, {weights: fed})


def test_a_metric_gives_each_row_its_weight():
    values, weights = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    _, update = tf.metrics.mean(values, weights)
    assert run(update, {values: [[1, 3], [10, 30]], weights: [1, 0]}) == 2


def test_labels_are_not_reshaped_to_fit():
    labels, outputs = tf.placeholder(tf.int32), tf.placeholder(tf.float32)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=outputs)
    _, update = tf.metrics.accuracy(labels, outputs)
    for tensor, shape in ((loss, [2, 3, 4]), (update, [2, 3])):
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(tensor, {labels: np.zeros([3, 2]), outputs: np.zeros(shape)})
