"""Hashes and crosses equal TensorFlow's bit for bit."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.texts import random_strings, strings


def buckets(tf, texts, count, key):
    return tf.Session().run(
        [
            tf.string_to_hash_bucket_fast(texts, count),
            tf.strings.to_hash_bucket(input=texts, num_buckets=count),
            tf.string_to_hash_bucket_strong(texts, count, key),
        ]
    )


@pytest.mark.parametrize("count", [1, 2, 1000, 2**32 + 1, 2**62, 2**63 - 1])
def test_hashes_of_every_length(stock, count):
    random = np.random.default_rng(count)
    texts = strings([random.bytes(size) for size in range(300)]).reshape(3, 100)
    stock.check(buckets, texts, count, random.integers(-(2**63), 2**63, 2).tolist())


def test_hashes_of_enough_strings_for_all_cores(stock):
    stock.check(buckets, random_strings(np.random.default_rng(0), [20_000]), 97, [1, 2])


def test_hashes_of_nothing_and_bad_attrs(stock):
    stock.check_op("StringToHashBucketFast", input=strings([]), num_buckets=3)
    stock.check_op_fails("StringToHashBucket", string_tensor=strings([b"a"]), num_buckets=0)
    stock.check_op_fails("StringToHashBucketStrong", input=strings([b"a"]), num_buckets=3, key=[1])


def fingerprints(tf, arrays):
    return tf.Session().run([tf.fingerprint(array) for array in arrays])


def test_fingerprints(stock):
    random = np.random.default_rng(1)
    texts = [random_strings(random, shape) for shape in ([4], [4, 1], [3, 2, 2])]
    stock.check(
        fingerprints, [*texts, random.random([3, 5]), np.int8([1, 2]), np.ones([2, 3], bool)]
    )
    stock.check_op_fails("Fingerprint", data=np.int8([1]), method=strings(b"md5"))
    stock.check_op_fails("Fingerprint", data=np.int8(1), method=strings(b"farmhash64"))


def random_features(random, rows, kinds=("sparse", "dense")):
    """The inputs of a cross op."""

    def values(shape, is_text):
        return random_strings(random, shape) if is_text else random.integers(-(2**63), 2**63, shape)

    inputs = {"indices": [], "values": [], "shapes": [], "dense_inputs": []}
    for _ in range(random.integers(1, 5)):
        width, is_text = random.integers(1, 4), random.random() < 0.5
        if random.choice(kinds) == "dense":
            inputs["dense_inputs"].append(values([rows, width], is_text))
        else:
            places = np.argwhere(random.random([rows, width]) < 0.7)
            inputs["indices"].append(places)
            inputs["values"].append(values([len(places)], is_text))
            inputs["shapes"].append(np.int64([rows, width]))
    return inputs


def crosses(tf, inputs, count, key):
    parts = zip(inputs["indices"], inputs["values"], inputs["shapes"], strict=True)

    def constant(x):
        return tf.constant(x, tf.string if x.dtype == object else None)

    features = [constant(dense) for dense in inputs["dense_inputs"]]
    features += [tf.SparseTensor(places, constant(x), shape) for places, x, shape in parts]
    return tf.Session().run(
        [
            tf.sparse.cross(features),
            tf.sparse.cross(features, separator="|"),
            tf.sparse.cross_hashed(features, count, key),
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_crosses(stock, seed):
    random = np.random.default_rng(seed)
    rows = 2000 if seed == 0 else random.integers(0, 6)
    key = [None, 0, 7, -(2**62)][seed % 4]
    stock.check(crosses, random_features(random, rows), [0, 1, 1000][seed % 3], key)


@pytest.mark.parametrize("seed", range(12))
def test_random_salted_crosses(stock, seed):
    random = np.random.default_rng(seed)
    is_strong = seed % 2 == 1
    # TensorFlow's process ends at a strong hash of dense integers.
    inputs = random_features(random, 4, ["sparse"] if is_strong else ["sparse", "dense"])
    options = {"num_buckets": np.int64(seed // 4 * 500), "strong_hash": np.bool_(is_strong)}
    stock.check_op("SparseCrossHashed", **inputs, **options, salt=random.integers(0, 2**62, 2))


def test_a_cross_keeps_values_whose_rows_are_out_of_order():
    shuffled = tf.SparseTensor([[1, 0], [0, 0], [1, 1]], ["a", "b", "c"], [2, 2])
    crossed = tf.Session().run(tf.sparse.cross([shuffled, tf.constant([[1], [2]])]))
    assert crossed.indices.tolist() == [[0, 0], [1, 0], [1, 1]]
    assert crossed.values.tolist() == [b"b_X_1", b"a_X_2", b"c_X_2"]


def cross_of(indices, values, shape, dense=()):
    inputs = {"indices": [np.int64(indices)], "values": [np.int64(values)]}
    return inputs | {"shapes": [np.int64(shape)], "dense_inputs": list(dense), "sep": strings(b"-")}


@pytest.mark.parametrize(
    "inputs",
    [
        cross_of([[0, 0]], [1, 2], [1, 1]),
        cross_of([[0, 0, 0]], [1], [1, 1, 1]),
        cross_of([[0, 0]], [1], [1, 1], [np.int64([1])]),
        cross_of([[0, 0]], [1], [1, 1], [np.int64([[1], [2]])]),
    ],
)
def test_features_that_do_not_fit(stock, inputs):
    stock.check_op_fails("SparseCrossV2", **inputs)


@pytest.mark.parametrize("row", [-1, 2, 2**62])
def test_a_value_outside_the_batch_is_refused(row):
    crossed = tf.raw_ops.SparseCrossV2(**cross_of([[row, 0]], [1], [2, 1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"in row {row}"):
        tf.Session().run(crossed)


def test_more_crosses_than_can_be_held_are_refused():
    for crossed in (
        tf.sparse.cross_hashed([tf.zeros([2, 1000], tf.int64)] * 8),
        tf.raw_ops.SparseCrossV2(**cross_of([[0, 0]], [1], [2**50, 1])),
    ):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            tf.Session().run(crossed)


def test_an_unsigned_key_has_the_same_bits():
    feature = [tf.constant([["a"]])]
    keyed = [tf.sparse.cross_hashed(feature, hash_key=key).values for key in (2**64 - 3, -3)]
    unsigned, signed = tf.Session().run(keyed)
    assert unsigned == signed
