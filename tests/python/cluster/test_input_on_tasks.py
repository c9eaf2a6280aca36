"""Iterators on a task of another process: their memory, and how `shoal status` shows them."""

import json
import subprocess

import pytest

import shoal.v1 as tf
from support.waiting import eventually, start

Dataset = tf.data.Dataset


@pytest.fixture
def limited(tasks):
    """The address of a worker that may take 32 MiB."""
    cluster = json.dumps(tasks.free_cluster(worker=1))
    flags = ["--cluster", cluster, "--job", "worker", "--memory-limit", "32M"]
    return tasks.command("shoal-server", *flags).served_address()


def status(address, *flags):
    return subprocess.check_output(["shoal", "status", address, *flags], text=True, timeout=60)


def memory_bytes(address):
    return json.loads(status(address, "--json"))[0]["memory_bytes"]


@pytest.mark.parametrize(
    "hoard",
    [
        lambda rows: rows.shuffle(10**9),
        lambda rows: rows.cache().skip(10**9),
        lambda rows: rows.batch(10**9),
    ],
)
def test_buffers_count_against_the_memory_limit(tasks, limited, hoard):
    element = tf.data.make_one_shot_iterator(hoard(Dataset.range(10**12))).get_next()
    session = tasks.session(f"grpc://{limited}")
    with pytest.raises(tf.errors.ResourceExhaustedError, match="--memory-limit"):
        session.run(element)
    session.close()
    eventually(lambda: memory_bytes(limited) < 8 * 2**20)
    assert tasks.session(f"grpc://{limited}").run(tf.reduce_sum(tf.range(10**6) * 0)) == 0


def test_a_prefetch_leaves_room_for_the_steps(tasks, limited):
    rows = Dataset.range(10**9).map(lambda n: tf.fill([2**15], n)).prefetch(10**6)
    first = tf.data.make_one_shot_iterator(rows).get_next()[0]
    session = tasks.session(f"grpc://{limited}")
    assert session.run(first) == 0
    eventually(lambda: memory_bytes(limited) > 2**20)
    assert [session.run(first) for _ in range(300)] == list(range(1, 301))


def test_status_shows_a_step_that_waits_for_input(tasks, limited):
    queue = tf.FIFOQueue(1, tf.int32, [[]])
    iterator = tf.data.make_initializable_iterator(Dataset.range(1).map(lambda _: queue.dequeue()))
    element, enqueue = iterator.get_next(), queue.enqueue(7)
    session = tasks.session(f"grpc://{limited}")
    session.run(iterator.initializer)
    waiting = start(session, element)
    eventually(lambda: "steps_waiting_for_input: 1" in status(limited))
    assert "s for node 'IteratorGetNext'" in status(limited)
    session.run(enqueue)
    assert waiting.result(20) == 7
