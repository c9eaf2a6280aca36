"""What a worker tells its chief about its input."""

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.estimator.input_length import input_ends


def rows():
    return tf.data.Dataset.range(5)


def generated():
    return tf.data.Dataset.from_generator(lambda: range(5), tf.int64)


@pytest.mark.parametrize("iterator", ["make_one_shot_iterator", "make_initializable_iterator"])
@pytest.mark.parametrize(
    ("make", "ends"),
    [
        (lambda: rows().repeat(3).map(lambda x: x + 1).batch(2), True),
        (lambda: rows().repeat().batch(2).take(7), True),
        (lambda: generated().take(7), True),
        (lambda: rows().take(2).repeat().batch(2), False),
        (lambda: rows().apply(tf.data.experimental.shuffle_and_repeat(5)), False),
        (lambda: rows().flat_map(lambda _: rows().repeat()), False),
        (lambda: rows().flat_map(lambda count: rows().repeat(count)), None),
        (lambda: tf.data.Dataset.zip((rows(), rows().repeat())), None),
        (lambda: generated().batch(2), None),
    ],
)
def test_datasets(make, ends, iterator):
    getattr(make(), iterator)()
    assert input_ends(tf.get_default_graph()) is ends


@pytest.mark.parametrize("epochs", [2, None])
def test_arrays(epochs):
    tf.estimator.inputs.numpy_input_fn(np.ones(3), num_epochs=epochs, shuffle=True)()
    assert input_ends(tf.get_default_graph()) is (epochs is not None)


def test_a_queue_may_or_may_not_end():
    tf.FIFOQueue(3, tf.int32).dequeue()
    assert input_ends(tf.get_default_graph()) is None
