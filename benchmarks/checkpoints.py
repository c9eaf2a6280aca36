"""Times saving and restoring a sharded model, on stock TensorFlow and on Shoal in turn, and a plain
copy of its files.

python benchmarks/checkpoints.py --peer "tf-env/bin/python" --ours "shoal run" --directory /data
"""

import argparse
import glob
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

COLUMNS, PARTS = 64, 8


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def sync_files(directory: str) -> None:
    for entry in os.scandir(directory):
        with open(entry.path, "rb") as file:
            os.fsync(file.fileno())


def copy_and_sync(directory: str) -> None:
    for path in glob.glob(glob.escape(directory) + "/*.data-*"):
        shutil.copyfile(path, path + ".copy")
    sync_files(directory)


def measure(directory: str, gigabytes: float) -> dict[str, float]:
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
    rows = int(gigabytes * 1e9) // (4 * COLUMNS)

    def model(parts: int) -> tuple[Any, Any]:
        with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
            table = tf.get_variable(
                "table",
                [rows, COLUMNS],
                initializer=tf.random_uniform_initializer(seed=1),
                partitioner=tf.fixed_size_partitioner(parts),
            )
        sample = tf.nn.embedding_lookup(table, list(range(0, rows, 1009)), partition_strategy="div")
        return tf.train.Saver(sharded=True), sample

    path, results = os.path.join(directory, "model"), {}
    with tf.Graph().as_default(), tf.Session(worker.target) as sess:
        saver, sample = model(PARTS)
        for variable in tf.global_variables():
            sess.run(variable.initializer)
        saved, before = sess.run(sample), peak_megabytes()
        # Stock leaves its files in the page cache, whereas Shoal's save always syncs them.
        results["save, s"] = seconds(lambda: saver.save(sess, path, write_meta_graph=False))
        results["save and sync, s"] = results["save, s"] + seconds(lambda: sync_files(directory))
        results["rise in peak memory while saving, MB"] = peak_megabytes() - before
    for parts in (PARTS, 3):
        tf.Session.reset(worker.target)
        with tf.Graph().as_default(), tf.Session(worker.target) as sess:
            saver, sample = model(parts)
            name = f"restore into {parts} parts from the page cache, s"
            results[name] = seconds(lambda: saver.restore(sess, path))
            assert (sess.run(sample) == saved).all()
    tf.Session.reset(worker.target)
    results["copy the files and sync, s"] = seconds(lambda: copy_and_sync(directory))
    return results


def run_on(command: str, options: argparse.Namespace) -> Any:
    flags = ["--directory", options.directory, "--gigabytes", str(options.gigabytes)]
    output = subprocess.check_output([*shlex.split(command), __file__, *flags], text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python with stock TensorFlow; without it, only measure")
    parser.add_argument("--ours", default="shoal run")
    parser.add_argument("--directory", default=tempfile.gettempdir(), help="on the disk to test")
    parser.add_argument("--gigabytes", type=float, default=4, help="the model's size")
    parser.add_argument("--rounds", type=int, default=3, help="figures are medians of these")
    options = parser.parse_args()
    if options.peer is None:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            print(json.dumps(measure(directory, options.gigabytes)))
        return
    engines = (options.peer, options.ours)
    rounds = [[run_on(engine, options) for engine in engines] for _ in range(options.rounds)]
    theirs, ours = (
        {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        for runs in zip(*rounds)
    )
    print(f"{'':50}{'stock':>9}{'Shoal':>9}{'ratio':>8}")
    for name in ours:
        ratio = f"{theirs[name] / ours[name]:8.2f}" if name.endswith(", s") else ""
        print(f"{name:50}{theirs[name]:9.3f}{ours[name]:9.3f}{ratio}")


if __name__ == "__main__":
    main()
