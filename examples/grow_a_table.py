"""Trains one click model twice: on a table that grows, and on a hashed one of the same memory.

Ids are spread over all of int64, and each has a hidden appeal. In the hashed table, ids that fall
into one row must share it. The clicks are synthetic.

Run it with: python examples/grow_a_table.py
"""

import argparse
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

import shoal.v1 as tf

WIDTH = 8
BATCH = 2048
# A row's floats and Adagrad's. A growing table adds its key, count, step and index entry.
FIXED_ROW_BYTES = 2 * 4 * WIDTH
GROWING_ROW_BYTES = FIXED_ROW_BYTES + 50

Batch = tuple[npt.NDArray[np.int64], npt.NDArray[np.float32]]


def make_batches(num_ids: int, count: int) -> list[Batch]:
    random = np.random.default_rng(0)
    ids = random.integers(-(2**63), 2**63, num_ids)
    appeal = random.normal(0, 2, num_ids)
    drawn = (num_ids * random.random((count, BATCH)) ** 2).astype(int)
    clicks = random.random(drawn.shape) < 1 / (1 + np.exp(-appeal[drawn]))
    return list(zip(ids[drawn], clicks.astype(np.float32), strict=True))


def held_out_auc(look_up: Callable[[tf.Tensor], tf.Tensor], batches: list[Batch]) -> float:
    """Trains on all but the last ten batches, and scores those."""
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        ids, clicks = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None])
        logits = tf.reduce_sum(look_up(ids), 1)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=clicks, logits=logits)
        train = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(losses))
        _, auc = tf.metrics.auc(clicks, tf.sigmoid(logits))
        with tf.train.MonitoredSession() as session:
            for batch in batches[:-10]:
                session.run(train, {ids: batch[0], clicks: batch[1]})
            scores = [session.run(auc, {ids: x, clicks: y}) for x, y in batches[-10:]]
    return float(scores[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ids", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    batches = make_batches(args.ids, args.steps + 10)
    memory = args.ids * GROWING_ROW_BYTES

    def growing(ids: tf.Tensor) -> tf.Tensor:
        options = tf.EmbeddingVariableOption(max_bytes=memory)
        start = tf.zeros_initializer()
        table = tf.get_embedding_variable("table", WIDTH, initializer=start, ev_option=options)
        return tf.nn.embedding_lookup(table, ids)

    def hashed(ids: tf.Tensor) -> tf.Tensor:
        rows = memory // FIXED_ROW_BYTES
        table = tf.get_variable("table", [rows, WIDTH], initializer=tf.zeros_initializer())
        return tf.nn.embedding_lookup(table, ids % rows)

    for look_up in (hashed, growing):
        auc = held_out_auc(look_up, batches)
        print(f"A {look_up.__name__} table in {memory / 1e6:.1f} MB: held-out AUC {auc:.3f}")


if __name__ == "__main__":
    main()
