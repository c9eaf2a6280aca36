"""Timeouts and Ctrl-C end a step on every task, and cost no element of a queue."""

import random
import signal
import time

import pytest

import shoal.v1 as tf
from support.waiting import assert_blocks, in_background, wait_until, within

PS = "/job:ps/task:0"
INTERRUPTIBLE = """
import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)

def until_interrupted(wait, *arguments):
    try:
        print("waiting")
        wait(*arguments)
    except KeyboardInterrupt:
        print("interrupted")
"""


def interrupt(program):
    with within(1):
        program.popen.send_signal(signal.SIGINT)
        program.line_with("interrupted")


@pytest.fixture(params=["task", "client"])
def session(request, tasks, link):
    """A session whose master is in this process, or in another, with a ps in a third."""
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    (tasks.here if request.param == "task" else tasks.serve)(cluster, "worker")
    return tasks.session(f"grpc://{cluster['worker'][0]}")


def queue_on_ps(capacity=1000, **options):
    with tf.device(PS):
        return tf.FIFOQueue(capacity, tf.int32, shapes=[[]], **options)


def test_a_batch_that_times_out_puts_its_elements_back_in_order(session):
    queue = queue_on_ps()
    session.run(queue.enqueue_many([[1, 2, 3]]))
    assert_blocks(session, queue.dequeue_many(5))
    # Nor may they go to a dequeue of the same step that is next in line.
    gate = queue_on_ps()
    with tf.control_dependencies([gate.dequeue()]):
        next_in_line = queue.dequeue()
    session.run(gate.enqueue(0))
    assert_blocks(session, [queue.dequeue_many(5), next_in_line])
    session.run(queue.enqueue_many([[4, 5]]))
    assert session.run(queue.dequeue_many(5)).tolist() == [1, 2, 3, 4, 5]


def test_timeouts_that_race_with_a_queue_neither_lose_nor_repeat_an_element(session):
    count = 400
    queue = queue_on_ps(capacity=2)
    fed = tf.placeholder(tf.int32, [])
    put, take = queue.enqueue(fed), queue.dequeue_many(2)
    pauses = random.Random(1)

    def insist(fetch, feeds):
        time.sleep(pauses.uniform(0, 0.003))
        for _ in range(20_000):
            try:
                return session.run(fetch, feeds, options=tf.RunOptions(timeout_in_ms=1))
            except tf.errors.DeadlineExceededError:
                continue
        raise AssertionError("an element never came, or there never was room")

    producer = in_background(lambda: [insist(put, {fed: i}) for i in range(count)])
    for i in range(0, count, 2):
        assert insist(take, {}).tolist() == [i, i + 1]
    producer.result(60)


def test_ctrl_c_ends_a_blocked_run_a_wait_for_a_task_and_join(tasks, link):
    cluster = tasks.free_cluster(ps=2, worker=1)
    tasks.serve(cluster, "ps")
    source = """
server = tf.train.Server(args[0], "worker", 0)
with tf.device("/job:ps/task:0"):
    dequeue = tf.FIFOQueue(1, tf.int32).dequeue()
with tf.device("/job:ps/task:1"):
    absent = tf.constant(1)
session = tf.Session(server.target)
until_interrupted(session.run, dequeue)
until_interrupted(session.run, absent)
until_interrupted(server.join)
"""
    program = tasks.program(INTERRUPTIBLE + source, cluster)
    for _ in range(3):
        program.line_with("waiting")
        time.sleep(0.2)
        interrupt(program)
    assert program.status() == 0, program.output


def test_ctrl_c_cancels_the_step_on_every_task(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    for job in cluster:
        tasks.serve(cluster, job)
    source = """
queues = []
for job in args[0]:
    with tf.device("/job:" + job):
        queues.append(tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="work"))
session = tf.Session("grpc://" + args[0]["worker"][0])
until_interrupted(session.run, [queue.dequeue_many(2) for queue in queues])
signal.pause()
"""
    session = tasks.session(f"grpc://{cluster['worker'][0]}")
    sizes = []
    for job in cluster:
        with tf.device(f"/job:{job}"):
            queue = tf.FIFOQueue(9, tf.int32, shapes=[[]], shared_name="work")
        session.run(queue.enqueue(1))
        sizes.append(queue.size())
    program = tasks.program(INTERRUPTIBLE + source, cluster)
    for size in sizes:
        wait_until(session, size, 0)
    interrupt(program)
    assert session.run(sizes) == [1, 1]


@pytest.mark.parametrize("job", ["worker", "ps"])
def test_ctrl_c_does_not_wait_for_a_long_kernel(tasks, link, job):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    source = """
with tf.device("/job:" + args[1]):
    ones = tf.Variable(tf.ones([5000, 5000], tf.int32))
    product = tf.matmul(ones, ones)[0, 0]
session = tf.Session(tf.train.Server(args[0], "worker", 0).target)
session.run(ones.initializer)
until_interrupted(session.run, product)
"""
    program = tasks.program(INTERRUPTIBLE + source, cluster, job)
    program.line_with("waiting")
    time.sleep(0.2)
    interrupt(program)
    assert program.status() == 0, program.output
