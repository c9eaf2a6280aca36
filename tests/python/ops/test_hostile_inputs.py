"""Random shapes, indices and attrs give the ops that move data a result or an error, never a crash,
and a result fits whatever shape is inferred for it."""

import zlib

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core

raw = tf.raw_ops
GRAPHS, FEEDS = 5, 100
OPS = """
    BroadcastArgs BroadcastGradientArgs BroadcastTo Concat ConcatOffset ConcatV2 DynamicPartition
    DynamicStitch ExpandDims Fill Gather GatherNd GatherV2 InvertPermutation ListDiff MatrixBandPart
    OneHot Pack Pad PadV2 Reshape ResourceGather ResourceScatterDiv ResourceScatterNdAdd
    ResourceStridedSliceAssign ReverseV2 ScatterNd ScatterNdUpdate ScatterUpdate SegmentMax
    SegmentMean Slice SparseSegmentMeanGrad SparseSegmentSqrtN SparseSegmentSumWithNumSegments
    SparseToDense Split SplitV Squeeze StridedSlice StridedSliceAssign StridedSliceGrad Tile
    Transpose UniqueWithCounts Unpack UnsortedSegmentMin UnsortedSegmentSum Where
    BatchToSpaceND Bincount DenseBincount Diag DiagPart LowerBound MatrixDiag MatrixDiagPartV3
    MatrixDiagV3 MatrixSetDiagV3 MirrorPad MirrorPadGrad Qr ReverseSequence SpaceToBatchND
    DenseToSparseSetOperation SerializeManySparse SetSize SparseAdd SparseAddGrad SparseConcat
    SparseDenseCwiseMul SparseFillEmptyRows SparseFillEmptyRowsGrad SparseReduceMax
    SparseReduceSumSparse SparseReorder SparseReshape SparseSegmentMeanGradV2 SparseSlice
    SparseSliceGrad SparseSoftmax SparseSplit SparseTensorDenseAdd
"""
ON_INTEGERS = (
    "BroadcastArgs",
    "BroadcastGradientArgs",
    "InvertPermutation",
    "SetSize",
    "DenseToSparseSetOperation",
)
# Sizes between these and the small ones are valid, and would only fill memory.
EXTREMES = [2**62, 2**63 - 1, -(2**63), -(2**31)]
SPARSE = INDICES, VALUES, SHAPE = [[0, 1], [1, 0]], [1, 2], [2, 2]
# Good inputs for the ops that chance alone finds none for.
STARTS = {
    "BatchToSpaceND": [[[1], [2]], [2], [[0, 1]]],
    "MatrixDiagV3": [[1, 2], 0, -1, -1, 0],
    "MatrixSetDiagV3": [[[1, 2], [1, 2]], [1, 2], 0],
    "SpaceToBatchND": [[[1, 2]], [2], [[1, 1]]],
    "ConcatOffset": [0, [1, 2], [2, 2]],
    "SparseToDense": [[0, 1], [3], [1, 2], 0],
    "StridedSliceAssign": [[1, 2], [0], [2], [1], [1, 2]],
    "SparseSegmentSumWithNumSegments": [[1, 2], [0, 1], [0, 1], 2],
    "StridedSliceGrad": [[2], [0], [2], [1], [1, 2]],
    "DenseToSparseSetOperation": [INDICES, *SPARSE],
    "SparseAdd": [*SPARSE, *SPARSE, 0],
    "SparseAddGrad": [VALUES, INDICES, INDICES, INDICES],
    "SparseConcat": [INDICES, INDICES, VALUES, VALUES, SHAPE, SHAPE],
    "SparseReshape": [INDICES, SHAPE, [-1, 1]],
    "SparseSlice": [*SPARSE, [0, 1], SHAPE],
    "SparseSliceGrad": [VALUES, INDICES, [0, 0], INDICES],
    "SparseSplit": [0, *SPARSE],
    "SparseTensorDenseAdd": [*SPARSE, INDICES],
    **dict.fromkeys(["SerializeManySparse", "SetSize", "SparseReorder", "SparseSoftmax"], SPARSE),
    **dict.fromkeys(["SparseDenseCwiseMul", "SparseFillEmptyRows"], (*SPARSE, 1)),
    **dict.fromkeys(["SparseReduceMax", "SparseReduceSumSparse"], (*SPARSE, 1)),
}


def random_attrs(random, schema):
    attrs = {"dtype": tf.float32} if schema.name == "ResourceGather" else {}
    for attr in schema.attrs:
        if attr.name in ("axis", "batch_dims", "concat_dim") or attr.name.endswith("_mask"):
            attrs[attr.name] = int(random.choice([0, 0, 0, 0, 1, 2, -1, -2]))
        elif attr.name in ("num", "num_split", "num_partitions"):
            attrs[attr.name] = int(random.randint(1, 4))
        elif attr.name == "mode":
            attrs[attr.name] = str(random.choice(["REFLECT", "SYMMETRIC"]))
        elif attr.name == "seq_dim":
            attrs[attr.name] = 1
        elif attr.name == "set_operation":
            attrs[attr.name] = "union"
    return attrs


def dtype_of(schema, arg):
    is_data = arg.type_attr in ("T", "Tparams", "dtype") and schema.name not in ON_INTEGERS
    return tf.float32 if is_data or arg.dtype == tf.resource else arg.dtype or tf.int64


def random_value(random, dtype):
    shape = random.choice([0, 1, 2, 2, 2, 2], size=random.choice([0, 0, 1, 1, 1, 2, 2, 3]))
    value = np.array(random.choice([0, 0, 0, 0, 1, 1, 1, 2, 2, 3, -1, -2], shape))
    if dtype == tf.int64 and value.size and random.rand() < 0.1:
        value.flat[random.randint(value.size)] = random.choice(EXTREMES)
    return value.astype(dtype.as_numpy_dtype)


def build(op, schema, attrs, tensors):
    """The op's outputs on `tensors`, of which a list takes two; a variable starts as its tensor."""
    tensors, inputs, before = iter(tensors), [], []
    for arg in schema.inputs:
        value = [next(tensors), next(tensors)] if arg.count_attr else next(tensors)
        if arg.is_ref:
            variable = raw.VariableV2(shape=tf.TensorShape(None), dtype=tf.float32)
            value = raw.Assign(variable, value, validate_shape=False)
        elif arg.dtype == tf.resource:
            handle = raw.VarHandleOp(shape=value.shape, dtype=tf.float32)
            before.append(raw.AssignVariableOp(handle, value))
            value = handle
        inputs.append(value)
    with tf.control_dependencies(before):
        return tf.nest.flatten(getattr(raw, op)(*inputs, **attrs))


def partly_known(random, value):
    """A tensor of which the graph knows the value, some sizes, or nothing."""
    if random.rand() < 0.4:
        return tf.constant(value)
    shape = [size if random.rand() < 0.6 else None for size in value.shape]
    return tf.placeholder(value.dtype, shape if random.rand() < 0.8 else None)


@pytest.mark.parametrize("op", OPS.split())
def test_random_inputs(op):
    random, schema = np.random.RandomState(zlib.crc32(op.encode())), _core.find_op(op)
    dtypes = [
        dtype_of(schema, arg) for arg in schema.inputs for _ in range(1 + bool(arg.count_attr))
    ]
    successes = 0
    for _ in range(GRAPHS):
        attrs = random_attrs(random, schema)
        with tf.Graph().as_default(), tf.Session() as session:
            fed = [tf.placeholder(dtype) for dtype in dtypes]
            outputs = build(op, schema, attrs, fed)
            accepted = [
                np.array(v, t.as_numpy_dtype)
                for v, t in zip(STARTS.get(op, []), dtypes, strict=False)
            ]
            for _ in range(FEEDS):
                # Most wholly random inputs are refused, so stay near one that was not.
                values = [random_value(random, dtype) for dtype in dtypes]
                if accepted:
                    values = [
                        new if random.rand() < 0.4 else old
                        for new, old in zip(values, accepted, strict=True)
                    ]
                try:
                    results = session.run(outputs, dict(zip(fed, values, strict=True)))
                except tf.errors.InvalidArgumentError:
                    continue
                accepted, successes = values, successes + 1
                with tf.Graph().as_default():
                    inferred = build(op, schema, attrs, [partly_known(random, v) for v in values])
                for output, result in zip(inferred, results, strict=True):
                    assert result is None or output.shape.is_compatible_with(result.shape), values
    assert successes > 0
