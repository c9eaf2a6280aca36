"""Measures the total steps per second of worker processes that update a variable on one ps.

    shoal run benchmarks/clients.py [COUNT ...]

A machine's speed drifts by more than the counts differ. So the workers start once, each round sets
every count of them to work in turn, and a ratio compares two counts of one round. The table has
its median and quartiles.
It uses TensorFlow's API alone, so a Python with stock TensorFlow can run it too.
"""

import bisect
import json
import os
import random
import shlex
import subprocess
import sys
import time
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf
from workloads import BUDGET_S, PS, WORKER, free_addresses

COUNTS = [1, 4, 16, 64]
ROUNDS = 21
# Workers begin with cold caches, so this time is reported apart.
RAMP_S = 0.5


def tiny_update(client: str) -> tuple[Any, Any, int]:
    """A variable on the ps, a step that reads it and adds to it, and the sum that a step adds."""
    with tf.device(PS):
        counts = tf.get_variable("counts", [512], tf.int64, tf.zeros_initializer())
    with tf.device(client):
        ones = tf.cast(counts >= 0, tf.int64)
    return counts, counts.assign_add(ones).op, 512


def sparse_update(client: str) -> tuple[Any, Any, int]:
    with tf.device(PS):
        counts = tf.get_variable("counts", [1_000_000, 16], initializer=tf.zeros_initializer())
    with tf.device(client):
        ids = tf.random_uniform([4096], maxval=1_000_000, dtype=tf.int64)
        ones = tf.cast(tf.nn.embedding_lookup(counts, ids) >= 0, tf.float32)
    return counts, tf.scatter_add(counts, ids, ones).op, 4096 * 16


UPDATES = {"4 KB": tiny_update, "4,096 rows": sparse_update}


def be_client(ps: str, address: str, kind: str) -> None:
    """Reads lists of times. Steps from the first, and prints the steps that ended in each span."""
    server = tf.train.Server({"ps": [ps], "worker": [address]}, job_name="worker", task_index=0)
    _, update, _ = UPDATES[kind](WORKER)
    with tf.Session(server.target) as session:
        session.run(update)
        print([1], flush=True)
        for line in sys.stdin:
            start, *ends = json.loads(line)
            time.sleep(max(0, start - time.time()))
            steps = [0] * (len(ends) + 1)
            span = 0
            while span < len(ends):
                session.run(update)
                span = bisect.bisect(ends, time.time())
                steps[span] += 1
            print(steps, flush=True)


def reported_steps(clients: list[Any]) -> Any:
    return np.sum([json.loads(client.stdout.readline()) for client in clients], axis=0)


def steps_of(clients: list[Any]) -> Any:
    """The steps that end in the ramp, in the steady span, and after it."""
    start = time.time() + 0.1
    for client in clients:
        print([start, start + RAMP_S, start + RAMP_S + BUDGET_S], file=client.stdin, flush=True)
    return reported_steps(clients)


def measure(kind: str, counts: list[int]) -> npt.NDArray[np.float64]:
    """Steps by round, count and span."""
    ps, *workers = free_addresses(1 + max(counts))
    server = tf.train.Server({"ps": [ps], "worker": workers}, job_name="ps", task_index=0)
    variable, _, added = UPDATES[kind](PS)
    runner = shlex.split(os.environ.get("RUNNER", sys.executable))
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    chance = random.Random(0)
    steps = np.zeros([ROUNDS, len(counts), 3])
    with tf.Session(server.target, config=tf.ConfigProto(device_filters=[PS])) as session:
        session.run(variable.initializer)
        clients = [
            subprocess.Popen([*runner, __file__, "--client", ps, w, kind], **pipes) for w in workers
        ]
        [first_steps] = reported_steps(clients)
        for row in steps:
            for column in chance.sample(range(len(counts)), len(counts)):
                row[column] = steps_of(chance.sample(clients, counts[column]))
        for client in clients:
            client.communicate()
        total = session.run(variable).sum(dtype=np.int64)
        assert total == (first_steps + steps.sum()) * added, "an update was lost"
    return steps


def described(ratios: npt.NDArray[np.float64]) -> str:
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def print_table(counts: list[int]) -> None:
    print("| Update | Workers | Steps per second | To the first row | To the row above | Ramp |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in UPDATES:
        with tf.Graph().as_default():
            ramp, steady, _ = measure(kind, counts).T
        for row, count in enumerate(counts):
            ratios = [
                described(steady[row] / steady[other]) if row else "" for other in (0, row - 1)
            ]
            rate, ramp_rate = steady[row].mean() / BUDGET_S, ramp[row].mean() / RAMP_S
            cells = [kind, str(count), f"{rate:,.0f}", *ratios, f"{ramp_rate:,.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--client", ps, address, kind]:
            be_client(ps, address, kind)
        case chosen if all(count.isdecimal() and int(count) > 0 for count in chosen):
            print_table([int(count) for count in chosen] or COUNTS)
        case _:
            sys.exit("usage: clients.py [COUNT ...], where each count is positive")
