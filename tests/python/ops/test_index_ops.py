"""The ops that pick, find, deal out and combine rows, against stock TensorFlow."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import NUMBERS, WIDTHS, call, i32, i64, numbered

every_width = pytest.mark.parametrize("dtype", WIDTHS)
REALS = [dtype for dtype in NUMBERS if dtype is not np.complex64]
X = numbered((4, 3, 2))
ZERO = np.int32(0)


@every_width
def test_gather(stock, dtype):
    params = numbered((4, 3, 2), dtype)
    stock.check_op("Gather", params=params, indices=np.int64([[3, 0], [0, 1]]))
    for axis in (0, 1, -1):
        for indices in (np.int32(1), i64(), np.int32([[1, 0, 1]])):
            stock.check_op("GatherV2", params=params, indices=indices, axis=np.int64(axis))


@every_width
@pytest.mark.parametrize("width", [1, 2, 4])
def test_gather_of_short_rows_in_and_out_of_turn(stock, dtype, width):
    params, in_turn = numbered((40, width), dtype), np.arange(40)
    for indices in (in_turn, in_turn[::-1], in_turn[[1, 0, *range(2, 40)]], in_turn[:-1]):
        stock.check_op("GatherV2", params=params, indices=indices, axis=ZERO)


@pytest.mark.parametrize("batch_dims", [0, 1])
def test_gather_of_as_many_columns_as_there_are_rows(stock, batch_dims):
    given = {"params": numbered((3, 4)), "indices": i64(0, 1, 2), "axis": np.int32(1)}
    stock.check_op("GatherV2", **given, batch_dims=batch_dims)


def test_gather_nd_names_its_first_bad_index():
    indices = tf.placeholder_with_default([[0, 0], [1, 3], [4, 0]], None)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError) as error:
        session.run(tf.gather_nd(X, indices))
    assert "indices[1] = [1, 3]" in error.value.message


@pytest.mark.parametrize("batch_dims, axis", [(1, 1), (1, 2), (2, 2), (-1, 2), (-2, -1)])
def test_gather_in_batches(stock, batch_dims, axis):
    indices = np.random.RandomState(0).randint(2, size=(4, 3, 5))
    stock.check_op(
        "GatherV2", params=X, indices=indices, axis=np.int32(axis), batch_dims=batch_dims
    )


@every_width
@pytest.mark.parametrize("indices", [[1], [[3], [0]], [[[1, 2]], [[0, 0]]], [[3, 2, 1]], [[], []]])
def test_gather_nd(stock, dtype, indices):
    stock.check_op("GatherNd", params=numbered((4, 3, 2), dtype), indices=np.int64(indices))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_scatter_nd_sums_repeats(stock, dtype):
    for indices, shape in [([[3], [0], [3]], (3, 3, 2)), ([[[1, 2, 0], [1, 2, 0]]], (1, 2))]:
        updates = numbered(shape, dtype)
        stock.check_op("ScatterNd", indices=np.int32(indices), updates=updates, shape=i32(4, 3, 2))
    nothing = {"indices": np.zeros((0, 1), np.int64), "updates": numbered((0,), dtype)}
    stock.check_op("ScatterNd", shape=i64(2), **nothing)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(0, 2), (7,), (8,), (9, 1), (5, 3), (3, 2, 4)])
def test_where(stock, dtype, shape):
    stock.check_op("Where", condition=numbered(shape, np.bool_).astype(dtype))


@pytest.mark.parametrize("share", [0.02, 0.9])
@pytest.mark.parametrize("shape", [(600,), (20, 30)])
def test_where_with_few_marks_and_with_many(stock, share, shape):
    stock.check_op("Where", condition=np.random.RandomState(0).rand(*shape) < share)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float16, np.float64, object])
def test_unique(stock, dtype):
    x = numbered((40,), dtype)[np.random.RandomState(0).randint(40, size=100)]
    stock.check_op("Unique", x=x)
    stock.check_op("Unique", x=x[:0])
    stock.check_op("UniqueWithCounts", x=x, out_idx=np.int64)
    stock.check_op("ListDiff", x=x, y=x[:9])
    stock.check_op("ListDiff", x=x[:9], y=x[:0], out_idx=np.int64)


def test_unique_compares_values_not_bits(stock):
    stock.check_op("Unique", x=np.float32([0.0, np.nan, -0.0, np.nan, 1]))
    stock.check_op("Unique", x=i64(-1, 2**63 - 1, -(2**63), -1, 2**32 - 1))


@every_width
def test_partition_and_stitch(stock, dtype):
    data = numbered((4, 3, 2), dtype)
    for partitions in (
        np.int32(1),
        i32(2, 0, 2, 2),
        np.arange(12, dtype=np.int32).reshape(4, 3) % 3,
    ):
        stock.check_op("DynamicPartition", data=data, partitions=partitions, num_partitions=4)
    stock.check_op("DynamicPartition", data=data[:0], partitions=i32(), num_partitions=2)
    pieces = [data[0, 0], data[1], data[:0, 0], data[2:, :1]]
    indices = [np.int32(5), i32(0, 4, 2), i32(), np.int32([[3], [1]])]
    stock.check_op("ParallelDynamicStitch", indices=indices, data=pieces)
    stock.check_op("DynamicStitch", indices=[*indices, i32(0, 0, 1)], data=[*pieces, data[3]])
    stock.check_op("DynamicStitch", indices=[i32()], data=[data[:0]])


@pytest.mark.parametrize("count", [1, 2, 4, 5, 37])
def test_partitions_keep_their_rows_in_order(stock, count):
    partitions = np.random.default_rng(count).integers(count, size=100, dtype=np.int32)
    data = numbered((100, 3), np.float32)
    stock.check_op("DynamicPartition", data=data, partitions=partitions, num_partitions=count)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_sums_and_products_of_segments(stock, dtype):
    data = numbered((4, 2), dtype)
    for op in ("SegmentSum", "SegmentMean", "SegmentProd"):
        stock.check_op(op, data=data, segment_ids=i64(1, 1, 3, 3), rtol=1e-6)
        stock.check_op(op, data=data[:0], segment_ids=i32())
    for op in ("UnsortedSegmentSum", "UnsortedSegmentProd"):
        for ids in (i32(2, -1, 0, 2), np.int64([[0, 1]] * 4), np.int32(1)):
            stock.check_op(op, data=data, segment_ids=ids, num_segments=np.int64(4))
        stock.check_op(op, data=data[:0], segment_ids=i32(), num_segments=ZERO)


@pytest.mark.parametrize("dtype", REALS)
def test_extremes_of_segments(stock, dtype):
    data = np.array([[1, -5], [-2, 3], [4, -4], [0, -1]], dtype)
    for op in ("SegmentMin", "SegmentMax"):
        stock.check_op(op, data=data, segment_ids=i32(0, 0, 2, 2))
    for op in ("UnsortedSegmentMin", "UnsortedSegmentMax"):
        stock.check_op(op, data=data, segment_ids=i32(2, 0, 2, -1), num_segments=np.int32(4))


SPARSE_SEGMENT_OPS = [
    ("SparseSegmentSum", "SparseSegmentSumWithNumSegments", "SparseSegmentSumGrad"),
    ("SparseSegmentMean", "SparseSegmentMeanWithNumSegments", "SparseSegmentMeanGrad"),
    ("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments", "SparseSegmentSqrtNGrad"),
]


@pytest.mark.parametrize(
    "dtype, rtol", [(np.float16, 2e-3), (np.float32, 1e-6), (np.float64, 1e-14)]
)
@pytest.mark.parametrize("plain, counted, gradient", SPARSE_SEGMENT_OPS)
def test_sparse_segments(stock, dtype, rtol, plain, counted, gradient):
    data = numbered((4, 3, 2), dtype)
    rows = {"indices": i64(3, 0, 3, 1, 1), "segment_ids": i32(1, 1, 1, 3, 3), "rtol": rtol}
    stock.check_op(plain, data=data, **rows)
    stock.check_op(plain, data=data, indices=i32(), segment_ids=i64())
    stock.check_op(counted, data=data, num_segments=np.int32(6), **rows)
    stock.check_op(gradient, grad=data, output_dim0=np.int32(5), **rows)


BAD = [
    call("Gather", params=X, indices=i32(4)),
    call("Gather", params=X, indices=i64(0, -1)),
    call("Gather", params=np.float32(1), indices=ZERO),
    call("GatherV2", params=X, indices=i32(2), axis=np.int32(2)),
    call("GatherV2", params=X, indices=i32(0), axis=np.int32(3)),
    call("GatherV2", params=X, indices=i32(0, 0), axis=np.int32(1), batch_dims=1),
    call("GatherV2", params=X, indices=i32(0, 0, 0, 0), axis=ZERO, batch_dims=1),
    call("GatherV2", params=X, indices=i32(0, 0, 0, 0), axis=np.int32(2), batch_dims=2),
    call("GatherNd", params=X, indices=i32(0, 3)),
    call("GatherNd", params=X, indices=i32(0, 0, 0, 0)),
    call("GatherNd", params=X[:0], indices=i32(0)),
    call("ScatterNd", indices=np.int32([[2]]), updates=X[0, 0, :1], shape=i32(2)),
    call("ScatterNd", indices=np.int32([[0]]), updates=X[0, 0], shape=i32(2)),
    call("Unique", x=X),
    call("ListDiff", x=X[0, 0], y=X),
    call("DynamicPartition", data=X, partitions=i32(0, 0, 0, 2), num_partitions=2),
    call("DynamicPartition", data=X, partitions=i32(0, 0), num_partitions=2),
    call("DynamicStitch", indices=[i32(1, -1)], data=[X[:2]]),
    call("DynamicStitch", indices=[i32(0)], data=[X[:2]]),
    call("DynamicStitch", indices=[ZERO, ZERO], data=[X, X[0]]),
    call("SegmentSum", data=X, segment_ids=i32(0, 2, 1, 2)),
    call("SegmentSum", data=X, segment_ids=i32(-1, 0, 0, 0)),
    call("SegmentSum", data=X, segment_ids=i32(0, 0)),
    call("UnsortedSegmentSum", data=X, segment_ids=i32(0, 1, 2, 0), num_segments=np.int32(2)),
    call("UnsortedSegmentSum", data=X, segment_ids=i32(0, 0), num_segments=np.int32(2)),
    call("UnsortedSegmentSum", data=X, segment_ids=ZERO, num_segments=np.int32(-2)),
    call("SparseSegmentSum", data=X, indices=i32(4), segment_ids=i32(0)),
    call("SparseSegmentSum", data=X, indices=i32(0, 1), segment_ids=i32(0)),
    call("SparseSegmentMean", data=X, indices=i32(0, 1, 1), segment_ids=i32(1, 0, 1)),
    call(
        "SparseSegmentSumWithNumSegments",
        data=X,
        indices=i32(0),
        segment_ids=i32(1),
        num_segments=np.int32(1),
    ),
    call(
        "SparseSegmentMeanGrad", grad=X, indices=i32(2), segment_ids=i32(0), output_dim0=np.int32(2)
    ),
    call(
        "SparseSegmentMeanGrad", grad=X, indices=i32(0), segment_ids=i32(4), output_dim0=np.int32(2)
    ),
]


@pytest.mark.parametrize("op, arguments", BAD)
def test_bad_input(stock, op, arguments):
    stock.check_op_fails(op, **arguments)


def test_scatter_nd_adds_repeated_halves_in_float32():
    total = tf.scatter_nd(np.zeros([3000, 1], np.int32), np.ones(3000, np.float16), [2])
    with tf.Session() as session:
        np.testing.assert_array_equal(session.run(total), np.float16([3000, 0]), strict=True)
