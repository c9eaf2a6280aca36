"""A click model whose embedding tables are partitioned over three parameter servers.

An example is a user and a bag of one to four items; the clicks are synthetic. Only the rows that a
batch names travel, so a step costs the same whatever --users and --items are.

Run it with: python examples/train_clicks.py [--checkpoint-dir DIR]
"""

import argparse
from typing import Any

import numpy as np

import shoal.v1 as tf

PS_TASKS = 3
WIDTH = 8
LARGEST_BAG = 4


class Clicks:
    """A few users and items are very common, and each has a hidden appeal."""

    def __init__(self, users: int, items: int) -> None:
        self.random = np.random.default_rng(0)
        self.user_appeal = self.random.normal(0, 1.5, users)
        self.item_appeal = self.random.normal(0, 2.0, items)

    def batch(self, size: int) -> tuple[Any, tf.SparseTensorValue, Any]:
        users = self.random.zipf(1.3, size) % len(self.user_appeal)
        items = self.random.zipf(1.3, (size, LARGEST_BAG)) % len(self.item_appeal)
        in_bag = np.arange(LARGEST_BAG) <= self.random.integers(LARGEST_BAG, size=(size, 1))
        odds = self.user_appeal[users] + self.item_appeal[items].mean(axis=1, where=in_bag)
        clicked = self.random.random(size) < 1 / (1 + np.exp(-odds))
        bags = tf.SparseTensorValue(np.argwhere(in_bag), items[in_bag], items.shape)
        return users, bags, clicked


def table(name: str, rows: int) -> Any:
    return tf.get_variable(
        name,
        [rows, WIDTH],
        initializer=tf.truncated_normal_initializer(stddev=0.05),
        partitioner=tf.fixed_size_partitioner(PS_TASKS),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint-dir", help="saves here, and resumes from here")
    args = parser.parse_args()

    (worker,), _ps = tf.test.create_local_cluster(num_workers=1, num_ps=PS_TASKS)
    tf.set_random_seed(0)
    with tf.device(tf.train.replica_device_setter(PS_TASKS)):
        inputs = users, bags, clicked = (
            tf.placeholder(tf.int64, [None]),
            tf.sparse_placeholder(tf.int64),
            tf.placeholder(tf.float32, [None]),
        )
        features = [
            tf.nn.embedding_lookup(table("users", args.users), users, "div"),
            tf.nn.embedding_lookup_sparse(table("items", args.items), bags, None, "div"),
        ]
        hidden = tf.layers.dense(tf.concat(features, 1), 16, tf.nn.relu)
        logits = tf.squeeze(tf.layers.dense(hidden, 1), 1)
        loss = tf.losses.sigmoid_cross_entropy(clicked, logits)
        step = tf.train.get_or_create_global_step()
        train = tf.train.AdagradOptimizer(0.3, 0.01).minimize(loss, step)
    _, auc = tf.metrics.auc(clicked, tf.sigmoid(logits))

    data = Clicks(args.users, args.items)
    held_out = tf.train.FinalOpsHook([step, auc], {inputs: data.batch(10_000)})
    hooks = [tf.train.StopAtStepHook(num_steps=args.steps), held_out]
    with tf.train.MonitoredTrainingSession(
        worker.target, checkpoint_dir=args.checkpoint_dir, hooks=hooks
    ) as session:
        while not session.should_stop():
            session.run(train, {inputs: data.batch(256)})
    print("After {} steps, the held-out AUC is {:.3f}".format(*held_out.final_ops_values))


if __name__ == "__main__":
    main()
