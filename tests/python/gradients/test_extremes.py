"""Gradients at zeros, and where a step on the way to them would be out of range."""

import numpy as np
import pytest

import shoal.v1 as tf


def slope(function, values, dtype=np.float32, weight=None):
    x = tf.placeholder(dtype, [None])
    (gradient,) = tf.gradients(function(x), x, weight)
    with tf.Session() as session:
        return session.run(tf.convert_to_tensor(gradient), {x: values})


PRODUCTS = {
    "reduce_prod": tf.reduce_prod,
    "cumprod": lambda x: tf.cumprod(x)[-1],
    "segment_prod": lambda x: tf.segment_prod(x, tf.zeros_like(x, tf.int32)),
    "unsorted_segment_prod": lambda x: tf.unsorted_segment_prod(x, tf.zeros_like(x, tf.int64), 1),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(
    ("values", "others"),
    [
        ([1e-25, 1e-25], [1e-25, 1e-25]),
        ([1e20, 1e20], [1e20, 1e20]),
        ([np.inf, 2], [2, np.inf]),
        ([1e20, 1e20, 1e-20, 1e-20], [1e-20, 1e-20, 1e20, 1e20]),
        ([0] + [1e30] * 20, [np.inf] + [0] * 20),
    ],
)
def test_the_slope_of_a_product_is_the_product_of_the_others(name, values, others):
    np.testing.assert_allclose(slope(PRODUCTS[name], values), others, 1e-5)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (tf.norm, 0),
        (lambda x: tf.norm(x, 3), 0),
        (tf.math.reduce_std, 0),
        (lambda x: tf.global_norm([x]), 0),
        (lambda x: tf.clip_by_norm(x, 1.0), 1),
        (lambda x: tf.clip_by_global_norm([x], 1.0)[0], 1),
        (lambda x: x**0, 0),
    ],
)
def test_a_slope_at_zero_is_finite(function, expected):
    assert slope(function, [0, 0]).tolist() == [expected] * 2


def test_a_norm_curves_along_an_element_that_is_zero():
    assert slope(lambda x: tf.gradients(tf.norm(x), x)[0][0], [0, 2]).tolist() == [0.5, 0]


def test_a_scaled_quotient_of_halves_has_a_finite_slope():
    found = slope(lambda y: 1e-4 / y, [0.01], np.float16, np.float16([1000]))
    np.testing.assert_allclose(found, [-1000], 1e-2)


@pytest.mark.parametrize(
    "greatest", [tf.reduce_max, lambda x: tf.segment_max(x, tf.zeros_like(x, tf.int32))]
)
def test_more_ties_than_a_half_can_count_share_the_slope(greatest):
    found = slope(lambda x: 1000 * greatest(x), np.ones(100_000), np.float16)
    np.testing.assert_allclose(found, 0.01, 1e-3)


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: tf.pad([1.0], [[0, 1]], constant_values=x[0]),
        lambda x: tf.sparse_to_dense([0], [2], [1.0], x[0]),
    ],
)
def test_the_slope_of_a_filler_is_not_lost_beside_a_large_one(fill):
    assert slope(fill, [5], weight=np.float32([1e30, 1])).tolist() == [1]


def test_the_slopes_of_a_long_loop_over_halves_add_up():
    def total(x):
        return tf.while_loop(lambda i, a: i < 2100, lambda i, a: (i + 1, a + x), [0, x * 0])[1]

    assert slope(total, [0], np.float16).tolist() == [2100]
