"""Times look-up, sum pooling and Adagrad on 26 embedding tables, and prints one JSON line.

    tfra-env/bin/python table_peers.py tfra [--ps] [--merge]    growing tables, in TFRA
    tf-env/bin/python table_peers.py static [--ps] [--merge]    variables, with ids modulo --rows
    shoal run table_peers.py static [--ps] [--merge]            the same program on Shoal
    shoal run table_peers.py growing [--ps] [--merge]           growing tables, by DeepRec's names
    torch-env/bin/python table_peers.py fbgemm [--rowwise]      FBGEMM, with ids modulo --rows

No batch is used twice, so a growing table keeps meeting new ids. A run fails unless its first
losses match NumPy's and its last are lower. `bytes_per_row` is the growth in resident memory of the
process that holds the tables, over the rows that it gained; a row and its accumulator need 128.
`peak_rss_mb` includes the batches, about 210 MB. Short runs give no useful `bytes_per_row`.
With --ps, stock TensorFlow listens on every interface, so use a private network namespace.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

TABLES, DIM, BATCH, WARMUP, CHECKED = 26, 16, 2048, 10, 4
RATE, FIRST_VALUE, FIRST_ACCUMULATOR, ZIPF = 0.02, 0.01, 0.1, 1.1
VOCABULARIES = np.geomspace(4, 1e7, TABLES)[:, None]
HEAD = np.random.default_rng(0).normal(0, 0.25, (TABLES * DIM, 1)).astype(np.float32)
GROWING = ("tfra", "growing")
WORKER = "/job:worker/task:0"


def make_batch(rng, bag):
    """Returns ids [table, example * bag], spread over all of int64, and labels that follow them."""
    top = (VOCABULARIES + 1) ** (1 - ZIPF)
    ranks = (1 + rng.random((TABLES, BATCH * bag)) * (top - 1)) ** (1 / (1 - ZIPF))
    ids = ranks.astype(np.uint64) * np.uint64(TABLES) + np.arange(TABLES, dtype=np.uint64)[:, None]
    for _ in range(2):  # Each step can be undone, so no two ranks share an id.
        ids *= np.uint64(0x9E3779B97F4A7C15)
        ids ^= ids >> np.uint64(32)
    ids = ids.view(np.int64)
    votes = np.sign(ids).reshape(TABLES, BATCH, bag).sum((0, 2))
    return ids, (votes > np.median(votes)).astype(np.float32)[:, None]


def expected_losses(batches, args):
    keys = np.stack([ids for ids, _ in batches])
    if args.engine not in GROWING:
        keys = keys % args.rows + np.arange(TABLES)[:, None] * args.rows
    distinct, slots = np.unique(keys, return_inverse=True)
    values = np.full((len(distinct), DIM), FIRST_VALUE)
    squares = np.full_like(values, FIRST_ACCUMULATOR)
    head, losses = HEAD.reshape(TABLES, 1, 1, DIM), []
    for rows, (_, labels) in zip(slots.reshape(-1, TABLES, BATCH, args.bag), batches):
        logits = (values[rows] * head).sum((0, 2, 3))[:, None]
        losses.append(np.sum(np.logaddexp(0, logits) - labels * logits))
        gradient = np.zeros_like(values)
        np.add.at(gradient, rows, (1 / (1 + np.exp(-logits)) - labels)[:, :, None] * head)
        squares += np.mean(gradient**2, 1, keepdims=True) if args.rowwise else gradient**2
        values -= RATE / args.bag * gradient / np.sqrt(squares)
    return losses


def memory(pids, field):
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def import_tensorflow(engine):
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    tf.enable_resource_variables()
    if engine != "tfra":
        return tf, None
    from tensorflow_recommenders_addons import dynamic_embedding  # A ps needs its ops too.

    return tf, dynamic_embedding


def on_tensorflow(args):
    """Returns functions that make the tables, run a step and count the rows."""
    tf, tfra = import_tensorflow(args.engine)
    server = tf.train.Server(args.cluster, "worker", 0) if args.ps else None
    count = 1 if args.merge else TABLES
    share, pooled, sizes = TABLES // count, [], []
    where = np.argwhere(np.ones((share * BATCH, args.bag)))
    with tf.device(WORKER if args.ps else "/cpu:0"):
        ids = tf.placeholder(tf.int64, [TABLES, BATCH * args.bag])
        labels = tf.placeholder(tf.float32, [BATCH, 1])
        offsets = np.arange(TABLES)[:, None] % share * args.rows
        keys = ids if args.engine in GROWING else ids % args.rows + offsets
        for index, column in enumerate(tf.unstack(tf.reshape(keys, [count, -1]))):
            name, bags = f"table{index}", tf.SparseTensor(where, column, [share * BATCH, args.bag])
            home = f"/job:ps/task:{index % args.ps}" if args.ps else "/cpu:0"
            if tfra:
                table = tfra.get_variable(name, dim=DIM, devices=[home], initializer=FIRST_VALUE)
                rows = tfra.embedding_lookup_sparse(table, bags, None, name=name, combiner="sum")
                sizes.append(table.size())
            elif args.engine == "growing":
                with tf.device(home):
                    start = tf.constant_initializer(FIRST_VALUE)
                    table = tf.get_embedding_variable(name, DIM, initializer=start)
                rows = tf.nn.embedding_lookup_sparse(table, bags, None, combiner="sum")
                sizes.append(table.get_dynamic_shape()[0])
            else:
                with tf.device(home):
                    table = tf.Variable(tf.fill([share * args.rows, DIM], FIRST_VALUE), name=name)
                rows = tf.nn.embedding_lookup_sparse(table, bags, None, combiner="sum")
                sizes.append(tf.constant(share * args.rows))
            pooled += tf.split(rows, share) if args.merge else [rows]
        logits = tf.matmul(tf.concat(pooled, 1), HEAD)
        loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits))
        optimizer = tf.train.AdagradOptimizer(RATE / args.bag, FIRST_ACCUMULATOR)
        train = (tfra.DynamicEmbeddingOptimizer(optimizer) if tfra else optimizer).minimize(loss)
    session = tf.Session(server.target if server else "")
    session.list_devices()  # Waits for the ps.
    return (
        lambda: session.run([tf.global_variables_initializer(), tf.local_variables_initializer()]),
        lambda *batch: session.run([loss, train], dict(zip([ids, labels], batch)))[0],
        lambda server=server: int(sum(session.run(sizes))),  # Keeps the server alive.
    )


def on_fbgemm(args):
    import fbgemm_gpu.split_table_batched_embeddings_ops_training as tbe
    import torch

    head, offsets = torch.from_numpy(HEAD), torch.arange(TABLES * BATCH + 1) * args.bag
    spec = (args.rows, DIM, tbe.EmbeddingLocation.HOST, tbe.ComputeDevice.CPU)
    rule = tbe.OptimType.EXACT_ROWWISE_ADAGRAD if args.rowwise else tbe.OptimType.EXACT_ADAGRAD
    tables = None

    def start():
        nonlocal tables
        tables = tbe.SplitTableBatchedEmbeddingBagsCodegen(
            [spec] * TABLES,
            optimizer=rule,
            learning_rate=RATE / args.bag,
            pooling_mode=tbe.PoolingMode.SUM,
        )
        for values, state in zip(tables.split_embedding_weights(), tables.split_optimizer_states()):
            values.fill_(FIRST_VALUE)
            state[0].fill_(FIRST_ACCUMULATOR)

    def step(ids, labels):
        logits = tables(torch.from_numpy(ids).view(-1) % args.rows, offsets) @ head
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, torch.from_numpy(labels), reduction="sum"
        )
        loss.backward()  # The update is part of the backward pass.
        return loss.item()

    return start, step, lambda: TABLES * args.rows


def measure(args, holder):
    rng = np.random.default_rng(1)
    batches = [make_batch(rng, args.bag) for _ in range(WARMUP + args.steps)]
    start, step, count_rows = (on_fbgemm if args.engine == "fbgemm" else on_tensorflow)(args)
    first_bytes, first_rows = memory(holder, "VmRSS"), 0
    start()
    losses, times = [step(*batch) for batch in batches[:WARMUP]], []
    if args.engine in GROWING:  # Leaves out what the first steps allocate besides rows.
        first_rows, first_bytes = count_rows(), memory(holder, "VmRSS")
    for batch in batches[WARMUP:]:
        begin = time.perf_counter()
        losses.append(step(*batch))
        times.append((time.perf_counter() - begin) * 1e3)
    grown, rows = memory(holder, "VmRSS") - first_bytes, count_rows()
    result = {name: value for name, value in vars(args).items() if value and name != "cluster"}
    result["median_ms"], result["p99_ms"] = np.percentile(times, [50, 99]).round(3)
    result["mean_ms"] = np.mean(times).round(3)
    result["peak_rss_mb"] = memory([os.getpid()], "VmHWM") >> 20
    result["ps_peak_rss_mb"] = memory(holder, "VmHWM") >> 20 if args.ps else None
    result["rows"], result["bytes_per_row"] = rows, round(grown / (rows - first_rows), 1)
    result["loss"] = [round(float(loss) / BATCH, 4) for loss in (losses[0], losses[-1])]
    np.testing.assert_allclose(losses[:CHECKED], expected_losses(batches[:CHECKED], args), 1e-4)
    assert losses[-1] < 0.95 * losses[0], "the model did not learn"
    print(json.dumps(result))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine", choices=[*GROWING, "static", "fbgemm"])
    parser.add_argument("--ps", type=int, nargs="?", const=1, help="hold the tables on 1 or N ps")
    parser.add_argument("--merge", action="store_true", help="put all features in one table")
    parser.add_argument("--rowwise", action="store_true", help="keep one accumulator for a row")
    parser.add_argument("--steps", type=int, default=500, help="how many steps are timed")
    parser.add_argument("--bag", type=int, default=1, help="ids that an example has in a table")
    parser.add_argument("--rows", type=int, default=200_000, help="the size of a fixed table")
    parser.add_argument("--cluster", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--task", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if (args.ps or args.merge) if args.engine == "fbgemm" else args.rowwise:
        parser.error("--rowwise is for fbgemm, and --ps and --merge are for the others")
    if args.cluster:
        return import_tensorflow(args.engine)[0].train.Server(args.cluster, "ps", args.task).join()
    if not args.ps:
        return measure(args, [os.getpid()])
    with contextlib.ExitStack() as stack:
        ports = [socket.create_server(("127.0.0.1", 0)) for _ in range(args.ps + 1)]
        worker, *ps = [f"127.0.0.1:{stack.enter_context(x).getsockname()[1]}" for x in ports]
    args.cluster = {"ps": ps, "worker": [worker]}
    command = [sys.executable, __file__, args.engine, "--cluster", json.dumps(args.cluster)]
    with contextlib.ExitStack() as stack:
        processes = [subprocess.Popen([*command, "--task", str(task)]) for task in range(args.ps)]
        for process in processes:
            stack.callback(stack.enter_context(process).kill)
        return measure(args, [process.pid for process in processes])


if __name__ == "__main__":
    main()
