"""Results that stock loses to rounding, held to NumPy: large counts, float16, extreme values."""

import numpy as np
import pytest

import shoal.v1 as tf

LIMIT = 2**24
METRICS = {
    "mean": lambda yes, w: tf.metrics.mean(yes, w),
    "accuracy": lambda yes, w: tf.metrics.accuracy(yes, yes, w),
    "mean_squared_error": lambda yes, w: tf.metrics.mean_squared_error(yes, 0 * yes, w),
    "true_positives": lambda yes, w: tf.metrics.true_positives(yes, yes, w),
    "false_negatives": lambda yes, w: tf.metrics.false_negatives(yes, 0 * yes, w),
    "precision": lambda yes, w: tf.metrics.precision(yes, yes, w),
    "auc": lambda yes, w: tf.metrics.auc(yes, yes, w, num_thresholds=3),
    "recall_at_thresholds": lambda yes, w: tf.metrics.recall_at_thresholds(yes, yes, [0.5], w),
    "mean_tensor": lambda yes, w: tf.metrics.mean_tensor(yes, w),
    "mean_iou": lambda yes, w: tf.metrics.mean_iou(yes, yes, 2, w),
    "mean_per_class_accuracy": lambda yes, w: tf.metrics.mean_per_class_accuracy(yes, yes, 2, w),
    "precision_at_k": lambda yes, w: tf.metrics.precision_at_k([0], yes[None], 1, weights=w),
}


def evaluate(fetches, feeds=None):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        return session.run(fetches, feeds)


def derivatives(y, x, order):
    found = [y]
    for _ in range(order):
        found += tf.gradients(found[-1], x)
    return found


@pytest.mark.parametrize("name", METRICS)
def test_a_metric_counts_each_example_past_float32s_limit(name):
    weight = tf.placeholder(tf.float32, [])
    _, update = METRICS[name](tf.ones([1]), weight)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        for amount in [LIMIT] + [1] * 5:
            session.run(update, {weight: amount})
        assert np.max(session.run(tf.local_variables()[0])) == LIMIT + 5


def test_pairwise_errors_leave_out_elements_of_weight_zero_and_survive_an_offset():
    errors = np.float32([[1, 2, 40], [0, 1, 7]]) + 1e4
    loss = tf.losses.mean_pairwise_squared_error(0 * errors, errors, [[1, 1, 0], [0, 1, 0]])
    # The only pair differs by 1, and each of its two elements has weight 1.
    assert evaluate(loss) == 2


def test_a_count_goes_on_after_many_examples():
    size = tf.placeholder(tf.int32, [])
    value, update = tf.metrics.true_positives(tf.ones([size], tf.bool), tf.ones([size], tf.bool))
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        for count in [LIMIT // 16] * 16 + [1] * 10:
            session.run(update, {size: count})
        assert session.run(value) == LIMIT + 10 and value.dtype == tf.float32


@pytest.mark.parametrize("dtype", [np.float16, np.int16])
def test_an_error_metric_does_not_overflow_its_operands_type(dtype):
    _, update = tf.metrics.mean_squared_error(dtype([300]), dtype([0]))
    assert evaluate(update) == 90000


def test_careful_interpolation_gives_a_perfect_ranking_the_whole_area():
    options = {"curve": "PR", "summation_method": "careful_interpolation"}
    assert evaluate(tf.metrics.auc([0, 1], [0.2, 0.8], **options)[1]) == pytest.approx(1)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("shape", [[2, 1], [2, 1, 1, 1]])
def test_batch_normalization_of_halves_keeps_float32_averages(dtype, shape):
    y = tf.layers.batch_normalization(tf.constant([10, 11], dtype, shape), training=True)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(1000):
            session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        mean = session.run(tf.global_variables(".*moving_mean")[0])
    assert y.dtype == dtype and mean.dtype == np.float32
    np.testing.assert_allclose(mean, [10.5], atol=0.01)


def test_normalizing_halves_rounds_only_the_result():
    x = np.float16([[1000, 1001, 1002], [0, 0, 0], [60000, 60000, 0]])
    wide = x.astype(np.float64)
    lengths = np.maximum(np.linalg.norm(wide, axis=1, keepdims=True), 1e-6)
    centered = tf.nn.batch_normalization(x[0], np.float16(1001), np.float16(0.5), None, None, 0)
    got = evaluate([tf.nn.l2_normalize(x, 1), centered])
    np.testing.assert_allclose(got[0], wide / lengths, 1e-3)
    np.testing.assert_allclose(got[1], (wide[0] - 1001) / np.sqrt(0.5), 1e-3, 1e-3)


def test_l2_normalize_holds_where_squares_overflow():
    x = tf.constant([3e30, 4e30])
    y = tf.nn.l2_normalize(x)
    value, (gradient,) = evaluate([y, tf.gradients(y[0], x)])
    np.testing.assert_allclose(value, [0.6, 0.8], 1e-6)
    np.testing.assert_allclose(gradient, np.array([0.64, -0.48]) / 5e30, 1e-5)


def test_a_sampled_loss_of_halves_takes_counts_too_small_for_them():
    def loss(dtype):
        sample = [1], np.float32([[1e-9]]), np.float32([1e-9])
        tables = np.ones([2, 2], dtype), np.zeros(2, dtype)
        return tf.nn.nce_loss(*tables, [[0]], np.ones([1, 2], dtype), 1, 2, 1, sample)

    np.testing.assert_allclose(*evaluate([loss(np.float16), loss(np.float32)]), 1e-3)


def test_huber_loss_is_a_parabola_at_an_error_of_zero():
    x = tf.constant([0.0, 0.5, 3.0])
    loss = tf.losses.huber_loss(tf.zeros([3]), x, reduction=tf.losses.Reduction.NONE)
    np.testing.assert_allclose(
        evaluate(derivatives(loss, x, 2)), [[0, 0.125, 2.5], [0, 0.5, 1], [1, 1, 0]]
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "loss",
    [
        lambda y, x: tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=x),
        lambda y, x: tf.nn.weighted_cross_entropy_with_logits(y, x, 1.0),
    ],
)
def test_logistic_losses_have_three_derivatives_at_zero_and_at_the_ends(loss, dtype):
    most = np.finfo(dtype).max
    x = tf.constant(np.array([-most, -200, 0, 200, most], dtype))
    got = evaluate(derivatives(loss(tf.ones_like(x), x), x, 3))
    wanted = [[most, 200, np.log(2), 0, 0], [-1, -1, -0.5, 0, 0], [0, 0, 0.25, 0, 0], [0] * 5]
    np.testing.assert_allclose(got, wanted, 1e-3, 1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_swish_has_two_derivatives_at_zero_and_at_the_ends(dtype):
    most = np.finfo(dtype).max
    x = tf.constant(np.array([-most, 0, most], dtype))
    got = evaluate(derivatives(tf.nn.swish(x), x, 2))
    np.testing.assert_allclose(got, [[0, 0, most], [0, 0.5, 1], [0, 0.5, 0]], 1e-3, 1e-6)


def test_leaky_relu_takes_a_tensor_as_it_takes_a_number():
    got = evaluate(tf.nn.leaky_relu([-2.0, 2.0], tf.constant(1.5)))
    np.testing.assert_array_equal(got, [-3, 2])


def test_a_schedule_counts_steps_that_the_rates_type_cannot():
    def rate(step, dtype):
        step = tf.constant(step, tf.int64)
        return tf.train.exponential_decay(dtype(1), step, 2 * LIMIT, 0.5, staircase=True)

    steps = 2 * LIMIT - 1, 2 * LIMIT
    rates = [rate(step, dtype) for dtype in (np.float16, np.float32) for step in steps]
    assert evaluate(rates) == [1, 0.5, 1, 0.5]


def test_cosine_decay_restarts_on_the_very_step():
    starts = [(3**n - 1) // 2 for n in range(12)]
    rates = [tf.train.cosine_decay_restarts(1.0, step, 1, t_mul=3.0) for step in starts]
    assert evaluate(rates) == [1] * 12


def test_label_smoothing_reaches_more_classes_than_float16_can_count():
    classes = 70000
    logits, labels = tf.zeros([1, classes], tf.float16), tf.one_hot([0], classes)
    loss = tf.losses.softmax_cross_entropy(labels, logits, label_smoothing=0.5)
    np.testing.assert_allclose(evaluate(loss), np.log(classes), 1e-3)


def test_a_step_that_finds_no_input_is_not_counted():
    queue = tf.FIFOQueue(1, tf.float32, [[]])
    value, update = tf.metrics.mean(queue.dequeue())
    with tf.Session() as session:
        session.run([tf.local_variables_initializer(), queue.enqueue(3.0)])
        session.run(update)
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(update, options=tf.RunOptions(timeout_in_ms=50))
        assert session.run(value) == 3
