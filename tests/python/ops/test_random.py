"""Seeded random ops draw what stock draws."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.samples import evaluate


def _draw_twice(tf, op, arguments):
    outputs = getattr(tf.raw_ops, op)(seed=1, seed2=2**40 + 2, **arguments)
    is_half = arguments.get("dtype") == "bfloat16"
    with tf.Session() as session:
        return [session.run(tf.cast(outputs, tf.float32) if is_half else outputs) for _ in range(2)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("op", ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"])
def test_floats(stock, op, dtype):
    # Normal values go through the C library's logarithm and sine, which may differ by a rounding.
    rtol = 0 if op == "RandomUniform" else {"float32": 3e-7, "float64": 1e-15}.get(dtype, 0)
    for shape in ([], [0, 2], [7, 3], [20_001]):
        stock.check(_draw_twice, op, {"shape": np.int64(shape), "dtype": dtype}, rtol=rtol)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(stock, dtype):
    limits = np.iinfo(dtype)
    for low, high in [(-3, 10), (limits.min, limits.max)]:
        bounds = {"minval": dtype(low), "maxval": dtype(high)}
        stock.check(_draw_twice, "RandomUniformInt", {"shape": [1001], **bounds})
    equal = {"minval": dtype(3), "maxval": dtype(3)}
    stock.check_op("RandomUniformInt", shape=np.int32([0]), **equal)
    stock.check_op_fails("RandomUniformInt", shape=np.int32([1]), **equal)


def test_shuffle(stock):
    words = np.array([b"a", b"b", b"c", b"d", b"e", b"f"], object)
    for value in [
        np.arange(1000),
        np.arange(42.0).reshape(7, 2, 3),
        words,
        np.float32(1),
        np.zeros([3, 0]),
    ]:
        stock.check(_draw_twice, "RandomShuffle", {"value": value})


def test_bad_shapes(stock):
    stock.check_op_fails("RandomUniform", shape=np.int32([-1]), dtype="float32")
    stock.check_op_fails("TruncatedNormal", shape=np.int32([[1]]), dtype="float32")


def test_a_new_session_starts_over_unless_there_is_no_seed():
    outputs = [tf.random_uniform([8], seed=3), tf.random_uniform([8])]
    first, second = (tf.Session().run(outputs) for _ in range(2))
    assert (first[0] == second[0]).all()
    assert (first[1] != second[1]).any()


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("op", ["LogUniformCandidateSampler", "UniformCandidateSampler"])
def test_candidate_samplers(stock, op, unique):
    arguments = {"true_classes": np.int64([[0, 5], [9, 30]]), "num_true": 2, "unique": unique}
    for range_max in (32, 50, 100_000):
        stock.check(
            _draw_twice, op, {**arguments, "num_sampled": 20, "range_max": range_max}, rtol=1e-5
        )
    with pytest.raises(tf.errors.InvalidArgumentError, match="true_classes"):
        evaluate(op, **arguments, num_sampled=2, range_max=30)


def test_more_different_candidates_than_classes_are_refused():
    with pytest.raises(ValueError, match="cannot draw 5 different classes out of 4"):
        evaluate(
            "UniformCandidateSampler",
            true_classes=np.int64([[0]]),
            num_true=1,
            num_sampled=5,
            unique=True,
            range_max=4,
        )


def test_accidental_hits(stock):
    classes = np.int64([[1, 2], [0, 4], [3, 3]])
    for candidates in ([4, 3, 7, 1], [9], [3, 3]):
        stock.check_op(
            "ComputeAccidentalHits",
            true_classes=classes,
            sampled_candidates=np.int64(candidates),
            num_true=2,
        )
    stock.check_op_fails(
        "ComputeAccidentalHits", true_classes=classes, sampled_candidates=classes[0], num_true=1
    )
