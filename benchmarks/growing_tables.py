"""How a growing table's costs depend on its size, and what a delta costs beside a full save.

    shoal run growing_tables.py [--millions 5 50] [--folder DIR]

Each table has rows of 16 floats and Adagrad's accumulator, so 50 million take about 8 GB. A step
looks up and updates 16,384 keys drawn evenly from all of them. The tables take turns.
"""

import argparse
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

DIM, BATCH, ROUNDS = 16, 16_384, 7


def seconds(work: Callable[[], object]) -> float:
    begin = time.perf_counter()
    work()
    return time.perf_counter() - begin


class Table:
    def __init__(self, rows: int) -> None:
        self.rows, self._random = rows, np.random.default_rng(0)
        with tf.Graph().as_default():
            self._keys = tf.placeholder(tf.int64, [None])
            found = tf.nn.embedding_lookup(tf.get_embedding_variable("table", DIM), self._keys)
            self._train = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(found))
            self.saver = tf.train.Saver(max_to_keep=1, incremental_save_restore=True)
            self.session = tf.Session()
            self.session.run(tf.global_variables_initializer())
        for first in range(0, rows, 100_000):
            self.update(np.arange(first, min(first + 100_000, rows)))

    def update(self, numbers: np.ndarray) -> float:
        """Spreads the numbers over all of int64, and times their step."""
        keys = (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)
        return seconds(lambda: self.session.run(self._train, {self._keys: keys}))

    def median_step(self) -> float:
        batches = self._random.integers(self.rows, size=[50, BATCH])
        return statistics.median(map(self.update, batches))


def compare_sizes(small: Table, large: Table) -> None:
    rounds = [(small.median_step(), large.median_step()) for _ in range(ROUNDS)]
    for table, times in zip((small, large), zip(*rounds, strict=True), strict=True):
        print(f"A step on {table.rows:,} rows: {statistics.median(times) * 1e3:.3f} ms")
    print(f"Ratio: {statistics.median(b / a for a, b in rounds):.2f}")


def compare_saves(table: Table, folder: pathlib.Path) -> None:
    def stored() -> int:
        return sum(path.stat().st_size for path in folder.iterdir())

    def save() -> None:
        table.saver.save(table.session, folder / "model", write_meta_graph=False)

    shares = []
    for first in range(3):
        full_seconds, full_bytes = seconds(save), stored()
        table.update(np.arange(first, table.rows, 100))
        delta_seconds = seconds(lambda: table.saver.incremental_save(table.session))
        delta_bytes = stored() - full_bytes
        shares.append((delta_bytes / full_bytes, delta_seconds / full_seconds))
        print(f"A full save: {full_bytes / 1e6:.0f} MB in {full_seconds:.2f} s;", end=" ")
        print(f"a delta of 1%: {delta_bytes / 1e6:.1f} MB in {delta_seconds:.3f} s")
    of_bytes, of_time = np.median(shares, 0)
    print(f"The delta takes {of_bytes:.1%} of the bytes and {of_time:.1%} of the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=float, nargs=2, default=[5, 50], help="the two sizes")
    parser.add_argument("--folder", help="where to save the smaller table")
    args = parser.parse_args()
    small, large = (Table(int(millions * 1e6)) for millions in args.millions)
    compare_sizes(small, large)
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        compare_saves(small, pathlib.Path(folder))


if __name__ == "__main__":
    main()
