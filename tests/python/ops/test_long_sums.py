"""Sums that would stop growing, or overflow on the way, in the type of their terms."""

import numpy as np
import pytest

import shoal.v1 as tf

COUNT = 4096


def _ones(*shape):
    return tf.ones([COUNT, *shape], tf.float16)


def _ids():
    return tf.zeros([COUNT], tf.int64)


def _slope(function):
    x = tf.ones([1], tf.float16)
    return tf.convert_to_tensor(tf.gradients(function(x), x)[0])


def _sparse_product():
    row = tf.SparseTensor(
        tf.stack([_ids(), tf.range(COUNT, dtype=tf.int64)], 1), _ones(), [1, COUNT]
    )
    return tf.sparse.matmul(row, _ones(1))


def _array_gradient():
    array = tf.TensorArray(tf.float16, 1).write(0, np.float16(0))
    gradients = array.grad("g").write(0, np.float16(COUNT - 4))
    for _ in range(4):
        gradients = gradients.write(0, np.float16(1))
    return gradients.read(0)


SUMS = {
    "reduce_sum": lambda: tf.reduce_sum(_ones(2), 0),
    "cumsum": lambda: tf.cumsum(_ones())[-1],
    "add_n": lambda: tf.add_n([tf.constant(x, tf.float16) for x in (COUNT - 4, 1, 1, 1, 1)]),
    "segment_sum": lambda: tf.segment_sum(_ones(), _ids()),
    "unsorted_segment_sum": lambda: tf.unsorted_segment_sum(_ones(), _ids(), 1),
    "unsorted_segment_mean": lambda: tf.math.unsorted_segment_mean(_ones() * COUNT, _ids(), 1),
    "sparse product": _sparse_product,
    "norm": lambda: tf.norm(_ones() * 64),
    "global_norm": lambda: tf.global_norm([_ones() * 64]),
    "reduce_std": lambda: tf.math.reduce_std(tf.constant([-COUNT, COUNT], tf.float16)),
    "clip_by_norm": lambda: tf.clip_by_norm(np.float16([30000]), COUNT),
    "clip_by_global_norm": lambda: tf.clip_by_global_norm([_ones() * 30000], COUNT)[0][0] * 64,
    "gradient of bias_add": lambda: _slope(lambda x: tf.nn.bias_add(_ones(1), x)),
    "gradient of gather": lambda: _slope(lambda x: tf.gather(x, _ids())),
    "gradient of gather_nd": lambda: _slope(lambda x: tf.gather_nd(x, _ids()[:, None, None])),
    "gradient of sparse_segment_sum": lambda: _slope(
        lambda x: tf.sparse_segment_sum(x, _ids(), _ids())
    ),
    "gradient of a TensorArray": _array_gradient,
}


@pytest.mark.parametrize("name", SUMS)
def test_halves_add_up_in_float32(name):
    with tf.Session() as session:
        total = session.run(SUMS[name]())
    assert total.dtype == np.float16
    np.testing.assert_array_equal(total, COUNT)


def test_a_segment_mean_of_narrow_integers_does_not_wrap():
    with tf.Session() as session:
        assert session.run(tf.segment_mean(np.full(300, 100, np.int8), [0] * 300)) == [100]


def test_a_segment_of_more_rows_than_float32_counts_has_its_mean():
    count = 2**24 + 2**20
    mean = tf.math.unsorted_segment_mean(tf.fill([count], 3.0), tf.zeros([count], tf.int32), 1)
    with tf.Session() as session:
        assert session.run(mean) == [3]


def test_an_accumulator_gives_a_mean_whose_sum_is_no_half():
    accumulator = tf.ConditionalAccumulator(tf.float16)
    apply = accumulator.apply_grad(np.float16(40000))
    with tf.Session() as session:
        session.run(apply)
        session.run(apply)
        assert session.run(accumulator.take_grad(2)) == np.float16(40000)
