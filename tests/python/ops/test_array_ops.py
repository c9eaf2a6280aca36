"""The ops that reshape, fill, join, cut and rearrange tensors, against stock TensorFlow."""

import numpy as np
import pytest

from support.arrays import WIDTHS, call, i32, i64, numbered

every_width = pytest.mark.parametrize("dtype", WIDTHS)
SHAPES = [(), (0,), (5,), (2, 0, 3), (2, 3, 1, 2, 2)]
X = numbered((2, 3, 4))


@pytest.mark.parametrize("shape", SHAPES)
def test_measuring(stock, shape):
    x = numbered(shape)
    for out_type in (np.int32, np.int64):
        stock.check_op("Shape", input=x, out_type=out_type)
        stock.check_op("Size", input=x, out_type=out_type)
    stock.check_op("Rank", input=x)
    stock.check_op("ShapeN", input=[x, X])


@every_width
def test_reshaping(stock, dtype):
    x = numbered((2, 1, 6, 1), dtype)
    stock.check_op("Reshape", tensor=x, shape=i32(3, -1, 2))
    stock.check_op("Squeeze", input=x)
    stock.check_op("ExpandDims", input=x, axis=np.int32(-2))
    stock.check_op("EnsureShape", input=x, shape=[2, None, 6, 1])
    stock.check_op("IdentityN", input=[x, X])


@pytest.mark.parametrize(
    "shape, target",
    [((1, 1), []), ((), [1, -1]), ((0, 6), [-1, 3]), ((0, 6), [0, -1, 2]), ((4, 0), [0])],
)
def test_reshape_at_the_edges(stock, shape, target):
    stock.check_op("Reshape", tensor=numbered(shape), shape=i64(*target))


def test_squeeze_and_expand_listed_axes(stock):
    stock.check_op("Squeeze", input=numbered((1, 2, 1, 1)), axis=[0, -1])
    stock.check_op("ExpandDims", input=np.float32(1), axis=np.int64(0))
    stock.check_op("ExpandDims", input=X, axis=i32(3))


@pytest.mark.parametrize(
    "s0, s1",
    [
        ([2, 3], [2, 3]),
        ([1, 3], [1, 3]),
        ([], [2, 1]),
        ([4, 1, 3], [5, 1]),
        ([0, 1], [1]),
        ([], []),
    ],
)
def test_broadcast_arguments(stock, s0, s1):
    stock.check_op("BroadcastArgs", s0=i32(*s0), s1=i32(*s1))
    stock.check_op("BroadcastGradientArgs", s0=i64(*s0), s1=i64(*s1))


@every_width
def test_filling(stock, dtype):
    for shape in SHAPES:
        stock.check_op("Fill", dims=i32(*shape), value=numbered((), dtype))
    stock.check_op("Fill", dims=i64(1031, 3), value=numbered((), dtype))
    stock.check_op("ZerosLike", x=numbered((2, 3), dtype))
    if dtype is not object:
        stock.check_op("OnesLike", x=numbered((2, 3), dtype))


@pytest.mark.parametrize("axis", [-1, 0, 1, 2])
@pytest.mark.parametrize("index_type", [np.uint8, np.int32, np.int64])
def test_one_hot(stock, axis, index_type):
    indices = np.array([[0, 2, 9], [-1, 3, 1]]).astype(index_type)
    values = {"on_value": np.float32(5), "off_value": np.float32(-1)}
    stock.check_op("OneHot", indices=indices, depth=np.int32(4), axis=axis, **values)


@every_width
def test_one_hot_of_any_type(stock, dtype):
    values = {"on_value": numbered((), dtype), "off_value": numbered((2,), dtype)[1, ...]}
    for indices, depth in [(np.int64(1), 3), (i64(), 3), (i64(0, 1), 0)]:
        stock.check_op("OneHot", indices=indices, depth=np.int32(depth), **values)


@pytest.mark.parametrize(
    "indices, shape, values",
    [
        (2, [4], 7),
        ([0, 3], [5], 7),
        ([[0, 1], [2, 0]], [3, 2], [7, 8]),
        (np.zeros((0, 2)), [2, 2], []),
    ],
)
def test_sparse_to_dense(stock, indices, shape, values):
    stock.check_op(
        "SparseToDense",
        sparse_indices=np.array(indices, np.int64),
        output_shape=i64(*shape),
        sparse_values=np.array(values, np.float32),
        default_value=np.float32(-1),
    )


@every_width
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joining_and_splitting(stock, dtype, axis):
    pieces = [np.take(numbered((4, 4, 4), dtype), range(n), axis) for n in (2, 0, 3, 1)]
    stock.check_op("ConcatV2", values=pieces, axis=np.int32(axis))
    whole = np.concatenate(pieces, axis)
    stock.check_op("Split", axis=np.int32(axis), value=whole, num_split=3)
    stock.check_op(
        "SplitV", value=whole, size_splits=i64(2, 0, -1), axis=np.int32(axis), num_split=3
    )
    stock.check_op("Unpack", value=whole, num=6, axis=axis)
    stock.check_op("Pack", values=[whole, np.flip(whole)], axis=axis)


def test_joining_at_the_edges(stock):
    empty = numbered((0, 3))
    stock.check_op("ConcatV2", values=[empty, empty], axis=np.int64(1))
    stock.check_op("ConcatV2", values=[numbered((2, 3)), empty], axis=np.int32(0))
    stock.check_op("Concat", concat_dim=np.int32(1), values=[X, X])
    stock.check_op("ConcatOffset", concat_dim=np.int32(-1), shape=[i32(2, 3), i32(2, 0), i32(2, 5)])
    stock.check_op("Pack", values=[np.int32(1), np.int32(2)])
    stock.check_op("Pack", values=[X], axis=3)
    stock.check_op("Unpack", value=empty, num=3, axis=1)
    stock.check_op("Split", axis=np.int32(0), value=X, num_split=1)


@every_width
def test_slice(stock, dtype):
    x = numbered((3, 4, 5), dtype)
    for begin, size in [([1, 0, 0], [2, -1, 5]), ([0, 1, 2], [3, 2, -1]), ([3, 0, 0], [-1, 1, 1])]:
        stock.check_op("Slice", input=x, begin=i32(*begin), size=i32(*size))
    stock.check_op("Slice", input=numbered((), dtype), begin=i64(), size=i64())


SUBSCRIPTS = [
    ([1], [2], [1], {"shrink_axis_mask": 1}),
    ([0, -1], [0, 0], [1, 1], {"ellipsis_mask": 1, "shrink_axis_mask": 2}),
    ([0, 0, 3], [0, 0, -9], [1, -1, -2], {"new_axis_mask": 1, "begin_mask": 2, "end_mask": 2}),
    ([-9, 2, 0], [9, 2, 5], [2, 1, 3], {}),
    ([0, 0], [0, 0], [1, 1], {"ellipsis_mask": 1, "new_axis_mask": 3}),
]


@every_width
@pytest.mark.parametrize("begin, end, strides, masks", SUBSCRIPTS)
def test_strided_slice_and_its_gradient(stock, dtype, begin, end, strides, masks):
    bounds = {"begin": i32(*begin), "end": i32(*end), "strides": i32(*strides), **masks}
    piece = stock.check_op("StridedSlice", input=numbered((3, 4, 5), dtype), **bounds)
    if dtype is not object:
        stock.check_op("StridedSliceGrad", shape=i32(3, 4, 5), dy=np.asarray(piece), **bounds)


@every_width
def test_rearranging(stock, dtype):
    x = numbered((2, 3, 4), dtype)
    for perm in ([0, 1, 2], [2, 0, 1], [1, 0, 2]):
        stock.check_op("Transpose", x=x, perm=i32(*perm))
    for axes in ([], [0], [-1, 1]):
        stock.check_op("ReverseV2", tensor=x, axis=i32(*axes))
    for multiples in ([1, 1, 1], [2, 1, 3], [1, 0, 2]):
        stock.check_op("Tile", input=x, multiples=i64(*multiples))
    stock.check_op("BroadcastTo", input=x[:, :1], shape=i32(2, 2, 40, 4))
    stock.check_op("BroadcastTo", input=numbered((), dtype), shape=i64(3, 0))
    stock.check_op("Pad", input=x, paddings=np.int32([[0, 1], [2, 0], [1, 1]]))
    fill = numbered((), dtype)
    stock.check_op("PadV2", input=x[:0], paddings=np.int64([[1, 1]] * 3), constant_values=fill)


def test_rearranging_scalars_and_empty_tensors(stock):
    stock.check_op("Transpose", x=np.float32(1), perm=i32())
    stock.check_op("Transpose", x=numbered((0, 3)), perm=i64(1, 0))
    stock.check_op("Tile", input=np.float32(1), multiples=i32())
    stock.check_op("ReverseV2", tensor=numbered((0, 3)), axis=i64(0, 1))
    stock.check_op("Pad", input=X, paddings=np.zeros((3, 2), np.int32))
    stock.check_op("InvertPermutation", x=i32(3, 0, 1, 2))
    stock.check_op("InvertPermutation", x=i64())


@pytest.mark.parametrize("lower, upper", [(0, 0), (-1, 0), (0, -1), (1, 2), (3, 4)])
def test_matrix_band_part(stock, lower, upper):
    for x in (X, numbered((5, 4), np.int64), numbered((0, 3, 4))):
        stock.check_op(
            "MatrixBandPart", input=x, num_lower=np.int64(lower), num_upper=np.int64(upper)
        )


def strided(begin, end, strides, **masks):
    return dict(input=X, begin=i32(*begin), end=i32(*end), strides=i32(*strides), **masks)


def densify(indices, values=1):
    return {
        "sparse_indices": i32(*indices),
        "output_shape": i32(3),
        "sparse_values": np.array(values, np.float32),
        "default_value": np.float32(0),
    }


ZERO = np.int32(0)
ONE_HOT = {"indices": i32(0), "on_value": ZERO, "off_value": ZERO}
BAD = [
    call("Reshape", tensor=X, shape=i32(5, -1)),
    call("Reshape", tensor=X, shape=i32(-1, -1)),
    call("Reshape", tensor=X, shape=i32(-2, -12)),
    call("Reshape", tensor=X, shape=i32(0, -1)),
    call("Reshape", tensor=X, shape=i32(23)),
    call("Squeeze", input=X, axis=[0]),
    call("Squeeze", input=X, axis=[3]),
    call("ExpandDims", input=X, axis=np.int32(4)),
    call("ExpandDims", input=X, axis=i32(0, 1)),
    call("EnsureShape", input=X, shape=[2, 3]),
    call("BroadcastArgs", s0=i32(2), s1=i32(3)),
    call("BroadcastGradientArgs", s0=i32(2), s1=i32(3)),
    call("Fill", dims=i32(-1), value=ZERO),
    call("Fill", dims=i32(2), value=i32(1, 2)),
    call("OneHot", depth=np.int32(-2), **ONE_HOT),
    call("OneHot", depth=np.int32(2), axis=2, **ONE_HOT),
    call("SparseToDense", **densify([3])),
    call("SparseToDense", **densify([1, 1])),
    call("SparseToDense", **densify([1, 0])),
    call("SparseToDense", **densify([0, 1], [1, 2, 3])),
    call("ConcatV2", values=[X, X[:, :2]], axis=ZERO),
    call("ConcatV2", values=[X, X[0]], axis=ZERO),
    call("ConcatV2", values=[X, X], axis=np.int32(3)),
    call("ConcatV2", values=[ZERO, ZERO], axis=ZERO),
    call("ConcatOffset", concat_dim=ZERO, shape=[i32(1, 2), i32(1, 3)]),
    call("Pack", values=[X, X[0]]),
    call("Pack", values=[X], axis=4),
    call("Unpack", value=X, num=3),
    call("Split", axis=np.int32(1), value=X, num_split=2),
    call("Split", axis=np.int32(3), value=X, num_split=2),
    call("SplitV", value=X, size_splits=i32(1, 2), axis=ZERO, num_split=2),
    call("SplitV", value=X, size_splits=i32(-1, -1), axis=ZERO, num_split=2),
    call("SplitV", value=X, size_splits=i32(3, -1), axis=ZERO, num_split=2),
    call("Slice", input=X, begin=i32(0, 0), size=i32(1, 1)),
    call("Slice", input=X, begin=i32(0, -1, 0), size=i32(1, 1, 1)),
    call("Slice", input=X, begin=i32(0, 2, 0), size=i32(1, 2, 1)),
    call("StridedSlice", **strided([0], [1], [0])),
    call("StridedSlice", **strided([2], [3], [1], shrink_axis_mask=1)),
    call("StridedSlice", **strided([0] * 4, [1] * 4, [1] * 4)),
    call("StridedSlice", **strided([0, 0], [1], [1])),
    call("StridedSlice", **strided([0, 0], [1, 1], [1, 1], ellipsis_mask=3)),
    call("StridedSliceGrad", shape=i32(4), begin=i32(0), end=i32(2), strides=i32(1), dy=X[0, 0]),
    call("BroadcastTo", input=X, shape=i32(3, 4)),
    call("BroadcastTo", input=X, shape=i32(2, 6, 4)),
    call("Tile", input=X, multiples=i32(1, 1)),
    call("Tile", input=X, multiples=i32(1, -2, 1)),
    call("Transpose", x=X, perm=i32(0, 1)),
    call("Transpose", x=X, perm=i32(0, 1, 1)),
    call("Transpose", x=X, perm=i32(0, 1, 3)),
    call("InvertPermutation", x=i32(0, 0)),
    call("InvertPermutation", x=i32(0, 2)),
    call("ReverseV2", tensor=X, axis=i32(0, -3)),
    call("ReverseV2", tensor=X, axis=i32(3)),
    call("Pad", input=X, paddings=np.int32([[0, 1]])),
    call("Pad", input=X[0, 0], paddings=np.int32([[0, -1]])),
    call("MatrixBandPart", input=X[0, 0], num_lower=ZERO, num_upper=ZERO),
    call("MatrixBandPart", input=X, num_lower=np.int32(4), num_upper=ZERO),
]


@pytest.mark.parametrize("op, arguments", BAD)
def test_bad_input(stock, op, arguments):
    stock.check_op_fails(op, **arguments)
