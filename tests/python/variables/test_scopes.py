"""Variable scopes, and what get_variable asks of initializers."""

import numpy as np
import pytest

import shoal.v1 as tf


def test_a_scope_object_is_entered_many_times():
    scope, names = tf.variable_scope("a"), []
    for name in "vw":
        with scope:
            names.append(tf.get_variable(name, []).name)
    assert names == ["a/v:0", "a/w:0"]
    assert tf.get_variable_scope().name == ""


def test_a_scope_decorates_a_function():
    @tf.variable_scope(None, "layer")
    def layer():
        return tf.get_variable("w", []).op.name

    assert [layer(), layer()] == ["layer/w", "layer_1/w"]


def test_an_initializer_is_told_where_its_part_lies():
    seen = []

    def initializer(shape, dtype, partition_info):
        seen.append((partition_info.single_slice_dim(shape), partition_info.single_offset(shape)))
        return tf.zeros(shape, dtype)

    tf.get_variable("w", [2, 5], None, initializer, partitioner=tf.fixed_size_partitioner(2, 1))
    assert seen == [(1, 0), (1, 3)]


def test_a_type_that_is_asked_for_is_never_ignored():
    assert tf.get_variable("a", dtype=tf.float64, initializer=0.1).dtype.base_dtype == tf.float64
    for dtype in (tf.float32, tf.int32):
        with pytest.raises(ValueError, match="float64"):
            tf.get_variable("b", dtype=dtype, initializer=np.ones(2))


def test_partitioned_integers_are_never_rounded():
    ids, cut = np.array([1, 2**24 + 1]), tf.fixed_size_partitioner(2)
    assert tf.get_variable("a", initializer=ids, partitioner=cut).dtype == tf.int64
    assert tf.get_variable("b", [2], tf.int64, ids, partitioner=cut).dtype == tf.int64
    with pytest.raises(ValueError, match="do not fit float32"):
        tf.get_variable("c", [2], initializer=ids, partitioner=cut)


def test_a_name_may_be_bytes():
    with tf.variable_scope("s"):
        assert tf.get_variable(b"w", []).name == "s/w:0"


def test_a_scope_that_is_entered_again_keeps_its_name_taken():
    with tf.variable_scope("model"), tf.variable_scope(None, "layer") as first:
        pass
    with tf.variable_scope(first):
        pass
    with tf.variable_scope("model"), tf.variable_scope(None, "layer") as second:
        assert second.name == "model/layer_1"
