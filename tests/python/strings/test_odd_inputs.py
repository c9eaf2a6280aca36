"""Random shapes and numbers give string and table ops a result or an error, never a crash."""

import zlib

import numpy as np
import pytest

import shoal.v1 as tf
from support.texts import random_strings

raw = tf.raw_ops
TEXT, INT32, INT64 = tf.string, tf.int32, tf.int64


def sparse_cross(op, *more):
    return lambda a, b, c, d: op([a], [b], [c], [d], *more)


def table_round(make):
    def build(keys, values, asked, default):
        handle = make(key_dtype=keys.dtype, value_dtype=values.dtype)
        with tf.control_dependencies([raw.LookupTableImportV2(handle, keys, values)]):
            removed = raw.LookupTableRemoveV2(handle, asked)
        with tf.control_dependencies([removed]):
            entries = raw.LookupTableExportV2(handle, Tkeys=keys.dtype, Tvalues=values.dtype)
            return raw.LookupTableFindV2(handle, asked, default), entries

    return build


def dense_table(**types):
    return raw.MutableDenseHashTableV2(["?"], ["!"], initial_num_buckets=4, **types)


# How to build each, and inputs that it takes.
CASES = {
    "split": (raw.StringSplit, [(TEXT, ["a"]), (TEXT, ",")]),
    "split at": (raw.StringSplitV2, [(TEXT, ["a"]), (TEXT, ",")]),
    "join": (raw.ReduceJoin, [(TEXT, ["a"]), (INT32, 0)]),
    "bytes": (raw.Substr, [(TEXT, "ab"), (INT64, 0), (INT64, 1)]),
    "characters": (
        lambda *x: raw.Substr(*x, unit="UTF8_CHAR"),
        [(TEXT, "ab"), (INT64, 0), (INT64, 1)],
    ),
    "replace": (raw.RegexReplace, [(TEXT, "a"), (TEXT, "a"), (TEXT, "b")]),
    "fingerprint": (tf.fingerprint, [(TEXT, ["a"])]),
    "cross": (
        sparse_cross(raw.SparseCrossV2, "-"),
        [(INT64, [[0, 0]]), (TEXT, ["a"]), (INT64, [1, 1]), (INT64, [[1]])],
    ),
    "hashed cross": (
        sparse_cross(raw.SparseCrossHashed, 5, True, [1, 2]),
        [(INT64, [[0, 0]]), (INT64, [1]), (INT64, [1, 1]), (TEXT, [["a"]])],
    ),
    "table": (
        table_round(raw.MutableHashTableV2),
        [(INT64, [1]), (TEXT, ["a"]), (INT64, [1]), (TEXT, "")],
    ),
    "dense table": (
        table_round(dense_table),
        [(TEXT, [["a"]]), (INT64, [[1]]), (TEXT, [["a"]]), (INT64, 0)],
    ),
}


def odd_value(random, dtype, like):
    shape = np.shape(like) if random.random() < 0.5 else random.integers(0, 3, random.integers(4))
    if dtype == TEXT:
        return random_strings(random, shape, b"a,\\(\x80", 20)
    return random.choice([0, 0, 0, 1, 1, 2, -1, -2, dtype.min, dtype.max], shape)


@pytest.mark.parametrize("name", CASES)
def test_odd_inputs(name):
    random, (build, start) = np.random.default_rng(zlib.crc32(name.encode())), CASES[name]
    fed = [tf.placeholder(dtype) for dtype, _ in start]
    outputs, accepted, successes = build(*fed), [value for _, value in start], 0
    with tf.Session() as session:
        for _ in range(400):
            values = [
                odd_value(random, tensor.dtype, old) if random.random() < 0.4 else old
                for tensor, old in zip(fed, accepted, strict=True)
            ]
            try:
                session.run(outputs, dict(zip(fed, values, strict=True)))
            except (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError):
                continue
            accepted, successes = values, successes + 1
    assert 20 < successes < 400
