"""Random and large inputs against NumPy, to reach the tiled, streamed and parallel paths."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import numbered

raw = tf.raw_ops


def run(function, *arrays):
    """Feeds the arrays, so that nothing is worked out before the step."""
    inputs = [tf.placeholder(tf.as_dtype(array.dtype)) for array in arrays]
    with tf.Session() as session:
        return session.run(function(*inputs), dict(zip(inputs, arrays, strict=True)))


def random_subscript(random, shape):
    def bound(size):
        return None if random.rand() < 0.4 else int(random.randint(-size - 2, size + 3))

    entries = [
        int(random.randint(-size, size))
        if size > 0 and random.rand() < 0.25
        else slice(bound(size), bound(size), int(random.choice([1, 1, -1, 2, -3])))
        for size in shape
    ]
    first, last = sorted(random.randint(len(shape) + 1, size=2))
    if random.rand() < 0.5:
        entries[first:last] = [...]
    if random.rand() < 0.5:
        entries.insert(random.randint(len(entries) + 1), None)
    return tuple(entries)


def test_random_subscripts():
    random = np.random.RandomState(0)
    for _ in range(150):
        x = numbered(tuple(random.randint(0, 7, size=random.randint(1, 6))))
        subscript = random_subscript(random, x.shape)
        with tf.Graph().as_default(), tf.Session() as session:
            fed = tf.placeholder(tf.float32, x.shape)
            piece = fed[subscript]
            [spread] = tf.gradients(piece, fed, piece)
            assert piece.shape.as_list() == list(x[subscript].shape)
            expected = np.zeros_like(x)
            expected[subscript] = x[subscript]
            np.testing.assert_array_equal(session.run(piece, {fed: x}), x[subscript], strict=True)
            np.testing.assert_array_equal(session.run(spread, {fed: x}), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64, object])
def test_random_transpositions(dtype):
    random = np.random.RandomState(1)
    x, perm = tf.placeholder(tf.as_dtype(dtype)), tf.placeholder(tf.int32)
    transposed = raw.Transpose(x=x, perm=perm)
    with tf.Session() as session:
        for _ in range(40):
            shape = [*random.choice([1, 2, 16, 35], size=2), *random.choice([1, 2, 3], size=3)]
            value = numbered(tuple(random.permutation(shape)[: random.randint(2, 6)]), dtype)
            order = random.permutation(value.ndim)
            result = session.run(transposed, {x: value, perm: order})
            np.testing.assert_array_equal(result, value.transpose(order), strict=True)


def test_large_rearrangements():
    x = numbered((37, 203, 51))
    results = run(
        lambda t: [
            tf.transpose(t, [2, 0, 1]),
            tf.transpose(t, [1, 0, 2]),
            t[::-1, 3:, ::2],
            t[5:30],
            tf.tile(t, [1, 2, 2]),
            tf.pad(t, [[1, 0], [0, 2], [3, 3]]),
            tf.fill(tf.shape(t), 2.5),
            raw.MatrixBandPart(input=t, num_lower=-1, num_upper=0),
        ],
        x,
    )
    expected = [
        x.transpose(2, 0, 1),
        x.transpose(1, 0, 2),
        x[::-1, 3:, ::2],
        x[5:30],
        np.tile(x, [1, 2, 2]),
        np.pad(x, [[1, 0], [0, 2], [3, 3]]),
        np.full_like(x, 2.5),
        np.tril(x),
    ]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize("rows, axis", [(1, 0), (7, 1)])
def test_concat_too_large_for_the_cache(rows, axis):
    whole = np.random.RandomState(2).randint(256, size=(rows, 18_000_001 // rows), dtype=np.uint8)
    whole = whole.reshape(-1) if axis == 0 else whole
    cuts = [1, 1, 1000, 1003, 70_001, 1_500_000]
    result = run(lambda *pieces: tf.concat(pieces, axis), *np.split(whole, cuts, axis))
    assert np.array_equal(result, whole)


def test_concat_of_a_thousand_pieces():
    x = numbered((1000,))
    result = run(lambda t: tf.concat(tf.split(t, 1000)[::-1], 0), x)
    np.testing.assert_array_equal(result, x[::-1], strict=True)


@pytest.mark.parametrize("width", [1, 2, 16, 33])
def test_many_rows_are_summed_in_order(width):
    """Float sums depend on their order, so exact agreement shows that threads do not change it."""
    random = np.random.RandomState(3)
    table = random.randn(500, width).astype(np.float32)
    ids = random.randint(500, size=40_000)
    segments = np.sort(random.randint(3000, size=ids.size))
    picked, unsorted, by_segment = run(
        lambda t, i, s: [
            tf.gather(t, i),
            tf.unsorted_segment_sum(tf.gather(t, i), s[::-1], 3000),
            raw.SparseSegmentSumWithNumSegments(
                data=t, indices=i, segment_ids=s, num_segments=3000
            ),
        ],
        table,
        ids,
        segments,
    )
    np.testing.assert_array_equal(picked, table[ids])
    for result, order in [(unsorted, segments[::-1]), (by_segment, segments)]:
        expected = np.zeros((3000, width), np.float32)
        np.add.at(expected, order, table[ids])
        np.testing.assert_array_equal(result, expected)


def test_unique_of_many_ids():
    ids = np.random.RandomState(4).zipf(1.2, 50_000) << 20
    values, numbers = run(lambda x: list(raw.Unique(x=x)), ids)
    assert values.tolist() == list(dict.fromkeys(ids.tolist()))
    np.testing.assert_array_equal(values[numbers], ids)


def test_long_segments_of_half_floats_keep_growing():
    total = run(lambda x: raw.SegmentSum(data=x, segment_ids=[0] * 4096), np.ones(4096, np.float16))
    assert total.tolist() == [4096]


@pytest.mark.parametrize("truth", [False, True])
def test_where_of_a_scalar(truth):
    np.testing.assert_array_equal(run(tf.where, np.array(truth)), np.argwhere(truth), strict=True)


def test_stitching_leaves_zeros_in_gaps():
    stitched = run(lambda x: raw.DynamicStitch(indices=[[3, 1]], data=[x]), np.float32([5, 6]))
    assert stitched.tolist() == [0, 6, 0, 5]


HUGE = 2**62
OVERSIZED = {
    "Fill": lambda x: raw.Fill(dims=np.int64([HUGE, HUGE]), value=x[0]),
    "Reshape": lambda x: raw.Reshape(tensor=x, shape=np.int64([HUGE + 1, 4, 1])),
    "Tile": lambda x: raw.Tile(input=x, multiples=np.int64([HUGE])),
    "Pad": lambda x: raw.Pad(input=x, paddings=np.int64([[HUGE, HUGE]])),
    "Slice": lambda x: raw.Slice(input=x, begin=np.int64([1]), size=np.int64([2**63 - 1])),
    "SplitV": lambda x: raw.SplitV(
        value=x, size_splits=np.int64([HUGE] * 4 + [4]), axis=0, num_split=5
    ),
    "SegmentSum": lambda x: raw.SegmentSum(data=x, segment_ids=np.int64([0, 0, 0, 2**63 - 1])),
}


@pytest.mark.parametrize("build", OVERSIZED.values(), ids=OVERSIZED)
def test_sizes_that_overflow_are_refused(build):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=r"too|must be in"):
        run(build, numbered((4,)))


def test_extreme_strides():
    def every(x, step):
        zero = np.int64([0])
        masks = {"begin_mask": 1, "end_mask": 1}
        return raw.StridedSlice(input=x, begin=zero, end=zero, strides=np.int64([step]), **masks)

    first, last = run(lambda x: [every(x, 2**63 - 1), every(x, -(2**63))], numbered((4,)))
    assert (first.tolist(), last.tolist()) == ([1], [4])
