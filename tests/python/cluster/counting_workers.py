"""Three workers that add to counters on every ps, and check the totals at each signal."""

import contextlib
import json
import pathlib
import queue
import signal
import sys
import threading
import time

import numpy as np

import shoal.v1 as tf

sys.path.append(str(pathlib.Path(__file__).parents[1]))
from support.backups import wait_until_protected

ROWS, ROWS_IN_STEP = 40_000, 500
# The bound, and what a busy machine may add between a step's passing it and its return.
BOUND_SECONDS = 0.2 + 0.1
SIGNALS = {signal.SIGUSR1, signal.SIGUSR2}
LOST = (tf.errors.UnavailableError, tf.errors.AbortedError)


class Counters:
    def __init__(self, cluster):
        self.cluster = cluster
        self.server = tf.train.Server(cluster, "worker", 0)
        self.ids = tf.placeholder(tf.int64, [None])
        ones, every = tf.ones([tf.size(self.ids), 8]), tf.range(ROWS, dtype=tf.int64)
        self.adds, self.dense, self.rows = [], [], []
        for task in range(len(cluster["ps"])):
            with tf.device(f"/job:ps/task:{task}"):
                dense = tf.Variable(tf.zeros([1000]), use_resource=task % 2 == 0)
                fixed = tf.Variable(tf.zeros([ROWS, 8]), use_resource=task % 2 == 1)
                table = tf.get_embedding_variable(f"t{task}", 8, initializer=tf.zeros_initializer())
                self.adds += [dense.assign_add(tf.ones([1000])).op]
                self.adds += [tf.group(tf.scatter_add(x, self.ids, ones)) for x in (fixed, table)]
                self.dense.append(dense)
                self.rows += [fixed, tf.nn.embedding_lookup(table, every)]
        self.touches = [x.assign_add(tf.zeros([1000])).op for x in self.dense]
        self.run(tf.global_variables_initializer())
        self.totals = self.read()

    def run(self, fetches):
        for _ in range(1000):
            with contextlib.suppress(*LOST), tf.Session(self.server.target) as session:
                return session.run(fetches)
        raise AssertionError("the tasks stay out of reach")

    def read(self):
        """The totals of the dense counters, and of each row in each table."""
        dense, rows = self.run([self.dense, self.rows])
        assert all(np.ptp(x) == 0 for x in dense) and not np.ptp(rows, axis=2).any()
        return np.array(dense)[:, 0], np.array(rows)[:, :, 0]

    def add_until(self, stop, seed, steps):
        """Adds each step to `steps`: its rows, and when it returned, if it did."""
        random = np.random.default_rng(seed)
        while not stop.is_set():
            with contextlib.suppress(*LOST), tf.Session(self.server.target) as session:
                while not stop.is_set():
                    steps.append(step := [random.choice(ROWS, ROWS_IN_STEP, replace=False), None])
                    session.run(self.adds, {self.ids: step[0]})
                    step[1] = time.monotonic()
                    time.sleep(0.001)

    def check(self, steps, may_lose):
        """Returns how many steps that had returned were lost."""
        (old_dense, old_rows), self.totals = self.totals, self.read()
        dense, rows = self.totals[0] - old_dense, self.totals[1] - old_rows
        returned = [step for step in steps if step[1] is not None]
        tried, confirmed = np.zeros((2, ROWS))
        for counts, some in [(tried, steps), (confirmed, returned)]:
            for ids, _ in some:
                counts[ids] += 1
        times = np.sort([when for _, when in returned])
        in_bound = np.searchsorted(times, times + BOUND_SECONDS) - np.arange(len(times))
        allowed = in_bound.max(initial=0) if may_lose else 0
        assert (dense <= len(steps)).all() and (rows <= tried).all(), "an add came twice"
        assert (dense >= len(returned) - allowed).all(), (dense, len(returned), allowed)
        assert np.maximum(confirmed - rows, 0).sum(1).max() <= allowed * ROWS_IN_STEP
        return int(max(len(returned) - dense.min(), 0))


def next_signal(received):
    for _ in range(60_000):
        with contextlib.suppress(queue.Empty):
            return received.get(timeout=0.01)
    sys.exit("the test has gone")


def main():
    cluster, mode = json.loads(sys.argv[1])
    received = queue.SimpleQueue()
    for number in SIGNALS:
        signal.signal(number, lambda number, _: received.put(number))
    counters = Counters(cluster)
    wait_until_protected(cluster["ps"])
    for seed in range(100_000):
        stop, steps = threading.Event(), []
        workers = [
            threading.Thread(target=counters.add_until, args=(stop, [seed, i], steps))
            for i in range(3)
        ]
        for worker in workers:
            worker.start()
        print("adding")
        # SIGUSR2 says that a ps was killed.
        was_killed = next_signal(received) == signal.SIGUSR2
        stop.set()
        for worker in workers:
            worker.join()
        lost = counters.check(steps, was_killed and mode == "bounded")
        # A task learns of a broken connection at its next batch, if not sooner.
        counters.run(counters.touches)
        wait_until_protected(cluster["ps"])
        print("checked", len(steps), lost)


if __name__ == "__main__":
    main()
