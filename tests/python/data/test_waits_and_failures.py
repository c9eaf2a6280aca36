"""An iterator that waits holds no thread, and neither a wait nor a failure loses an element."""

import os
import signal
import threading

import numpy as np
import pytest

import shoal.v1 as tf
from support.waiting import assert_blocks, start

Dataset = tf.data.Dataset
FAILED = "failed"


def next_of(dataset):
    return tf.data.make_one_shot_iterator(dataset).get_next()


def outcomes(dataset):
    element, found = next_of(dataset), []
    with tf.Session() as session:
        for _ in range(1000):
            try:
                found.append(session.run(element).tolist())
            except tf.errors.OutOfRangeError:
                return found
            except tf.errors.InvalidArgumentError:
                found.append(FAILED)
    raise AssertionError("the dataset does not end")


def fails_at_three():
    return Dataset.range(8).map(lambda i: i // tf.cast(tf.not_equal(i, 3), tf.int64))


@pytest.mark.parametrize(
    ("transform", "wanted"),
    [
        (lambda rows: rows.batch(2), [[0, 1], FAILED, [2, 4], [5, 6], [7]]),
        (lambda rows: rows.batch(3, drop_remainder=True), [[0, 1, 2], FAILED, [4, 5, 6]]),
        (lambda rows: rows.padded_batch(5, []), [FAILED, [0, 1, 2, 4, 5], [6, 7]]),
        (lambda rows: rows.take(5), [0, 1, 2, FAILED, 4, 5]),
        (lambda rows: rows.skip(5), [FAILED, 5, 6, 7]),
        (lambda rows: rows.shard(3, 0), [0, FAILED, 6]),
        (lambda rows: rows.shard(3, 1), [1, FAILED, 4, 7]),
        (lambda rows: rows.filter(lambda i: i % 2 < 1).prefetch(9), [0, 2, FAILED, 4, 6]),
        (
            lambda rows: Dataset.zip((Dataset.range(6), rows)).map(lambda a, b: a - b),
            [0, 0, 0, FAILED, 0, 0],
        ),
        (
            lambda rows: rows.batch(4).apply(tf.data.experimental.ignore_errors()),
            [[0, 1, 2, 4], [5, 6, 7]],
        ),
    ],
)
def test_a_failure_costs_only_its_own_element(transform, wanted):
    assert outcomes(transform(fails_at_three())) == wanted


@pytest.mark.parametrize(
    "arrange",
    [
        lambda lines, parse: lines.map(parse).batch(16),
        lambda lines, parse: lines.batch(16).map(parse),
        lambda lines, parse: lines.shuffle(40, seed=1).batch(16).map(parse, 2),
        lambda lines, parse: lines.map(tf.strings.strip).shuffle(40, seed=1).map(parse).batch(16),
    ],
)
def test_a_bad_row_is_named_by_its_file_and_line(arrange, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for path, bad in zip(paths, (None, 23), strict=True):
        with open(path, "w") as file:
            file.writelines("1,x\n" if line == bad else "1,2\n" for line in range(1, 41))
    lines = tf.data.TextLineDataset(paths).skip(1)
    element = next_of(arrange(lines, lambda text: tuple(tf.io.decode_csv(text, [[0], [0]]))))
    error = pytest.raises(tf.errors.InvalidArgumentError, match=r"is line 23 of '.*b\.csv'")
    with tf.Session() as session, error:
        for _ in range(5):
            session.run(element)


def from_queue(transform):
    """An iterator whose elements come from a queue, and the op that enqueues its feed."""
    queue, values = tf.FIFOQueue(100, tf.int64, [[]]), tf.placeholder(tf.int64, [None])
    rows = transform(Dataset.range(10**6).map(lambda _: queue.dequeue()))
    return tf.data.make_initializable_iterator(rows), queue.enqueue_many(values), values


@pytest.mark.parametrize(
    "transform",
    [
        lambda rows: rows.batch(4),
        lambda rows: rows.map(tf.abs, 2).batch(4).prefetch(2),
        lambda rows: rows.interleave(Dataset.from_tensors, 2, 1, 2).shuffle(1).batch(4),
    ],
)
def test_a_timeout_loses_no_element(transform):
    iterator, enqueue, values = from_queue(transform)
    element = iterator.get_next()
    with tf.Session() as session:
        session.run(iterator.initializer)
        for given in ([0], [1, 2]):
            session.run(enqueue, {values: given})
            assert_blocks(session, element)
        session.run(enqueue, {values: range(3, 8)})
        assert [session.run(element).tolist() for _ in range(2)] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_ctrl_c_ends_a_wait_and_loses_no_element():
    iterator, enqueue, values = from_queue(lambda rows: rows.batch(2))
    element = iterator.get_next()
    with tf.Session() as session:
        session.run([iterator.initializer, enqueue], {values: [5]})
        timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            session.run(element, options=tf.RunOptions(timeout_in_ms=20_000))
        session.run(enqueue, {values: [6]})
        assert session.run(element).tolist() == [5, 6]


def test_a_search_without_end_yields_to_timeouts_and_to_other_steps():
    searches = [
        next_of(Dataset.range(5).repeat().filter(lambda i: i < 0))
        for _ in range(os.cpu_count() + 2)
    ]
    with tf.Session() as session:
        assert_blocks(session, searches)
        assert session.run(next_of(Dataset.range(5).batch(5))).tolist() == [0, 1, 2, 3, 4]


def test_waiting_iterators_hold_no_threads():
    count = 200
    queue = tf.FIFOQueue(count, tf.int64, [[]])
    rows = Dataset.range(1).map(lambda _: queue.dequeue()).prefetch(1)
    iterators = [tf.data.make_initializable_iterator(rows) for _ in range(count)]
    total = tf.add_n([iterator.get_next() for iterator in iterators])
    with tf.Session() as session:
        session.run([iterator.initializer for iterator in iterators])
        before = len(os.listdir("/proc/self/task"))
        assert_blocks(session, total)
        assert len(os.listdir("/proc/self/task")) <= before + os.cpu_count() + 2
        session.run(queue.enqueue_many(np.arange(count)))
        assert session.run(total) == sum(range(count))


def test_closing_the_session_ends_a_wait():
    iterator, _, _ = from_queue(lambda rows: rows)
    element, session = iterator.get_next(), tf.Session()
    session.run(iterator.initializer)
    waiting = start(session, element)
    assert_blocks(session, element)
    session.close()
    with pytest.raises(tf.errors.CancelledError):
        waiting.result(20)


def test_effects_happen_only_for_the_elements_that_are_asked_for():
    calls = tf.Variable(0, use_resource=True)
    rows = Dataset.range(100).map(lambda _: calls.assign_add(1)).map(tf.negative).batch(3)
    iterator = tf.data.make_initializable_iterator(rows)
    element = iterator.get_next()
    with tf.Session() as session:
        session.run([calls.initializer, iterator.initializer])
        for done in (3, 6):
            assert session.run(element).tolist() == [2 - done, 1 - done, -done]
            assert session.run(calls) == done


def test_a_pipeline_past_the_depth_limit_is_refused():
    rows = Dataset.range(3)
    for _ in range(2100):
        rows = rows.skip(0)
    iterator = tf.data.make_initializable_iterator(rows)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="2000"):
        session.run(iterator.initializer)
