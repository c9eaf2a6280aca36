"""Conditional accumulators, by resource handle and by string ref."""

import types

import numpy as np
import pytest

import shoal.v1 as tf
from support.waiting import assert_blocks, start

raw = tf.raw_ops
errors = tf.errors

BY_REF = (
    "ConditionalAccumulator",
    "AccumulatorApplyGradient",
    "AccumulatorTakeGradient",
    "AccumulatorSetGlobalStep",
    "AccumulatorNumAccumulated",
)
BY_HANDLE = (
    "ResourceConditionalAccumulator",
    "ResourceAccumulatorApplyGradient",
    "ResourceAccumulatorTakeGradient",
    "ResourceAccumulatorSetGlobalStep",
    "ResourceAccumulatorNumAccumulated",
)


@pytest.fixture
def session():
    with tf.Session() as opened:
        yield opened


@pytest.fixture(params=[BY_REF, BY_HANDLE], ids=["ref", "resource"])
def dense(request):
    """Makes an accumulator whose methods build nodes."""
    create, apply, take, set_step, count = (getattr(raw, op) for op in request.param)

    def make(dtype=tf.float32, shape=None, **options):
        handle = create(dtype=dtype, shape=tf.TensorShape(shape), **options)
        return types.SimpleNamespace(
            apply=lambda gradient, step=0: apply(
                handle=handle, local_step=step, gradient=tf.constant(gradient, dtype)
            ),
            take=lambda n: take(handle=handle, num_required=n, dtype=dtype),
            set_step=lambda step: set_step(handle=handle, new_global_step=step),
            count=count(handle=handle),
        )

    return make


def sparse(shape):
    handle = raw.SparseConditionalAccumulator(dtype=tf.float32, shape=shape)
    return types.SimpleNamespace(
        handle=handle,
        apply=lambda ids, rows, step=0, shape=(): raw.SparseAccumulatorApplyGradient(
            handle=handle,
            local_step=step,
            gradient_indices=np.int64(ids),
            gradient_values=np.float32(rows),
            gradient_shape=np.int64(shape),
            has_known_shape=bool(shape),
        ),
        take=lambda n: raw.SparseAccumulatorTakeGradient(
            handle=handle, num_required=n, dtype=tf.float32
        ),
        count=raw.AccumulatorNumAccumulated(handle=handle),
    )


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
@pytest.mark.parametrize("reduction, expected", [("MEAN", [3, 4]), ("SUM", [9, 12])])
def test_a_take_has_all_the_gradients(session, dense, dtype, reduction, expected):
    accumulator = dense(dtype, reduction_type=reduction)
    for gradient in ([1, 2], [2, 4], [6, 6]):
        session.run(accumulator.apply(gradient))
    assert session.run(accumulator.count) == 3
    assert session.run(accumulator.take(2)).tolist() == expected
    assert session.run(accumulator.count) == 0


def test_a_take_ends_the_step_and_stale_gradients_are_dropped(session, dense):
    accumulator = dense()
    session.run(accumulator.apply(1))
    session.run(accumulator.take(1))
    for gradient, step in [(100, 0), (2, 1), (4, 7)]:
        session.run(accumulator.apply(gradient, step))
    assert session.run(accumulator.take(1)) == 3


def test_setting_the_step_either_way_keeps_the_sum(session, dense):
    accumulator = dense()
    for step in [
        accumulator.apply(2),
        accumulator.set_step(5),
        accumulator.apply(100, 4),
        accumulator.set_step(3),
        accumulator.apply(4, 3),
    ]:
        session.run(step)
    assert session.run(accumulator.take(2)) == 3


def test_shapes_must_match_within_a_step(session, dense):
    accumulator = dense(shape=[None])
    session.run(accumulator.apply([1, 2]))
    with pytest.raises(errors.InvalidArgumentError, match="Shape mismatch"):
        session.run(accumulator.apply([1, 2, 3]))
    assert session.run(accumulator.take(1)).tolist() == [1, 2]
    with pytest.raises(errors.InvalidArgumentError, match="Shape mismatch"):
        session.run(accumulator.apply([[1]], 1))
    session.run(accumulator.apply([1, 2, 3], 1))
    assert session.run(accumulator.take(1)).tolist() == [1, 2, 3]


def test_a_take_waits_and_a_timeout_loses_nothing(session, dense):
    accumulator = dense()
    session.run(accumulator.apply(1))
    assert_blocks(session, accumulator.take(2))
    assert session.run(accumulator.count) == 1
    take = start(session, accumulator.take(2))
    session.run(accumulator.apply(3))
    assert take.result() == 2


def test_a_take_of_none_is_refused(session, dense):
    with pytest.raises(errors.InvalidArgumentError, match="positive"):
        session.run(dense().take(0))


def test_a_gradient_is_not_changed_by_being_summed(session, dense):
    accumulator = dense()
    apply = accumulator.apply([1.0] * 100, 9)
    for _ in range(2):
        session.run(apply), session.run(apply)
        assert session.run(accumulator.take(2)).tolist() == [1] * 100


def test_sharing_and_reset(dense):
    [worker], [ps] = tf.test.create_local_cluster(num_workers=1, num_ps=1)
    with tf.device("/job:ps"):
        shared, private = dense(shared_name="sum"), dense(name="sum")
        other_type = dense(tf.float64, shared_name="sum")
    with tf.Session(worker.target) as first, tf.Session(worker.target) as second:
        first.run([shared.apply(1), private.apply(1)])
        assert first.run([shared.count, private.count]) == [1, 1]
        assert second.run([shared.count, private.count]) == [1, 0]
        with pytest.raises(errors.InvalidArgumentError, match=r"float32.*float64"):
            second.run(other_type.count)
        tf.Session.reset(ps.target)
        assert second.run(shared.count) == 0


def accumulated_rows(tf, shape, reduction):
    accumulator = tf.SparseConditionalAccumulator(tf.float32, shape, reduction_type=reduction)
    with tf.Session() as session:
        session.run(accumulator.apply_grad([0, 2], [[1.0, 2.0], [3.0, 4.0]]))
        session.run(accumulator.apply_grad([2, 5], [[5.0, 6.0], [7.0, 8.0]]))
        return list(session.run(accumulator.take_grad(2)))


@pytest.mark.parametrize(
    "shape, reduction", [(None, "MEAN"), ((), "MEAN"), ([9, 2], "MEAN"), ([None, 2], "SUM")]
)
def test_a_row_is_averaged_over_the_gradients_that_had_it(stock, shape, reduction):
    ids, rows, _ = stock.check(accumulated_rows, shape, reduction)
    assert ids.tolist() == [0, 2, 5]
    assert rows.tolist() == [[1, 2], [4, 5] if reduction == "MEAN" else [8, 10], [7, 8]]


def test_ids_may_repeat_and_come_in_any_order(session):
    """Stock TensorFlow silently gets these wrong."""
    random = np.random.RandomState(0)
    accumulator = sparse([30, 3])
    total, counts = np.zeros((30, 3)), np.zeros(30)
    for size in (5, 0, 40, 12, 25):
        ids, rows = random.randint(30, size=size), random.randint(-9, 9, size=(size, 3))
        session.run(accumulator.apply(ids, rows))
        np.add.at(total, ids, rows)
        counts[np.unique(ids)] += 1
    ids, rows, shape = session.run(accumulator.take(5))
    assert ids.tolist() == np.flatnonzero(counts).tolist()
    np.testing.assert_allclose(rows, total[ids] / counts[ids, None], rtol=1e-6)
    assert shape.tolist() == [30, 3]


def test_bad_rows_are_refused_and_change_nothing(session):
    accumulator = sparse([4, None])
    session.run(accumulator.apply([1], [[1, 2]]))
    for step in [
        accumulator.apply([4], [[1, 2]]),
        accumulator.apply([-1], [[1, 2]]),
        accumulator.apply([0], [[1, 2, 3]]),
        accumulator.apply([0], [1]),
        accumulator.apply([0], [[1, 2]], shape=(5, 2)),
        raw.AccumulatorApplyGradient(handle=accumulator.handle, local_step=0, gradient=1.0),
    ]:
        with pytest.raises(errors.InvalidArgumentError):
            session.run(step)
    assert session.run(accumulator.count) == 1
    assert session.run(accumulator.take(1))[1].tolist() == [[1, 2]]


@pytest.mark.parametrize("kind", ["ConditionalAccumulator", "SparseConditionalAccumulator"])
def test_an_unknown_reduction_is_refused_when_it_is_built(kind):
    with pytest.raises(ValueError, match="MEAN or SUM"):
        getattr(tf, kind)(tf.float32, reduction_type="MEDIAN")


@pytest.mark.parametrize("dense_shape", [None, [5, 3, 2]])
def test_a_sparse_accumulators_shape_holds_only_the_axes_that_it_names(dense_shape):
    accumulator = tf.SparseConditionalAccumulator(tf.float32, shape=[5, 3])
    with tf.Session() as session:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Shape mismatch"):
            session.run(accumulator.apply_grad([1], tf.ones([1, 4, 2]), dense_shape))
        session.run(accumulator.apply_grad([1], tf.ones([1, 3, 2]), dense_shape))
        assert session.run(accumulator.take_grad(1)).values.shape == (1, 3, 2)
