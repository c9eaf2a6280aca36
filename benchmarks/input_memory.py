"""The peak memory of one pass over a file, and over one ten times as large.

RUNNER input_memory.py
"""

import os
import shlex
import subprocess
import sys
import tempfile

import tensorflow.compat.v1 as tf
from jobs import BATCH, click_rows, csv_line, example, next_batch, parse_csv
from workloads import peak_megabytes

COPIES = (10, 100)  # Of a log of 8,192 rows.


def read_once(kind, path):
    """Prints the rows read and this process's peak."""
    if kind == "csv":
        rows = tf.data.TextLineDataset(path).map(lambda line: parse_csv(line)["label"])
    else:
        spec = {"label": tf.io.FixedLenFeature([], tf.int64)}
        records = tf.data.TFRecordDataset(path)
        rows = records.map(lambda record: tf.io.parse_single_example(record, spec)["label"])
    size, count = tf.size(next_batch(rows.shuffle(10_000).batch(BATCH).prefetch(2))), 0
    with tf.Session() as session:
        try:
            while True:
                count += session.run(size)
        except tf.errors.OutOfRangeError:
            print(count, peak_megabytes())


def main():
    runner = shlex.split(os.environ.get("RUNNER", sys.executable))
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "log")
        with tf.io.TFRecordWriter(path) as writer:
            for row in click_rows():
                writer.write(example(row))
        logs = {"csv": b"".join(map(csv_line, click_rows())), "tfrecord": open(path, "rb").read()}
        for kind, log in logs.items():
            for copies in COPIES:
                with open(path, "wb") as file:
                    file.writelines([log] * copies)
                rows, peak = subprocess.check_output([*runner, __file__, kind, path]).split()
                size = len(log) * copies / 1e6
                print(f"{kind}: {int(rows)} rows in {size:.0f} MB, peak {float(peak):.0f} MB")


if __name__ == "__main__":
    read_once(*sys.argv[1:]) if len(sys.argv) > 1 else main()
