"""A task that is asked for more memory than it may take fails the step, and goes on serving."""

import json

import numpy as np
import pytest

import shoal.v1 as tf

PS = "/job:ps/task:0"
MIB = 2**20


@pytest.fixture
def limited(tasks, link):
    """A ps that may take 32 MiB, and a session of a worker."""
    cluster = tasks.free_cluster(ps=1, worker=1)
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--memory-limit", "32M"]
    address = tasks.command("shoal-server", *flags).served_address()
    return address, tasks.session(tasks.here(cluster, "worker").target)


def exhausts(match):
    return pytest.raises(tf.errors.ResourceExhaustedError, match=match)


def sum_of_range(count):
    with tf.device(PS):
        return tf.reduce_sum(tf.range(count, dtype=tf.int64))


def test_a_tensor_over_the_limit_fails_its_step(limited):
    _, session = limited
    count = tf.placeholder(tf.int64, [])
    total = sum_of_range(count)
    with exhausts(f"{PS}.*of the 32 that they may.*--memory-limit"):
        session.run(total, {count: 5 * MIB})
    # Blocks that are kept for reuse give way to one of another size.
    for fits in (MIB // 2, 3 * MIB + MIB // 2, MIB // 4, 3 * MIB):
        assert session.run(total, {count: fits}) == fits * (fits - 1) // 2


def test_without_a_limit_the_machine_is_the_bound(pair):
    _, _, session = pair
    count = tf.placeholder(tf.int64, [])
    total = sum_of_range(count)
    with exhausts(PS):
        session.run(total, {count: 2**40})
    assert session.run(total, {count: 4}) == 6


def test_many_small_tensors_count_too(limited):
    _, session = limited
    with tf.device(PS):
        queue = tf.FIFOQueue(-1, tf.float32)
        enqueue, dequeue = queue.enqueue(tf.random_uniform([4096])), queue.dequeue()
    with exhausts(PS):
        for _ in range(3000):
            session.run(enqueue)
    assert 1900 < session.run(queue.size()) < 2048
    session.run(dequeue)
    session.run(enqueue)


@pytest.mark.parametrize("is_master", [False, True])
def test_a_feed_that_does_not_fit_fails_only_its_step(tasks, limited, is_master):
    address, session = limited
    if is_master:
        session = tasks.session(f"grpc://{address}")
    fed = [tf.placeholder(tf.int32) for _ in range(3)]
    with tf.device(PS):
        total = tf.add_n([tf.reduce_sum(each) for each in fed])
    small, large = np.ones(MIB // 4, np.int32), np.ones(10 * MIB, np.int32)
    # More than a link's credit in all.
    for _ in range(8):
        with exhausts("out of memory"):
            session.run(total, dict(zip(fed, [small, large, small], strict=True)))
        assert session.run(total, dict.fromkeys(fed, small)) == 3 * len(small)


def test_a_constant_that_does_not_fit_fails_only_its_step(limited):
    _, session = limited
    with tf.device(PS):
        large, small = tf.constant(np.arange(5 * MIB)), tf.constant(3)
    with exhausts(f"{PS}: out of memory"):
        session.run(large)
    assert session.run(small) == 3


@pytest.mark.parametrize(
    ("text", "limit"),
    [("3000000", 3_000_000), ("1.5 GiB", 1536 * MIB), ("512m", 512 * MIB), (" 2TB\r", 2**41)],
)
def test_the_limit_is_read_as_people_write_it(tasks, text, limit):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps", SHOAL_MEMORY_LIMIT=text)
    tasks.command("shoal", "status", ps.address, "--json").line_with(f'"memory_limit": {limit},')


@pytest.mark.parametrize("text", ["lots", "G", "0", "-1G", "8X", "nan", "1e30"])
def test_a_limit_that_is_no_size_is_refused(tasks, text):
    flags = ["--cluster", '{"ps": ["localhost:0"]}', "--job", "ps", f"--memory-limit={text}"]
    server = tasks.command("shoal-server", *flags)
    assert server.status() == 2
    assert f"the memory limit '{text}' is not a size" in server.output
