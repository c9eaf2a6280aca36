"""Measures how cost grows with the size of a job. Each case checks its result.

    shoal run benchmarks/scaling.py [CASE ...]

It uses TensorFlow's API alone, so a Python with stock TensorFlow can run it too.
"""

import itertools
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from workloads import PS, WORKER, free_addresses, median_seconds, worker_session

Row = dict[str, Any]
ROUNDS = 7


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def graph_size(nodes: int) -> Row:
    """A ladder of vector ops that crosses between two tasks every hundred nodes."""
    source = tf.placeholder(tf.float32, [4])
    ends = []

    def build() -> None:
        left = right = source
        for stage in range(nodes // 100):
            with tf.device((WORKER, PS)[stage % 2]):
                for _ in range(50):
                    left, right = tf.maximum(left, right), tf.minimum(left, right)
        ends.extend([left, right])

    built = milliseconds(build)
    feeds = {source: np.arange(4, dtype=np.float32)}
    with worker_session() as session:
        first = milliseconds(lambda: session.run(ends, feeds))
        step, _ = median_seconds(lambda: session.run(ends, feeds))
        assert (np.array(session.run(ends, feeds)) == np.arange(4)).all()
    return {"nodes": nodes, "build, ms": built, "first run, ms": first, "step, ms": step * 1e3}


def partitions(count: int) -> Row:
    """One variable in `count` parts, ten on each ps of a cluster in this process."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    made: list[Any] = []
    started = milliseconds(lambda: made.extend(tf.test.create_local_cluster(1, count // 10)))

    def build() -> None:
        with tf.device(tf.train.replica_device_setter(ps_tasks=count // 10)):
            variable = tf.get_variable(
                "table",
                [count, 16],
                initializer=tf.ones_initializer(),
                partitioner=tf.fixed_size_partitioner(count),
            )
            made.append(tf.convert_to_tensor(variable))

    built = milliseconds(build)
    (worker,), _, whole = made
    with tf.Session(worker.target) as session:
        initialised = milliseconds(lambda: session.run(tf.global_variables_initializer()))
        first = milliseconds(lambda: session.run(whole))
        step, _ = median_seconds(lambda: session.run(whole))
        assert session.run(whole).sum() == count * 16
    return {
        "partitions": count,
        "start, ms": started,
        "build, ms": built,
        "initialise, ms": initialised,
        "first read, ms": first,
        "read, ms": step * 1e3,
    }


def table_size(rows: int) -> Row:
    """An Adagrad step on 4,096 rows of 16 floats, drawn evenly from a table on two ps."""
    with tf.device(tf.train.replica_device_setter(ps_tasks=2, worker_device=WORKER)):
        ids = tf.placeholder(tf.int64, [None])
        table = tf.get_variable(
            "table",
            [rows, 16],
            initializer=tf.ones_initializer(),
            partitioner=tf.fixed_size_partitioner(2),
        )
        loss = tf.nn.l2_loss(tf.nn.embedding_lookup(table, ids))
        train = tf.train.AdagradOptimizer(0.1).minimize(loss)
    batches = itertools.cycle(np.random.RandomState(0).randint(rows, size=[256, 4096]))
    with worker_session(2) as session:
        session.run(tf.global_variables_initializer())
        step, _ = median_seconds(lambda: session.run(train, {ids: next(batches)}), warmup=256)
        assert session.run(loss, {ids: next(batches)}) < 4096 * 16 / 2
    return {"rows": rows, "step, ms": step * 1e3}


def first_step(variables: int) -> Row:
    """From an Estimator's model_fn to the end of its first step, on two ps, with a checkpoint."""
    marks = {}

    def model_fn(features: Any, mode: str) -> Any:
        marks["start"] = time.perf_counter()
        weights = [tf.get_variable(f"w{i}", [4, 16]) for i in range(variables)]
        loss = tf.add_n([tf.nn.l2_loss(tf.matmul(features, weight)) for weight in weights])
        train = tf.train.AdagradOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        marks["built"] = time.perf_counter()
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)

    class FirstStep(tf.train.SessionRunHook):
        def after_run(self, run_context: Any, run_values: Any) -> None:
            marks["stepped"] = time.perf_counter()

    chief, *ps = free_addresses(3)
    cluster = {"chief": [chief], "ps": ps}
    for task in [("chief", 0), ("ps", 0), ("ps", 1)]:
        tf.train.Server(cluster, *task)
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": cluster, "task": {"type": "chief", "index": 0}}
    )
    with tempfile.TemporaryDirectory() as folder:
        model = tf.estimator.Estimator(model_fn, folder)
        model.train(lambda: tf.ones([8, 4]), [FirstStep()], steps=1)
        before, after = (tf.train.load_variable(f"{folder}/model.ckpt-{i}", "w0") for i in (0, 1))
        assert (before != after).all()
    return {
        "variables": variables,
        "build, ms": (marks["built"] - marks["start"]) * 1e3,
        "to the first step, ms": (marks["stepped"] - marks["start"]) * 1e3,
    }


def idle(tasks: int) -> Row:
    """What a cluster in this process uses in ten seconds, after a step on every task."""
    (worker,), _ = tf.test.create_local_cluster(1, tasks - 1)
    with tf.device(tf.train.replica_device_setter(ps_tasks=tasks - 1)):
        parts = [tf.Variable(1.0) for _ in range(tasks - 1)]
    with tf.Session(worker.target) as session:
        session.run([part.initializer for part in parts])
        assert sum(session.run(parts)) == tasks - 1
        time.sleep(1)
        before = time.process_time()
        time.sleep(10)
        used = time.process_time() - before
        threads = len(os.listdir("/proc/self/task"))
    return {"tasks": tasks, "threads": threads, "CPU, % of a core": used * 10}


CASES: dict[str, tuple[Callable[[int], Row], list[int]]] = {
    "graph_size": (graph_size, [10_000, 100_000]),
    "partitions": (partitions, [1_000, 10_000]),
    "table_size": (table_size, [1_000_000, 10_000_000]),
    "first_step": (first_step, [100, 1_000]),
    "idle": (idle, [2, 101]),
}


def measure(case: str, size: int) -> Row:
    """In a new process, so that no size inherits another's memory or threads."""
    runner = shlex.split(os.environ.get("RUNNER", sys.executable))
    output = subprocess.check_output([*runner, __file__, "--one", case, str(size)], text=True)
    row: Row = json.loads(output.splitlines()[-1])
    return row


def rows_of(case: str) -> Iterator[Row]:
    """The sizes take turns, since a machine's speed drifts. Each cell is a median."""
    rounds = [[measure(case, size) for size in CASES[case][1]] for _ in range(ROUNDS)]
    for rows in zip(*rounds, strict=True):
        yield {column: statistics.median(row[column] for row in rows) for column in rows[0]}


def print_table(case: str) -> None:
    print(f"\n{case}: {CASES[case][0].__doc__}\n")
    for number, row in enumerate(rows_of(case)):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "|--:" * len(row) + "|")
        cells = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in row.values())
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--one", case, size]:
            print(json.dumps(CASES[case][0](int(size))), flush=True)
        case chosen if set(chosen) <= set(CASES):
            for case in chosen or CASES:
                print_table(case)
        case _:
            sys.exit(f"usage: scaling.py [CASE ...], of {', '.join(CASES)}")
