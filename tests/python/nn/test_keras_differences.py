"""What Keras's layers do that TensorFlow 2.15 cannot confirm."""

import numpy as np
import pytest

import shoal.v1 as tf

L, K = tf.keras.layers, tf.keras.backend


def test_keras_own_training_points_to_the_other_front_end():
    stack = tf.keras.Sequential([L.Dense(1)])
    for attempt in (tf.keras.Model, tf.keras.models.Model, stack.compile, stack.fit):
        with pytest.raises(NotImplementedError, match="--frontend tensorflow"):
            attempt()


def test_given_weights_are_the_initial_values():
    table = np.arange(6.0).reshape(3, 2)
    rows = L.Embedding(3, 2, weights=[table])([2, 0])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        np.testing.assert_array_equal(session.run(rows), table[[2, 0]])
    with pytest.raises(ValueError, match="incompatible"):
        L.Embedding(2, 3, weights=[table])([0])


def test_weights_are_read_and_set_in_keras_session():
    dense = L.Dense(1, bias_initializer="ones")
    y = dense(tf.ones([1, 2]))
    assert dense.get_weights()[1] == [1]
    dense.set_weights([[[2], [3]], [4]])
    assert K.eval(y) == [[9]]
    K.clear_session()
    assert L.Dense(1).name == "dense"


def test_the_learning_phase_can_be_fed():
    y = L.Dropout(0.5)(tf.ones([100]))
    with tf.Session() as session:
        assert set(session.run(y)) == {1}
        assert set(session.run(y, {K.learning_phase(): True})) == {0, 2}


def test_batch_dot_pairs_stacks_of_matrices_as_tensorflow_1_does():
    a, b = np.random.default_rng(0).normal(size=(2, 2, 3, 4, 5))
    np.testing.assert_allclose(K.eval(K.batch_dot(a, b, [3, 3])), a @ b.swapaxes(2, 3))


def test_the_mean_of_a_wholly_masked_sequence_is_zero():
    mean = L.GlobalAveragePooling1D()(tf.ones([2, 2, 1]), mask=[[True, False], [False, False]])
    assert K.eval(mean).tolist() == [[1], [0]]


def test_a_subclass_must_call_its_bases_constructor():
    class Forgetful(L.Layer):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match=r"Forgetful.__init__ must call super\(\)"):
        Forgetful()(tf.ones([1]))
