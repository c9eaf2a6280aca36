"""From partly known shapes, the array ops infer just what stock TensorFlow does."""

import pytest

import shoal.v1 as tf

# In these, x(...) is a float tensor of that shape, n(...) an int32 one, and `_` an unknown size.
EXPRESSIONS = """
op.Shape(input=x(_, 3))
op.Shape(input=anything)
op.ShapeN(input=[x(_, 3), anything])
op.Reshape(tensor=x(_, 6), shape=[-1, 2])
op.Reshape(tensor=x(4, 6), shape=[-1, 2])
op.Reshape(tensor=x(4, 6), shape=tf.stack([n(), 2]))
op.Reshape(tensor=anything, shape=n(3))
op.Reshape(tensor=anything, shape=n(_))
op.Reshape(tensor=anything, shape=tf.shape(x(_, 5)))
op.Squeeze(input=x(1, _, 1))
op.Squeeze(input=x(1, _, 1), axis=[1, 2])
op.ExpandDims(input=x(_, 3), axis=-1)
op.ExpandDims(input=x(_, 3), axis=n())
op.EnsureShape(input=x(_, 3), shape=[2, _])
op.BroadcastArgs(s0=n(2), s1=n(3))
op.BroadcastGradientArgs(s0=n(2), s1=n(3))
op.Fill(dims=tf.stack([n(), 2]), value=1.0)
op.ZerosLike(x=x(_, 3))
op.OneHot(indices=n(_, 3), depth=n(), on_value=1, off_value=0, axis=1)
op.OneHot(indices=n(_), depth=4, on_value=1, off_value=0)
op.SparseToDense(sparse_indices=n(_, 2), output_shape=n(2), sparse_values=1, default_value=0)
op.ConcatV2(values=[x(_, 3), x(2, 4)], axis=1)
op.ConcatV2(values=[x(_, 3), x(2, _)], axis=0)
op.ConcatV2(values=[anything, x(2, 4)], axis=-1)
op.ConcatV2(values=[x(2, 4), x(2, 4)], axis=n())
op.ConcatOffset(concat_dim=0, shape=[n(2), n(2)])
op.Pack(values=[x(_, 3), x(2, _), anything], axis=-1)
op.Unpack(value=x(_, 3), num=2)
op.Split(axis=1, value=x(_, 6), num_split=2)
op.Split(axis=0, value=x(_, 6), num_split=2)
op.Split(axis=n(), value=x(4, 6), num_split=2)
op.SplitV(value=x(_, 6), size_splits=[1, -1], axis=1, num_split=2)
op.SplitV(value=x(_, 6), size_splits=[1, -1], axis=0, num_split=2)
op.SplitV(value=x(4, 6), size_splits=n(2), axis=0, num_split=2)
op.Slice(input=x(_, 6, _), begin=[1, 1, 1], size=[2, -1, -1])
op.Slice(input=x(4, 6), begin=n(2), size=[2, -1])
op.Slice(input=anything, begin=[0, 0], size=tf.stack([n(), 2]))
op.Slice(input=x(4, 6), begin=n(_), size=n(_))
x(_, 6)[:, 1:]
x(_, 6)[1:3, ::-2]
x(4, 6)[:, n()]
x(4, 6)[n() :, None]
x(_, 6, 2)[..., 0]
anything[0]
op.StridedSliceGrad(shape=tf.shape(x(_, 6)), begin=[0], end=[1], strides=[1], dy=anything)
op.BroadcastTo(input=x(_, 1), shape=[2, 3, 4])
op.BroadcastTo(input=x(3, 1), shape=n(3))
op.Tile(input=x(_, 3), multiples=[2, 2])
op.Tile(input=x(2, 3), multiples=tf.stack([n(), 2]))
op.Tile(input=anything, multiples=[2, 2])
op.Transpose(x=x(_, 3, 4), perm=[2, 0, 1])
op.Transpose(x=x(2, 3), perm=n(_))
op.Transpose(x=anything, perm=[1, 0])
op.InvertPermutation(x=n(3))
op.ReverseV2(tensor=x(_, 3), axis=n(1))
op.Pad(input=x(_, 3), paddings=[[1, 1], [0, 2]])
op.Pad(input=anything, paddings=n(2, 2))
op.MatrixBandPart(input=x(_, 3), num_lower=0, num_upper=0)
op.Gather(params=x(_, 3), indices=n(_, 2))
op.GatherV2(params=x(4, _, 3), indices=n(5), axis=1)
op.GatherV2(params=x(4, 2, 3), indices=n(5, 1), axis=n())
op.GatherV2(params=x(4, 2, 3), indices=n(4, _), axis=1, batch_dims=1)
op.GatherV2(params=anything, indices=n(5), axis=0)
op.GatherNd(params=x(_, 2, 3), indices=n(_, 5, 2))
op.GatherNd(params=x(4, 2, 3), indices=n(5, _))
op.ScatterNd(indices=n(_, 1), updates=x(_, 3), shape=[7, 3])
op.Where(condition=x(_, 3))
op.Where(condition=anything)
op.UniqueWithCounts(x=x(5))
op.ListDiff(x=x(5), y=x(_))
op.DynamicPartition(data=x(_, 2, 3), partitions=n(_), num_partitions=2)
op.DynamicStitch(indices=[n(_), n()], data=[x(_, _, 3), x(2, _)])
op.DynamicStitch(indices=[[0, 4], [1]], data=[x(_, 3), x(_, _)])
op.SegmentSum(data=x(_, 3), segment_ids=n(_))
op.UnsortedSegmentSum(data=x(_, 2, 3), segment_ids=n(_, 2), num_segments=5)
op.UnsortedSegmentSum(data=x(_, 3), segment_ids=n(_), num_segments=n())
op.SparseSegmentMean(data=x(9, 3), indices=n(_), segment_ids=n(_))
op.SparseSegmentSumWithNumSegments(data=x(9, 3), indices=n(_), segment_ids=n(_), num_segments=2)
op.SparseSegmentMeanGrad(grad=x(_, 3), indices=n(_), segment_ids=n(_), output_dim0=9)
op.StringJoin(inputs=["a", tf.as_string(x(_, 3)), tf.as_string(x(2, _))])
op.Assign(ref=op.VariableV2(shape=[_, 3], dtype=tf.float32), value=x(2, _))
op.Assign(ref=op.VariableV2(shape=[4], dtype=tf.float32), value=x(2, _), validate_shape=False)
op.Variable(shape=[], dtype=tf.float32)
op.ReadVariableOp(resource=handle, dtype=tf.float32)
op.VariableShape(input=handle)
op.ResourceGather(resource=handle, indices=n(5, _), dtype=tf.float32)
op.TensorArrayReadV3(handle=array, index=n(), flow_in=0.0, dtype=tf.float32)
op.TensorArrayGatherV3(handle=array, indices=n(5), flow_in=0.0, dtype=tf.float32)
""".strip().splitlines()


def inferred_shapes(tf, expression):
    op = tf.raw_ops
    names = {
        "tf": tf,
        "op": op,
        "_": None,
        "x": lambda *shape: tf.placeholder(tf.float32, shape),
        "n": lambda *shape: tf.placeholder(tf.int32, shape),
        "anything": tf.placeholder(tf.float32),
        "handle": op.VarHandleOp(dtype=tf.float32, shape=[None, 3]),
        "array": op.TensorArrayV3(size=1, dtype=tf.float32, element_shape=[2, 3])[0],
    }
    result = eval(expression, names)
    outputs = result if isinstance(result, (list, tuple)) else [result]
    return [None if output.shape.ndims is None else output.shape.as_list() for output in outputs]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_static_shapes(stock, expression):
    assert inferred_shapes(tf, expression) == stock.run(inferred_shapes, expression)


def test_dequeues_know_the_shapes_of_their_queue():
    """Stock TensorFlow leaves this to its Python classes."""
    op, types = tf.raw_ops, {"component_types": [tf.float32]}
    queue = op.PaddingFIFOQueueV2(shapes=[[None, 3]], **types)
    outputs = op.QueueDequeueV2(handle=queue, **types)
    outputs += op.QueueDequeueManyV2(handle=queue, n=4, **types)
    outputs += op.QueueDequeueUpToV2(handle=queue, n=4, **types)
    assert [x.shape.as_list() for x in outputs] == [[None, 3], [4, None, 3], [None, None, 3]]
