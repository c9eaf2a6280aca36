"""Times saving and restoring a sharded model, on stock TensorFlow and on Shoal in turn.

python benchmarks/checkpoints.py --peer "tf-env/bin/python" --ours "shoal run" --directory /data
"""

import argparse
import json
import os
import resource
import shlex
import statistics
import subprocess
import tempfile
import time

ROWS, COLUMNS, PARTS = 1 << 21, 64, 8  # 512 MiB of float32.
REPEATS = 5


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def median_seconds(action):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def sync_files(directory):
    for entry in os.scandir(directory):
        with open(entry.path, "rb") as file:
            os.fsync(file.fileno())


def measure(directory):
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)

    def model(parts):
        with tf.container(f"parts{parts}"), tf.device(tf.train.replica_device_setter(ps_tasks=2)):
            table = tf.get_variable(
                "table",
                [ROWS, COLUMNS],
                initializer=tf.random_uniform_initializer(seed=1),
                partitioner=tf.fixed_size_partitioner(parts),
            )
        sample = tf.nn.embedding_lookup(table, list(range(0, ROWS, 1009)), partition_strategy="div")
        return tf.train.Saver(sharded=True, max_to_keep=1), sample

    path, prefixes, results = os.path.join(directory, "model"), [], {}
    with tf.Graph().as_default(), tf.Session(worker.target) as sess:
        saver, sample = model(PARTS)
        for variable in tf.global_variables():
            sess.run(variable.initializer)
        saved, before = sess.run(sample), peak_megabytes()

        def save():
            prefixes.append(saver.save(sess, path, len(prefixes), write_meta_graph=False))

        # Stock leaves its files in the page cache, whereas Shoal's save always syncs them.
        results["save and sync, s"] = median_seconds(lambda: (save(), sync_files(directory)))
        results["save, s"] = median_seconds(save)
        results["rise in peak memory while saving, MB"] = peak_megabytes() - before
        sync_files(directory)
        results["restore from the page cache, s"] = median_seconds(
            lambda: saver.restore(sess, prefixes[-1])
        )
        assert (sess.run(sample) == saved).all()
    with tf.Graph().as_default(), tf.Session(worker.target) as sess:
        saver, sample = model(3)
        results["restore into 3 parts, s"] = median_seconds(
            lambda: saver.restore(sess, prefixes[-1])
        )
        assert (sess.run(sample) == saved).all()
    return results


def run_on(command, directory):
    line = [*shlex.split(command), __file__, "--directory", directory]
    done = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python with stock TensorFlow; without it, only measure")
    parser.add_argument("--ours", default="shoal run")
    parser.add_argument("--directory", default=tempfile.gettempdir(), help="on the disk to test")
    options = parser.parse_args()
    if options.peer is None:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            print(json.dumps(measure(directory)))
        return
    theirs, ours = (run_on(engine, options.directory) for engine in (options.peer, options.ours))
    print(f"{'':40}{'stock':>9}{'Shoal':>9}{'ratio':>8}")
    for name in ours:
        ratio = f"{theirs[name] / ours[name]:8.2f}" if name.endswith(", s") else ""
        print(f"{name:40}{theirs[name]:9.3f}{ours[name]:9.3f}{ratio}")


if __name__ == "__main__":
    main()
