"""Faults that other systems' growing tables have had.

Their exports, which TensorFlow cannot load, are in test_table_exports.py. Slots that disagree with
their rows, and memory that is not given back, need other processes: see cluster/.
"""

import concurrent.futures
import threading

import numpy as np
import pytest

import shoal.v1 as tf
from support.growing import ODD_KEYS, Counting, new_table, rows_of
from support.saving import contents, file_size_limit, started


def test_negative_keys_are_looked_up_and_saved(tmp_path):
    model, saver = Counting(shards=3), tf.train.Saver()
    keys = [*ODD_KEYS, *range(-2500, 0, 7)]
    with started() as session:
        model.update(session, np.unique(keys))
        before, prefix = model.state(session), saver.save(session, tmp_path / "model")
    with tf.Session() as session:
        saver.restore(session, prefix)
        assert model.state(session) == before
        assert (model.read(session, keys) == -1).all()


def test_a_delta_is_loaded_whole_on_restore(tmp_path):
    model = Counting(filter_option=tf.CounterFilter(2))
    saver = tf.train.Saver(incremental_save_restore=True)
    with started() as session:
        model.update(session, [1, 1, 2])
        saver.save(session, tmp_path / "model")
        for keys in ([2, 3], [1, 4, 4]):
            model.update(session, keys)
            saver.incremental_save(session)
        before = model.state(session)
    with tf.Session() as session:
        saver.restore(session, tf.train.latest_checkpoint(tmp_path))
        assert model.state(session) == before
        assert session.run(model.table.get_frequency([3])) == [1]


def in_threads(count, function):
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def test_eviction_goes_on_beside_asynchronous_training():
    model = Counting(shards=2, evict_option=tf.GlobalStepEvict(3), max_bytes=1 << 20)
    evict = model.table.evict()
    with started() as session:

        def work(number):
            random = np.random.default_rng(number)
            batches = (np.unique(random.integers(-30_000, 30_000, 500)) for _ in range(150))
            return [
                model.update(session, keys) if number else session.run(evict) for keys in batches
            ]

        assert sum(in_threads(4, work)[0]) > 0
        session.run(evict)
        assert model.assert_is_consistent(session) > 0


def test_threads_that_insert_the_same_keys_neither_hang_nor_lose_an_update():
    model = Counting()
    with started() as session:

        def work(_):
            for first in range(0, 100_000, 1000):
                model.update(session, range(first, first + 1000))

        in_threads(4, work)
        assert model.assert_is_consistent(session) == 100_000
        assert set(rows_of(session, model.slot).values()) == {(4, 4)}


def test_a_shared_table_counts_the_keys_of_all_its_columns():
    columns = [tf.feature_column.categorical_column_with_embedding(k, tf.int64) for k in "ab"]
    shared = tf.feature_column.shared_embedding_columns(columns, 2)
    out = tf.feature_column.input_layer({"a": [[1, 1], [2, 1]], "b": [[1, 3], [3, 3]]}, shared)
    train = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(out))
    [table] = tf.trainable_variables()
    with started() as session:
        session.run(train)
        assert session.run(table.get_frequency([1, 2, 3])).tolist() == [4, 1, 3]


def test_a_table_is_not_ready_before_its_restore_has_ended(tmp_path):
    model, saver = Counting(), tf.train.Saver()
    count, is_ready = model.table.get_dynamic_shape()[0], model.table.is_initialized()
    with started() as session:
        model.update(session, range(300_000))
        prefix = saver.save(session, tmp_path / "model")
    with tf.Session() as session:
        restoring = threading.Thread(target=saver.restore, args=(session, prefix))
        restoring.start()
        while not session.run(is_ready) and restoring.is_alive():
            pass
        assert session.run(count) == 300_000
        restoring.join()


def test_a_table_that_a_checkpoint_lacks_is_an_error(tmp_path):
    table = new_table("saved", shards=2)
    with started() as session:
        prefix = tf.train.Saver().save(session, tmp_path / "model")
        other = new_table("other")
        with pytest.raises(tf.errors.NotFoundError, match="other-keys not found"):
            tf.train.Saver([other]).restore(session, prefix)
        assert not session.run(other.is_initialized())
        tf.train.AdagradOptimizer(1.0).minimize(table.sparse_read([1]), var_list=[table])
        with pytest.raises(tf.errors.NotFoundError, match="/Adagrad-keys not found"):
            tf.train.Saver(tf.global_variables("saved")).restore(session, prefix)


def test_a_table_that_cannot_be_written_fails_the_save(tmp_path):
    model, saver = Counting(), tf.train.Saver(incremental_save_restore=True)
    with started() as session:
        saver.save(session, tmp_path / "model", write_meta_graph=False)
        model.update(session, range(100_000))
        before = contents(tmp_path)
        with file_size_limit(100_000):
            with pytest.raises(tf.errors.ResourceExhaustedError):
                saver.incremental_save(session)
            with pytest.raises(tf.errors.ResourceExhaustedError):
                saver.save(session, tmp_path / "next", write_meta_graph=False)
        assert contents(tmp_path) == before
        delta, state = saver.incremental_save(session), model.state(session)
    with tf.Session() as session:
        saver.restore(session, delta)
        assert model.state(session) == state


def test_each_table_of_a_group_has_its_own_combiner():
    tables = [new_table(name, initializer=tf.ones_initializer()) for name in "ab"]
    ids = tf.SparseTensor([[0, 0], [0, 1]], np.int64([4, -4]), [2, 2])
    pooled = tf.nn.group_embedding_lookup_sparse(tables, [ids, ids], ["sum", "mean"])
    plain = tf.nn.group_embedding_lookup(tables, [[1], [[2, 3]]])
    with started() as session:
        assert [rows.tolist() for rows in session.run(pooled)] == [
            [[2, 2], [0, 0]],
            [[1, 1], [0, 0]],
        ]
        assert [rows.shape for rows in session.run(plain)] == [(1, 2), (1, 2, 2)]
