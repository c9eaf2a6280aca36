"""What the tests of growing tables share."""

import numpy as np

import shoal.v1 as tf

LEAST, GREATEST = -(2**63), 2**63 - 1
ODD_KEYS = np.array([0, 1, -1, -2, 999, 1000, -1000, -1001, LEAST, LEAST + 1, GREATEST, 2**32])


def new_table(name="t", dim=2, shards=0, initializer=None, **options):
    return tf.get_embedding_variable(
        name,
        dim,
        initializer=initializer or tf.zeros_initializer(),
        partitioner=tf.fixed_size_partitioner(shards) if shards else None,
        ev_option=tf.EmbeddingVariableOption(**options),
    )


def rows_of(session, table):
    keys, values, _, _ = session.run(table.export())
    assert len(set(keys.tolist())) == len(keys)
    return dict(zip(keys.tolist(), map(tuple, values.tolist()), strict=True))


class Counting:
    """A model whose step gives each of its keys the gradient 1, once for each appearance.

    After n such updates with a momentum of 1, a row holds -n(n+1)/2 and its slot holds n.
    """

    def __init__(self, **table_options):
        self.step = tf.train.get_or_create_global_step()
        self.table = new_table(**table_options)
        self.keys = tf.placeholder(tf.int64, [None])
        self.rows = tf.nn.embedding_lookup(self.table, self.keys)
        optimizer = tf.train.MomentumOptimizer(1.0, 1.0)
        self.train = optimizer.minimize(tf.reduce_sum(self.rows), self.step)
        self.slot = optimizer.get_slot(self.table, "momentum")

    def update(self, session, keys):
        session.run(self.train, {self.keys: keys})

    def read(self, session, keys):
        return session.run(self.rows, {self.keys: keys})

    def state(self, session):
        """Everything that a restore must bring back."""
        keys, _, versions, counts = session.run(self.table.export())
        usage = zip(versions.tolist(), counts.tolist(), strict=True)
        return (
            int(session.run(self.step)),
            rows_of(session, self.table),
            rows_of(session, self.slot),
            dict(zip(keys.tolist(), usage, strict=True)),
        )

    def assert_is_consistent(self, session):
        _, rows, slots, usage = self.state(session)
        assert rows.keys() == slots.keys()
        for key, (_, n) in usage.items():
            assert set(slots[key]) == {n} and set(rows[key]) == {-n * (n + 1) / 2}, key
        return len(rows)
