"""The ops that rearrange, pack and keep sparse tensors. composites/cases_sparse.py has more."""

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.ops import sparse_serialization as packing

i64 = np.int64
# Out of order, and with an empty row.
PLACES, SHAPE = i64([[2, 1], [0, 2], [2, 0], [0, 1]]), i64([3, 3])
SORTED = i64([[0, 1], [0, 2], [2, 0], [2, 1]])
WORDS = np.array([b"a", b"", b"a string that is too long to lie inline", b"d"], object)
VALUES = {"float": np.float32([1, -2, 3, 4]), "bool": np.array([1, 0, 0, 1], bool), "text": WORDS}


def run(fetches):
    with tf.Session() as session:
        return session.run(fetches)


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_values_of_any_type_are_moved(stock, values):
    given = {"indices": PLACES, "values": values}
    default = np.array(values[2], values.dtype)
    stock.check_op("SparseFillEmptyRows", **given, dense_shape=SHAPE, default_value=default)
    stock.check_op("SparseSlice", **given, shape=SHAPE, start=i64([-1, 1]), size=i64([9, 1]))
    stock.check_op("SparseSplit", **given, shape=SHAPE, split_dim=i64(1), num_split=2)
    stock.check_op("SparseReorder", input_indices=PLACES, input_values=values, input_shape=SHAPE)
    lists = {"indices": [PLACES, SORTED], "values": [values] * 2, "shapes": [SHAPE] * 2}
    stock.check_op("SparseConcat", **lists, concat_dim=-1)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("count", [0, 5, 40])
def test_fill_empty_rows_keeps_the_order_within_each_row(stock, rank, count):
    given = {"values": np.arange(count), "dense_shape": i64([9] * rank), "default_value": i64(-1)}
    indices = np.random.RandomState(count).randint(9, size=[count, rank])
    for each in (indices, np.sort(indices, 0)):
        stock.check_op("SparseFillEmptyRows", indices=each, **given)


@pytest.mark.parametrize("wanted", [[9], [-1, 1, 3], [3, -1]])
def test_reshape(stock, wanted):
    stock.check_op("SparseReshape", input_indices=PLACES, input_shape=SHAPE, new_shape=i64(wanted))


@pytest.mark.parametrize("wanted", [[8], [-1, -1], [0, -1], [-2, 3], [2**40, 2**40]])
def test_reshape_to_a_bad_shape(stock, wanted):
    given = {"input_indices": PLACES, "input_shape": SHAPE, "new_shape": i64(wanted)}
    stock.check_op_fails("SparseReshape", **given)


def test_gradient_ops(stock):
    grad = np.float32([1, 2, 4, 8, 16])
    stock.check_op("SparseFillEmptyRowsGrad", reverse_index_map=i64([3, 0, 1]), grad_values=grad)
    stock.check_op(
        "SparseSliceGrad",
        backprop_val_grad=grad[:2],
        input_indices=SORTED,
        input_start=i64([0, 1]),
        output_indices=i64([[0, 0], [2, 0]]),
    )
    sides = {"a_indices": SORTED[:3], "b_indices": SORTED[1:], "sum_indices": SORTED[[0, 2, 3]]}
    stock.check_op("SparseAddGrad", backprop_val_grad=grad[:3], **sides)


@pytest.mark.parametrize(
    "op", ["SparseSegmentSumGradV2", "SparseSegmentMeanGradV2", "SparseSegmentSqrtNGradV2"]
)
def test_gradient_of_only_the_rows_read(stock, op):
    given = {"grad": np.float32([[1, 2], [3, 4], [5, 6]]), "segment_ids": np.int32([0, 0, 2, 2])}
    given["dense_output_dim0"] = np.int32(9)
    stock.check_op(op, rtol=1e-6, indices=i64([7, 2, 7, 0]), **given)
    stock.check_op_fails(op, indices=i64([7, 2, 9, 0]), **given)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("boundaries", [[], [0.1], [-2, 0, 0, 1.5], list(range(-5, 6))])
def test_bucketize(stock, dtype, boundaries):
    numbers = [-9, -2, -0.0, 0.1, 1, 1.5, 2, 16777219]
    numbers += [np.nan, np.inf] if np.issubdtype(dtype, np.floating) else []
    stock.check_op(
        "Bucketize", input=np.reshape(numbers, [2, -1]).astype(dtype), boundaries=boundaries
    )


def test_boundaries_must_be_sorted():
    with pytest.raises(tf.errors.InvalidArgumentError, match="sorted"):
        run(tf.raw_ops.Bucketize([1.0], boundaries=[2, 1]))


@pytest.mark.parametrize("operation", ["union", "intersection", "a-b", "b-a"])
@pytest.mark.parametrize("values", [WORDS, np.int8([3, -1, 3, 0])], ids=["text", "int8"])
def test_set_operations(stock, operation, values):
    dense = values[[[3, 0], [1, 1], [2, 0]]]
    sparse = {"indices": SORTED, "values": values, "shape": SHAPE}
    first, second = ({f"set{n}_{name}": x for name, x in sparse.items()} for n in (1, 2))
    first["set1_values"] = values[::-1]
    given = {"set_operation": operation}
    stock.check_op("DenseToDenseSetOperation", set1=dense, set2=dense[::-1, :1], **given)
    stock.check_op("DenseToSparseSetOperation", set1=dense, **second, **given)
    stock.check_op("SparseToSparseSetOperation", **first, **second, **given)
    stock.check_op("SetSize", set_indices=SORTED, set_values=values, set_shape=SHAPE)
    stock.check_op_fails("SetSize", set_indices=PLACES, set_values=values, set_shape=SHAPE)


def test_entries_out_of_order_get_the_right_answer():
    """TensorFlow takes them to be in order, and gives values for the wrong indices."""
    values, order = np.float32([1, 2, 3, 4]), [3, 1, 2, 0]
    shuffled = tf.SparseTensor(PLACES, values, SHAPE)
    ordered = tf.SparseTensor(SORTED, values[order], SHAPE)
    doubled, softmax, wanted = run(
        [tf.sparse.add(shuffled, ordered), tf.sparse.softmax(shuffled), tf.sparse.softmax(ordered)]
    )
    assert doubled.indices.tolist() == SORTED.tolist()
    assert doubled.values.tolist() == (2 * values[order]).tolist()
    np.testing.assert_allclose(softmax.values[order], wanted.values, rtol=1e-6)
    sets = tf.SparseTensor(PLACES, [5, 6, 5, 7], SHAPE)
    assert run(tf.sets.size(sets, validate_indices=False)).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.sparse.reshape(x, [-1]),
        lambda x: tf.sparse.concat(1, [x, x]),
        lambda x: tf.sparse.split(sp_input=x, num_split=2, axis=1),
        lambda x: tf.sparse.reduce_sum(x, 0),
        lambda x: x * [1, 2, 3],
        tf.serialize_many_sparse,
    ],
)
def test_an_entry_out_of_bounds_is_named(function):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = .*3\] is out of"):
        run(function(tf.SparseTensor([[0, 0], [1, 3]], [1, 2], SHAPE)))


def test_a_scalar_scales_every_entry():
    sparse = tf.SparseTensor(PLACES, [1, 2, 3, -7], SHAPE)
    assert run((sparse * 2).values).tolist() == [2, 4, 6, -14]
    assert run((sparse / 2).values).tolist() == [0.5, 1, 1.5, -3.5]


def test_integer_division(stock):
    given = {"sp_indices": PLACES, "sp_values": np.int32([7, -7, 1, 0]), "sp_shape": SHAPE}
    stock.check_op("SparseDenseCwiseDiv", **given, dense=np.int32([2, 2, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        run(tf.raw_ops.SparseDenseCwiseDiv(**given, dense=0))


def test_reductions_and_extremes_of_integers(stock):
    given = {"input_indices": PLACES, "input_values": i64([-1, -2, 3, -4]), "input_shape": SHAPE}
    for op in [
        "SparseReduceSum",
        "SparseReduceMax",
        "SparseReduceSumSparse",
        "SparseReduceMaxSparse",
    ]:
        stock.check_op(op, **given, reduction_axes=np.int32([1]), keep_dims=True)
    pair = {"a_indices": SORTED[:3], "b_indices": SORTED[1:], "a_shape": SHAPE, "b_shape": SHAPE}
    for op in ("SparseSparseMaximum", "SparseSparseMinimum"):
        stock.check_op(op, **pair, a_values=i64([-1, 2, 3]), b_values=i64([4, -5, 6]))


def repacked(tf, indices, values, out_type):
    sparse = tf.SparseTensor(indices, values, [4, 3])
    packed = [
        tf.serialize_sparse(sparse, out_type=out_type),
        tf.serialize_many_sparse(sparse, out_type=out_type),
        tf.serialize_many_sparse(tf.sparse.expand_dims(sparse, 0), out_type=out_type),
    ]
    if out_type == "string":
        packed.append(tf.reshape(packed[1], [2, 2, 3]))
    unpack = tf.raw_ops.DeserializeSparse
    with tf.Session() as session:
        return session.run([unpack(serialized_sparse=x, dtype=sparse.dtype) for x in packed])


@pytest.mark.parametrize("out_type", ["string", "variant"])
@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_serialized_and_restored(stock, values, out_type):
    stock.check(repacked, SORTED, values, out_type)


def serialized(tf, indices, values):
    with tf.Session() as session:
        return session.run(tf.serialize_many_sparse(tf.SparseTensor(indices, values, [3, 3])))


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_each_engine_reads_the_others_strings(stock, values):
    for packed in (stock.run(serialized, SORTED, values), serialized(tf, SORTED, values)):
        dtype = tf.constant(values).dtype.name
        parts = stock.check_op("DeserializeManySparse", serialized_sparse=packed, dtype=dtype)
        assert [part.tolist() for part in parts] == [SORTED.tolist(), values.tolist(), [3, 3]]


def test_bad_serialized_tensors(stock):
    good = serialized(tf, SORTED, VALUES["float"])
    mixed = good.copy()
    mixed[0, 1] = good[1, 1]
    for packed in (good[:0], good[:, :2], good[:, ::-1], mixed, np.full([1, 3], b"\xff", object)):
        stock.check_op_fails("DeserializeSparse", serialized_sparse=packed, dtype="float32")
    stock.check_op_fails("DeserializeSparse", serialized_sparse=good, dtype="int64")


def through_a_map(tf, indices, values):
    raw, parts = tf.raw_ops, {"sparse_indices": indices, "sparse_values": values}
    many = raw.AddManySparseToTensorsMap(**parts, sparse_shape=[3, 3], name="rows")
    one = raw.AddSparseToTensorsMap(
        sparse_indices=[[4]], sparse_values=values[:1], sparse_shape=[5], shared_name="rows"
    )
    handles = tf.placeholder(tf.int64)
    taken = raw.TakeManySparseFromTensorsMap(
        sparse_handles=handles, dtype=tf.string, shared_name="rows"
    )
    with tf.Session() as session:
        numbers = [*session.run(many), session.run(one)]
        results = [session.run(taken, {handles: some}) for some in (numbers[:0:-1], numbers[:1])]
        try:
            session.run(taken, {handles: numbers[:1]})
        except tf.errors.InvalidArgumentError:
            return results
    raise AssertionError("a tensor was taken twice")


def test_sparse_tensors_pass_through_a_map(stock):
    stock.check(through_a_map, SORTED, WORDS)


def test_a_failed_take_leaves_the_map_as_it_was():
    added = packing.add_many_sparse_to_tensors_map(tf.SparseTensor(SORTED, WORDS, SHAPE))
    handles = tf.placeholder(tf.int64)
    taken = packing.take_many_sparse_from_tensors_map(added.op, handles, rank=2)
    with tf.Session() as session:
        numbers = session.run(added)
        with pytest.raises(tf.errors.InvalidArgumentError, match="no sparse tensor 99"):
            session.run(taken, {handles: [*numbers, 99]})
        assert session.run(taken, {handles: numbers}).values.tolist() == WORDS.tolist()
