"""Mutable tables in checkpoints, which TensorFlow and Shoal read from each other."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.oracle import assert_same


def tables_in_a_checkpoint(tf, prefix, saves, sharded):
    """Fills the tables and saves them, or else restores them; then looks all their keys up."""
    kinds = tf.lookup.experimental
    numbers = np.int64([*range(1, 41), *(np.arange(1, 41) << 32), -7])
    words = np.array([b"word number %d" % n for n in numbers], object)
    pairs, word_pairs = np.stack([numbers, numbers % 7], 1), np.stack([words, words[::-1]], 1)
    rows = np.float32(pairs % 1000)
    with tf.name_scope("scope"):
        tables = [
            (kinds.MutableHashTable(tf.string, tf.int64, -1), words, numbers),
            (kinds.MutableHashTable(tf.int64, tf.float32, [0.0, 0.0], name="rows"), numbers, rows),
            (kinds.DenseHashTable(tf.int64, tf.float32, [0.0, 0.0], 0, -1, 8), numbers, rows),
            (kinds.DenseHashTable(tf.string, tf.int64, 0, "", "$", 8, "words"), words, numbers),
            (
                kinds.DenseHashTable(tf.int64, tf.int64, 0, [0, 0], [0, 1], 8, "pairs"),
                pairs,
                numbers,
            ),
            (
                kinds.DenseHashTable(tf.string, tf.int64, 0, ["", ""], ["$", ""], 8, "two"),
                word_pairs,
                numbers,
            ),
        ]
        kinds.MutableHashTable(tf.string, tf.int64, -1, name="unsaved", checkpoint=False)
    variable = tf.Variable(3.0, name="v")
    saver = tf.train.Saver(sharded=sharded)
    with tf.Session() as session:
        if saves:
            session.run([variable.initializer, [table.insert(*x) for table, *x in tables]])
            session.run([table.remove(keys[:3]) for table, keys, _ in tables])
            saver.save(session, prefix)
        else:
            session.run([table.insert(keys[:1], values[:1]) for table, keys, values in tables])
            saver.restore(session, prefix)
        found = session.run([[table.lookup(keys), table.size()] for table, keys, _ in tables])
        return found, session.run(variable), tf.train.list_variables(prefix)


@pytest.mark.parametrize("sharded", [False, True])
def test_each_reads_what_the_other_saved(stock, tmp_path, sharded):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    wanted = stock.run(tables_in_a_checkpoint, theirs, True, sharded)
    assert_same(tables_in_a_checkpoint(tf, ours, True, sharded), wanted)
    assert_same(stock.run(tables_in_a_checkpoint, ours, False, sharded), wanted)
    with tf.Graph().as_default():
        assert_same(tables_in_a_checkpoint(tf, theirs, False, sharded), wanted)


def test_a_table_alone_under_a_key_and_in_an_imported_graph(tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    tf.identity(table.lookup("a"), "found")
    with tf.Session() as session:
        session.run(table.insert("a", 5))
        prefix = tf.train.Saver({"ids": table}).save(session, str(tmp_path / "model"))
    assert tf.train.list_variables(prefix) == [("ids-keys", [1]), ("ids-values", [1])]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
        assert session.run("found:0") == 5


def test_two_tables_of_one_name_cannot_be_saved():
    for scope in "ab":
        with tf.name_scope(scope):
            tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="ids")
    with pytest.raises(ValueError, match="same name: ids"):
        tf.train.Saver()


def test_a_monitored_session_resumes_with_a_table_on_a_ps(tmp_path):
    for run in (1, 2):
        workers, servers = tf.test.create_local_cluster(1, 2)
        with tf.Graph().as_default(), tf.device(tf.train.replica_device_setter(ps_tasks=2)):
            step = tf.train.get_or_create_global_step()
            tf.get_variable("parts", [4], partitioner=tf.fixed_size_partitioner(2))
            table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
            train = table.insert(tf.assign_add(step, 1), 1)
            size = table.size()
            with tf.train.MonitoredTrainingSession(
                workers[0].target, True, str(tmp_path)
            ) as session:
                session.run(train)
                assert session.run(size) == run
        for server in workers + servers:
            server.stop()


def key_held_twice(tf, prefix, saves):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, 0, -1, -2, 8)
    saver = tf.train.Saver()
    with tf.Session() as session:
        if saves:
            session.run(table.insert(np.int64([1, 9]), np.int64([10, 20])))
            session.run(table.remove(np.int64([1])))
            session.run(table.insert(np.int64([9]), np.int64([30])))
            saver.save(session, prefix)
        saver.restore(session, prefix)
        return session.run([table.lookup(np.int64([9])), table.size()])


def test_of_a_key_that_tensorflow_saved_twice_the_newer_value_counts(stock_2_15, tmp_path):
    prefix = str(tmp_path / "model")
    assert stock_2_15.run(key_held_twice, prefix, True) == [[30], 2]
    assert key_held_twice(tf, prefix, False) == [[30], 1]
