"""A save needs next to no memory, fails no step, and keeps each row with its slots."""

import concurrent.futures
import contextlib
import inspect
import json
import re
import threading
from pathlib import Path

import pytest

import shoal.v1 as tf


def serve_limited(tasks, cluster, limit):
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--memory-limit", limit]
    process = tasks.command("shoal-server", *flags)
    process.address = process.served_address()
    return process


def peak_mib(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def build_model(tf, resource, parts, sparse):
    """A table whose every row is minus its momentum's sum over time, and a step that keeps it so.

    With a momentum of 1 and gradients of 1, a row that has had n updates holds -n(n+1)/2, and its
    slot holds n.
    """
    height, width = 98_304, 64  # 24 MiB, and as much again for the slot.
    with tf.device("/job:ps/task:0"):
        table = tf.get_variable(
            "table",
            [height, width],
            initializer=tf.zeros_initializer(),
            partitioner=tf.fixed_size_partitioner(parts) if parts else None,
            use_resource=resource,
        )
        pairs = []
        for part in list(table) if parts else [table]:
            rows = int(part.shape[0])
            if sparse:
                ids = tf.range(0, rows, 97)
                gradient = tf.IndexedSlices(tf.ones([len(range(0, rows, 97)), width]), ids)
            else:
                gradient = tf.Variable(
                    tf.ones([rows, width]), collections=["gradients"], use_resource=False
                ).value()
            pairs.append((gradient, part))
        step = tf.train.MomentumOptimizer(1.0, 1.0).apply_gradients(pairs)
    everything = tf.global_variables() + tf.get_collection("gradients")
    return step, [variable.initializer for variable in everything]


@contextlib.contextmanager
def training(sessions, step):
    """Runs `step` over and over in each session. A step that fails fails the test."""
    done = threading.Event()

    def train(session):
        # Until the sums would no longer be exact.
        for _ in range(2500):
            if done.is_set():
                return
            session.run(step)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = [pool.submit(train, session) for session in sessions]
        try:
            yield
        finally:
            done.set()
            for each in running:
                each.result()


def check_rows(prefix):
    counts = tf.train.load_variable(prefix, "table/Momentum")
    table = tf.train.load_variable(prefix, "table")
    assert counts[0, 0] > 0
    assert (counts == counts[:, :1]).all()
    assert (table == -counts * (counts + 1) / 2).all()


@pytest.mark.parametrize(
    ("resource", "parts", "sparse", "sharded", "link"),
    [
        (False, 0, True, True, "tcp"),
        (False, 0, False, False, "shared-memory"),
        (False, 3, True, False, "tcp"),
        (True, 0, True, False, "shared-memory"),
        (True, 0, False, True, "tcp"),
        (True, 3, True, True, "shared-memory"),
    ],
    indirect=["link"],
)
def test_a_nearly_full_ps_saves_consistent_rows(
    tasks, link, tmp_path, resource, parts, sparse, sharded
):
    cluster = tasks.free_cluster(ps=1, worker=1)
    # Less room is left than one part of the table takes.
    ps = serve_limited(tasks, cluster, "61M" if sparse else "88M")
    worker = tasks.serve(cluster, "worker", SHOAL_MEMORY_LIMIT="8M")
    step, initializers = build_model(tf, resource, parts, sparse)
    saver = tf.train.Saver(sharded=sharded)
    chief, *trainers = (
        tasks.session(f"grpc://{worker.address}") for _ in range(3 if sparse else 2)
    )
    for initializer in initializers:
        chief.run(initializer)
    for session in trainers:
        session.run(step)
    before = peak_mib(ps), peak_mib(worker)
    with training(trainers, step):
        prefix = saver.save(chief, f"{tmp_path}/m", write_meta_graph=False)
    check_rows(prefix)
    assert peak_mib(ps) - before[0] < 16
    assert peak_mib(worker) - before[1] < 16


@pytest.mark.parametrize("kind", ["unsharded", "sharded", "delta"])
def test_a_nearly_full_ps_saves_a_mutable_table(tasks, tmp_path, kind):
    cluster = tasks.free_cluster(ps=1, worker=1)
    serve_limited(tasks, cluster, "58M")
    worker = tasks.serve(cluster, "worker", SHOAL_MEMORY_LIMIT="8M")
    first = tf.placeholder(tf.int64, [])
    with tf.device("/job:ps/task:0"):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, [0] * 128, name="t")
        keys = tf.range(first, first + 1024)
        insert = table.insert(keys, tf.tile(keys[:, None], [1, 128]))
    saver = tf.train.Saver(sharded=kind != "unsharded", incremental_save_restore=kind == "delta")
    session = tasks.session(f"grpc://{worker.address}")
    for start in range(0, 32 * 1024, 1024):  # 32 MiB.
        session.run(insert, {first: start})
    prefix = saver.save(session, f"{tmp_path}/m", write_meta_graph=False)
    if kind == "delta":
        prefix = saver.incremental_save(session)
    saved_keys, saved = (tf.train.load_variable(prefix, f"t-{part}") for part in ("keys", "values"))
    assert saved.shape == (32 * 1024, 128)
    assert (saved == saved_keys[:, None]).all()


def save_from_stock(tf, model_source, target, cluster, prefix, resource):
    import threading

    if target is None:
        target = tf.train.Server(cluster, job_name="worker").target
    defined = {}
    exec(model_source, defined)
    step, initializers = defined["build_model"](tf, resource, parts=2, sparse=True)
    saver, done, failures = tf.train.Saver(sharded=True), threading.Event(), []

    def train():
        try:
            for _ in range(2500):
                if not done.is_set():
                    session.run(step)
        except tf.errors.OpError as error:
            failures.append(str(error))

    # Folded zeros would stay on the ps, beside the table that they start.
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    rewrites = config.graph_options.rewrite_options
    rewrites.constant_folding = rewrites.OFF
    with tf.Session(target, config=config) as session:
        for initializer in initializers:
            session.run(initializer)
        session.run(step)
        trainer = threading.Thread(target=train)
        trainer.start()
        try:
            saver.save(session, prefix, write_meta_graph=False)
        finally:
            done.set()
            trainer.join()
    return failures


@pytest.mark.parametrize(
    ("master", "resource"), [("shoal", False), ("shoal", True), ("stock", True)]
)
def test_so_it_does_for_a_stock_client(tasks, stock, tmp_path, master, resource):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = serve_limited(tasks, cluster, "61M")
    target = f"grpc://{ps.address}" if master == "shoal" else None
    source = inspect.getsource(build_model)
    assert stock.run(save_from_stock, source, target, cluster, f"{tmp_path}/m", resource) == []
    check_rows(f"{tmp_path}/m")
