"""Queues: order, blocking, closing and cancellation."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import WIDTHS, numbered
from support.waiting import assert_blocks, start, wait_until

errors = tf.errors


@pytest.fixture
def session():
    with tf.Session() as opened:
        yield opened


def holding(session, values, capacity=10, **options):
    queue = tf.FIFOQueue(capacity, tf.int32, shapes=[()], **options)
    session.run(queue.enqueue_many([np.int32(values)]))
    return queue


def drain(session, queue):
    return session.run(queue.dequeue_many(session.run(queue.size()))).tolist()


def test_the_methods_build_these_ops():
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])
    others = [tf.PaddingFIFOQueue(1, tf.int32, [()]), tf.RandomShuffleQueue(1, 0, tf.int32)]
    outputs = [queue.dequeue(), queue.dequeue_many(1), queue.dequeue_up_to(1)]
    outputs += [queue.size(), queue.is_closed()] + [q.queue_ref for q in [queue, *others]]
    ops = [queue.enqueue(1), queue.enqueue_many([[1]]), queue.close()] + [x.op for x in outputs]
    assert [op.type for op in ops] == [
        *("QueueEnqueueV2", "QueueEnqueueManyV2", "QueueCloseV2"),
        *("QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2"),
        *("QueueSizeV2", "QueueIsClosedV2"),
        *("FIFOQueueV2", "PaddingFIFOQueueV2", "RandomShuffleQueueV2"),
    ]


@pytest.mark.parametrize("dtype", WIDTHS)
def test_elements_come_out_in_order(session, dtype):
    rows, numbers = numbered((7, 2, 3), dtype), np.arange(7)
    queue = tf.FIFOQueue(-1, [tf.as_dtype(dtype), tf.int64], shapes=[(2, 3), ()])
    session.run(queue.enqueue([rows[0], 0]))
    session.run(queue.enqueue_many([rows[1:], numbers[1:]]))
    for take, taken in [(queue.dequeue_many(4), slice(4)), (queue.dequeue(), 4)]:
        values, number = session.run(take)
        np.testing.assert_array_equal(values, rows[taken], strict=True)
        np.testing.assert_array_equal(number, numbers[taken])
    assert session.run(queue.size()) == 2


def test_an_element_is_a_snapshot(session):
    variable, queue = tf.Variable(tf.zeros([100])), tf.FIFOQueue(1, tf.float32)
    session.run(variable.initializer)
    session.run(queue.enqueue(variable))
    session.run(variable.assign_add(tf.ones([100])))
    assert not session.run(queue.dequeue()).any()


def test_enqueue_after_close(session):
    queue = holding(session, [])
    assert not session.run(queue.is_closed())
    session.run(queue.close())
    assert session.run(queue.is_closed())
    with pytest.raises(errors.CancelledError, match=r"is closed\."):
        session.run(queue.enqueue(1))


def test_dequeue_after_close_drains_and_then_fails(session):
    queue = holding(session, [1])
    session.run(queue.close())
    assert session.run(queue.dequeue()) == 1
    text = r"is closed and has insufficient elements \(requested 1, current size 0\)"
    with pytest.raises(errors.OutOfRangeError, match=text):
        session.run(queue.dequeue())


def test_too_few_for_dequeue_many_stay_for_dequeue_up_to(session):
    queue = holding(session, [1, 2])
    session.run(queue.close())
    with pytest.raises(errors.OutOfRangeError, match="requested 3, current size 2"):
        session.run(queue.dequeue_many(3))
    assert session.run(queue.dequeue_up_to(3)).tolist() == [1, 2]
    with pytest.raises(errors.OutOfRangeError):
        session.run(queue.dequeue_up_to(3))


def test_an_empty_batch_needs_nothing(session):
    queue = tf.PaddingFIFOQueue(1, tf.int32, shapes=[(2, None)])
    session.run(queue.close())
    assert session.run(queue.dequeue_many(0)).shape == (0, 2, 0)


def test_a_second_close(session):
    queue = holding(session, [])
    session.run(queue.close())
    with pytest.raises(errors.CancelledError, match="already closed"):
        session.run(queue.close())
    session.run(queue.close(cancel_pending_enqueues=True))


def test_a_plain_close_waits_behind_blocked_enqueues(session):
    queue = holding(session, [], capacity=1)
    put = start(session, queue.enqueue_many([[1, 2]]))
    wait_until(session, queue.size(), 1)
    assert_blocks(session, queue.close())
    close = start(session, queue.close())
    assert not session.run(queue.is_closed())
    assert session.run(queue.dequeue()) == 1
    put.result(), close.result()
    assert session.run(queue.is_closed())
    assert drain(session, queue) == [2]


def test_a_cancelling_close_fails_blocked_enqueues(session):
    queue = holding(session, [], capacity=1)
    put = start(session, queue.enqueue_many([[1, 2]]))
    wait_until(session, queue.size(), 1)
    session.run(queue.close(cancel_pending_enqueues=True))
    assert isinstance(put.exception(), errors.CancelledError)
    assert drain(session, queue) == [1]


def test_a_blocked_batch_takes_elements_as_they_come(session):
    queue = holding(session, [1], capacity=1)
    batch = start(session, queue.dequeue_many(4))
    wait_until(session, queue.size(), 0)
    session.run(queue.enqueue_many([[2, 3, 4, 5]]))
    assert batch.result().tolist() == [1, 2, 3, 4]
    assert drain(session, queue) == [5]


def test_only_the_oldest_dequeue_makes_progress(session):
    queue = holding(session, [1])
    batch = start(session, queue.dequeue_many(3))
    wait_until(session, queue.size(), 0)
    single = start(session, queue.dequeue())
    for value in (2, 3, 4):
        session.run(queue.enqueue(value))
    assert (batch.result().tolist(), single.result()) == ([1, 2, 3], 4)


def test_a_blocked_batch_puts_its_elements_back_on_close(session):
    queue = holding(session, [1, 2])
    batch = start(session, queue.dequeue_many(3))
    wait_until(session, queue.size(), 0)
    session.run(queue.close())
    assert isinstance(batch.exception(), errors.OutOfRangeError)
    assert drain(session, queue) == [1, 2]


def test_a_blocked_dequeue_up_to_ends_on_close(session):
    queue = holding(session, [1, 2])
    batch = start(session, queue.dequeue_up_to(3))
    wait_until(session, queue.size(), 0)
    session.run(queue.close())
    assert batch.result().tolist() == [1, 2]


def test_a_dequeue_that_times_out_takes_nothing(session):
    """Stock TensorFlow loses what a batch had gathered."""
    queue = holding(session, [])
    assert_blocks(session, queue.dequeue())
    session.run(queue.enqueue_many([[1, 2]]))
    assert_blocks(session, queue.dequeue_many(4))
    session.run(queue.enqueue(3))
    assert drain(session, queue) == [1, 2, 3]


def test_enqueue_many_keeps_what_fitted_before_its_timeout(session):
    queue = holding(session, [], capacity=2)
    assert_blocks(session, queue.enqueue_many([[1, 2, 3]]))
    assert drain(session, queue) == [1, 2]
    assert session.run(queue.size()) == 0


def test_a_shuffle_queue_holds_elements_back_until_closed(session):
    queue = tf.RandomShuffleQueue(10, 2, tf.int32, shapes=[()])
    session.run(queue.enqueue_many([[1, 2, 3]]))
    first = session.run(queue.dequeue())
    assert_blocks(session, queue.dequeue())
    session.run(queue.close())
    assert sorted([first, *drain(session, queue)]) == [1, 2, 3]


def shuffled(tf):
    queue = tf.RandomShuffleQueue(50, 5, [tf.int32, tf.string], shapes=[(), ()], seed=7)
    put = queue.enqueue_many([list(range(20)), [str(i) for i in range(20)]])
    with tf.Session() as session:
        steps = [put, queue.dequeue(), queue.dequeue_many(9), put, queue.close()]
        results = [session.run(step) for step in [*steps, queue.dequeue_up_to(99)]]
    return [part for result in results if result is not None for part in result]


def test_a_seeded_shuffle_matches_stock(stock):
    stock.check(shuffled)


def padded(tf):
    queue = tf.PaddingFIFOQueue(9, [tf.int32, tf.string, tf.bool], [(None, 2, None), (None,), ()])
    with tf.Session() as session:
        for rows, columns in [(1, 3), (0, 1), (2, 2), (2, 2), (2, 2)]:
            numbers = np.arange(1, 1 + rows * 2 * columns, dtype=np.int32).reshape(rows, 2, columns)
            session.run(queue.enqueue([numbers, ["word"] * columns, True]))
        return [part for n in (3, 2) for part in session.run(queue.dequeue_many(n))]


def test_padding_matches_stock(stock):
    stock.check(padded)


def test_many_producers_and_consumers_lose_nothing(session):
    queue = holding(session, [], capacity=3)
    takes = [start(session, queue.dequeue_many(50)) for _ in range(8)]
    puts = [
        start(session, queue.enqueue_many([np.arange(100 * i, 100 * i + 100)])) for i in range(4)
    ]
    assert sorted(np.concatenate([take.result() for take in takes])) == list(range(400))
    assert [put.result() for put in puts] == [None] * 4


def test_blocked_dequeues_hold_no_thread(session):
    queue = holding(session, [], capacity=1)
    taken = [queue.dequeue() for _ in range(300)]
    values, _ = session.run([taken, queue.enqueue_many([np.arange(300)])])
    assert sorted(values) == list(range(300))


def test_a_reset_fails_the_waiters():
    [worker], [ps] = tf.test.create_local_cluster(num_workers=1, num_ps=1)
    with tf.Session(worker.target) as session, tf.device("/job:ps"):
        queue = holding(session, [1], shared_name="work")
        batch = start(session, queue.dequeue_many(2))
        wait_until(session, queue.size(), 0)
        tf.Session.reset(ps.target)
        assert isinstance(batch.exception(), errors.CancelledError)
        session.run(queue.enqueue(5))
        assert drain(session, queue) == [5]


def test_misuse_is_refused_and_changes_nothing(session):
    raw = tf.raw_ops
    queue = tf.FIFOQueue(5, [tf.int32, tf.int32], shapes=[(2,), ()])
    handle, types = queue.queue_ref, [tf.int32, tf.int32]
    minus_one = tf.placeholder_with_default(-1, [])
    variable = tf.Variable(1, use_resource=True).handle
    session.run(queue.enqueue([[1, 2], 3]))
    for step in [
        raw.QueueEnqueueV2(handle=handle, components=[[1, 2]]),
        raw.QueueEnqueueV2(handle=handle, components=[[1, 2], 3.0]),
        raw.QueueEnqueueV2(handle=handle, components=[[1, 2, 3], 3]),
        raw.QueueEnqueueV2(handle=handle, components=[[1, 2], 3], timeout_ms=5),
        raw.QueueEnqueueManyV2(handle=handle, components=[[[1, 2]], [3, 4]]),
        raw.QueueEnqueueManyV2(handle=handle, components=[[[1, 2]], 3]),
        raw.QueueDequeueV2(handle=handle, component_types=[tf.int32, tf.float32]),
        raw.QueueDequeueManyV2(handle=handle, n=minus_one, component_types=types),
        raw.QueueSizeV2(handle=variable),
        tf.FIFOQueue(5, tf.int32).dequeue_many(1),
        raw.QueueSizeV2(handle=raw.FIFOQueueV2(component_types=types, shapes=[()])),
        raw.QueueSizeV2(handle=raw.PaddingFIFOQueueV2(component_types=types)),
        tf.RandomShuffleQueue(5, 5, tf.int32).size(),
    ]:
        with pytest.raises(errors.InvalidArgumentError):
            session.run(step)
    assert session.run(queue.size()) == 1
