"""A click model that trains from CSV files, with its embeddings over three parameter servers.

A line is a click, a user and a bag of one to four items: "1,17,3|250". The clicks are synthetic.
Only the rows that a batch names travel, so a step costs the same whatever --users and --items are.

Run it with: python examples/train_clicks.py [--checkpoint-dir DIR]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import shoal.v1 as tf

PS_TASKS = 3
WIDTH = 8
LARGEST_BAG = 4
LINES_PER_FILE = 25_000
TRAINING_FILES = 8


def write_clicks(folder: Path, num_users: int, num_items: int) -> None:
    """A few users and items are very common, and each has a hidden appeal."""
    random = np.random.default_rng(0)
    user_appeal, item_appeal = random.normal(0, 1.5, num_users), random.normal(0, 2.0, num_items)
    for name in ["held-out", *(f"train-{part}" for part in range(TRAINING_FILES))]:
        users = random.zipf(1.3, LINES_PER_FILE) % num_users
        items = random.zipf(1.3, (LINES_PER_FILE, LARGEST_BAG)) % num_items
        sizes = random.integers(1, LARGEST_BAG + 1, LINES_PER_FILE)
        in_bag = np.arange(LARGEST_BAG) < sizes[:, None]
        odds = user_appeal[users] + item_appeal[items].mean(axis=1, where=in_bag)
        clicks = random.random(LINES_PER_FILE) < 1 / (1 + np.exp(-odds))
        with open(folder / f"{name}.csv", "w") as file:
            for click, user, bag, size in zip(clicks, users, items.tolist(), sizes, strict=True):
                print(int(click), user, "|".join(map(str, bag[:size])), sep=",", file=file)


def parse(lines: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.SparseTensor]:
    clicks, users, items = tf.io.decode_csv(lines, [[0.0], [0], [""]])
    words = tf.string_split(items, "|")
    ids = tf.strings.to_number(words.values, tf.int64)
    return clicks, users, tf.SparseTensor(words.indices, ids, words.dense_shape)


def table(name: str, rows: int) -> Any:
    return tf.get_variable(
        name,
        [rows, WIDTH],
        initializer=tf.truncated_normal_initializer(stddev=0.05),
        partitioner=tf.fixed_size_partitioner(PS_TASKS),
    )


def predict(lines: tf.data.Dataset, args: argparse.Namespace) -> tuple[tf.Tensor, tf.Tensor]:
    """The clicks and the logits of the next batch of `lines`."""
    batches = lines.map(parse).prefetch(tf.data.experimental.AUTOTUNE)
    clicks, users, bags = tf.data.make_one_shot_iterator(batches).get_next()
    with tf.variable_scope("", reuse=tf.AUTO_REUSE):
        features = [
            tf.nn.embedding_lookup(table("users", args.users), users, "div"),
            tf.nn.embedding_lookup_sparse(table("items", args.items), bags, None, "div"),
        ]
        hidden = tf.layers.dense(tf.concat(features, 1), 16, tf.nn.relu, name="dense")
        return clicks, tf.squeeze(tf.layers.dense(hidden, 1, name="dense_1"), 1)


def train(folder: Path, args: argparse.Namespace) -> None:
    (worker,), _ps = tf.test.create_local_cluster(num_workers=1, num_ps=PS_TASKS)
    tf.set_random_seed(0)
    with tf.device(tf.train.replica_device_setter(PS_TASKS)):
        files = tf.data.Dataset.list_files(str(folder / "train-*.csv"))
        lines = tf.data.TextLineDataset(files).shuffle(10_000).repeat().batch(512)
        loss = tf.losses.sigmoid_cross_entropy(*predict(lines, args))
        step = tf.train.get_or_create_global_step()
        update = tf.train.AdagradOptimizer(0.3, 0.01).minimize(loss, step)

        held_out = tf.data.TextLineDataset(str(folder / "held-out.csv")).batch(LINES_PER_FILE)
        clicks, logits = predict(held_out, args)
    _, auc = tf.metrics.auc(clicks, tf.sigmoid(logits))

    at_end = tf.train.FinalOpsHook([step, auc])
    hooks = [tf.train.StopAtStepHook(num_steps=args.steps), at_end]
    with tf.train.MonitoredTrainingSession(
        worker.target, checkpoint_dir=args.checkpoint_dir, hooks=hooks
    ) as session:
        while not session.should_stop():
            session.run(update)
    print("After {} steps, the held-out AUC is {:.3f}".format(*at_end.final_ops_values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint-dir", help="saves here, and resumes from here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_clicks(Path(folder), args.users, args.items)
        train(Path(folder), args)


if __name__ == "__main__":
    main()
