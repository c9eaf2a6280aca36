"""One client of the soak: runs random steps and checks every value, until SIGTERM.

Its arguments are the cluster, whether to be a task of its own, and a number that no other has.
"""

import collections
import faulthandler
import json
import random
import signal
import sys
import time

import numpy as np

import shoal.v1 as tf

STEADY, FRAIL = "/job:ps/task:0", "/job:ps/task:1"
HANG_SECONDS = 60
LOST = (tf.errors.UnavailableError, tf.errors.AbortedError)


def shared_variables():
    """Each client's count of its updates, and a block that all of them add ones to."""
    with tf.device(STEADY):
        return (
            tf.Variable(tf.zeros([10_000], tf.int64), name="ledger"),
            tf.Variable(tf.zeros([100_000]), name="block", use_resource=True),
        )


def across_tasks(i, total):
    with tf.device(STEADY):
        total += i
    with tf.device(FRAIL):
        return i + 1, total + 1


class Client:
    def __init__(self, target, number):
        self.target = target
        self.random = random.Random(number)
        self.outcomes = collections.Counter()
        self.is_running = self.is_ending = False
        self.updates_done = self.updates_tried = self.block_seen = 0

        ledger, block = shared_variables()
        self.update = tf.gather(tf.scatter_add(ledger, [number], [1]), number)
        with tf.control_dependencies([block.assign_add(tf.ones(block.shape))]):
            self.block = block.read_value()
        self.fed = tf.placeholder(tf.float32, [None])
        with tf.device(STEADY):
            doubled = 2 * self.fed
        with tf.device(FRAIL):
            self.echo = doubled + 1
        self.rounds = tf.placeholder(tf.int64, [])
        zero = tf.constant(0, tf.int64)
        self.total = tf.while_loop(lambda i, _: i < self.rounds, across_tasks, [zero, zero])[1]
        with tf.device(STEADY):
            queue = tf.FIFOQueue(9, tf.float32, shapes=[[]])
        self.put = queue.enqueue_many(self.fed)
        self.take_all, self.take_too_many = queue.dequeue_many(3), queue.dequeue_many(4)
        self.session = tf.Session(target)

    def run(self, fetch, feeds=None, timeout_ms=0):
        try:
            self.is_running = True
            return self.session.run(fetch, feeds, tf.RunOptions(timeout_in_ms=timeout_ms))
        finally:
            self.is_running = False

    def on_interrupt(self, *_):
        if self.is_running:
            self.is_running = False
            raise KeyboardInterrupt

    def on_terminate(self, *_):
        self.is_ending = True

    def some_timeout(self):
        return 0 if self.is_ending else self.random.choice([0, 0, 0, 1, 5])

    def count(self):
        self.updates_tried += 1
        value = self.run(self.update, timeout_ms=self.some_timeout())
        self.updates_done += 1
        assert self.updates_done <= value <= self.updates_tried

    def add_to_block(self):
        value = self.run(self.block, timeout_ms=self.some_timeout())
        assert value.min() == value.max() > self.block_seen
        self.block_seen = value[0]

    def echo_through_both(self):
        size = int(2 ** self.random.uniform(0, 19))
        value = np.arange(size, dtype=np.float32) + self.random.randrange(1000)
        echo = self.run(self.echo, {self.fed: value}, self.some_timeout())
        assert np.array_equal(echo, 2 * value + 1)

    def loop(self):
        rounds = self.random.randrange(20)
        total = self.run(self.total, {self.rounds: rounds}, self.some_timeout())
        assert total == rounds * (rounds + 1) // 2

    def expect_timeout(self, fetch, feeds=None):
        try:
            self.run(fetch, feeds, self.random.randint(1, 10))
        except tf.errors.DeadlineExceededError:
            return
        raise AssertionError(f"{fetch} cannot end, but did")

    def loop_for_ever(self):
        self.expect_timeout(self.total, {self.rounds: 2**62})

    def put_back(self):
        values = self.random.sample(range(1000), 3)
        try:
            self.run(self.put, {self.fed: values})
            self.expect_timeout(self.take_too_many)
            assert self.run(self.take_all).tolist() == values
        except KeyboardInterrupt:
            self.reconnect()  # For an empty queue.
            raise

    def reconnect(self):
        self.session.close()
        self.session = tf.Session(self.target)

    def attempt(self, action):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        outcome = "ok"
        try:
            action()
        except (*LOST, tf.errors.DeadlineExceededError, KeyboardInterrupt) as error:
            outcome = type(error).__name__
            if isinstance(error, LOST):
                self.reconnect()
        self.outcomes[outcome] += 1
        return outcome == "ok"

    def work(self):
        checks = [self.count, self.add_to_block, self.echo_through_both, self.loop, self.put_back]
        while not self.is_ending:
            self.attempt(self.random.choice([*checks * 10, self.loop_for_ever, self.reconnect]))
            time.sleep(0.005)
        # The faults are over, so a new session must work.
        self.reconnect()
        for check in checks:
            assert self.attempt(check), (check, self.outcomes)


def main():
    cluster, is_task, number = json.loads(sys.argv[1])
    target = "grpc://" + cluster["worker"][0]
    if is_task:
        server = tf.train.Server({"ps": cluster["ps"], "own": ["localhost:0"]}, "own", 0)
        target = server.target
    client = Client(target, number)
    signal.signal(signal.SIGINT, client.on_interrupt)
    signal.signal(signal.SIGTERM, client.on_terminate)
    print("ready")
    client.work()
    print("outcomes", json.dumps(client.outcomes))


if __name__ == "__main__":
    main()
