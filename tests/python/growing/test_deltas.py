"""Incremental checkpoints: what they hold, how a chain breaks, and who saves and reads them."""

import shutil
import subprocess

import numpy as np
import pytest

import shoal.v1 as tf
from support.growing import Counting
from support.saving import prefixes, started


def size_of(prefix):
    return sum(path.stat().st_size for path in prefix.parent.glob(prefix.name + ".[id][na]*"))


def shoal_checkpoint(*words, status=0):
    command = ["shoal", "checkpoint", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return " ".join((done.stdout + done.stderr).split())


class Mixed:
    """Every kind of state that a Saver takes."""

    def __init__(self, parts=2, resource=False):
        self.counting = Counting(shards=parts)
        self.fixed = tf.get_variable(
            "fixed",
            [50_000, 8],
            partitioner=tf.fixed_size_partitioner(parts),
            use_resource=resource,
        )
        dense, self.ids = tf.get_variable("dense", [8]), self.counting.keys
        words = tf.Variable(["a", "b"], name="words")
        seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1, name="seen")
        rows = tf.nn.embedding_lookup(self.fixed, self.ids)
        optimizer = tf.train.AdagradOptimizer(0.1)
        self.train = [
            self.counting.train,
            optimizer.minimize(tf.reduce_sum(rows * dense), var_list=[self.fixed, dense]),
            tf.scatter_update(words, [0], tf.as_string(self.ids[:1])),
            seen.insert(self.ids[:1], self.ids[-1:]),
        ]
        every_id = tf.range(50_000)
        slot = optimizer.get_slot(self.fixed, "accumulator")
        by_id = [tf.nn.embedding_lookup(table, every_id) for table in (self.fixed, slot)]
        self.values = [*by_id, dense, words, seen.lookup(tf.range(20, dtype=tf.int64))]
        self.saver = tf.train.Saver(incremental_save_restore=True)

    def update(self, session, ids):
        session.run(self.train, {self.ids: ids})

    def state(self, session):
        return self.counting.state(session), [x.tolist() for x in session.run(self.values)]


@pytest.fixture
def chain(tmp_path):
    """The model, and the states of model, model.delta-1, and so on up to model.delta-3."""
    model = Mixed()
    with started() as session:
        model.update(session, range(1000))
        model.saver.save(session, tmp_path / "model")
        states = [model.state(session)]
        for first in (3, 7, 11):
            model.update(session, range(first, 50_000, 101))
            model.saver.incremental_save(session)
            states.append(model.state(session))
    return model, states


def restored(model, prefix):
    with tf.Session() as session:
        model.saver.restore(session, prefix)
        return model.state(session)


@pytest.mark.parametrize("resource", [False, True])
def test_a_delta_holds_only_what_has_changed(tmp_path, resource):
    model = Mixed(resource=resource)
    with started() as session:
        model.update(session, range(50_000))
        model.saver.save(session, tmp_path / "model")
        model.update(session, range(0, 50_000, 100))
        model.saver.incremental_save(session)
        model.saver.incremental_save(session)
        state = model.state(session)
    full, first, second = (size_of(tmp_path / f"model{x}") for x in ("", ".delta-1", ".delta-2"))
    assert first < full / 40 and second < 2000
    assert restored(model, tmp_path / "model") == state


@pytest.mark.parametrize("parts", [1, 3])
def test_each_link_restores_into_another_number_of_shards(chain, tmp_path, parts):
    tf.reset_default_graph()
    model = Mixed(parts)
    for number in (1, 3):
        assert restored(model, tmp_path / f"model.delta-{number}") == chain[1][number]


def test_a_saver_that_is_not_incremental_restores_what_it_is_given(chain, tmp_path):
    model, states = chain
    model.saver = tf.train.Saver()
    assert restored(model, tmp_path / "model") == states[0]
    assert tf.train.load_variable(tmp_path / "model.delta-2", "global_step") == 3


@pytest.mark.parametrize("damage", ["missing", "index", "data", "foreign"])
def test_a_damaged_link_is_named_and_those_before_it_restore(chain, tmp_path, damage):
    model, states = chain
    index = tmp_path / "model.delta-2.index"
    if damage == "missing":
        index.unlink()
    elif damage == "index":
        index.write_bytes(index.read_bytes()[:-9])
    elif damage == "foreign":
        shutil.copy(tmp_path / "model.delta-1.index", index)
    else:
        [data] = tmp_path.glob("model.delta-2.data-*")
        data.write_bytes(bytes(data.stat().st_size))
    with pytest.raises(tf.errors.DataLossError, match=r"model\.delta-2"):
        restored(model, tmp_path / "model")
    assert "model.delta-2" in shoal_checkpoint(tmp_path, "--verify", status=1)
    assert restored(model, tmp_path / "model.delta-1") == states[1]


def test_the_command_lists_verifies_and_merges_a_chain(chain, tmp_path):
    model, states = chain
    listing = shoal_checkpoint(tmp_path, "--verify")
    assert "t/part_1 float32 [2] Momentum 500 0" in listing and "-partition_offset" not in listing
    assert "model.delta-3 495 0" in listing and "match their checksums" in listing
    (tmp_path / "out").mkdir()
    assert "3 deltas" in shoal_checkpoint(tmp_path, "--merge", tmp_path / "out/all", "--verify")
    shoal_checkpoint(tmp_path / "model.delta-1.index", "--merge", tmp_path / "out/first")
    tf.reset_default_graph()
    model = Mixed(3)
    assert restored(model, tmp_path / "out/all") == states[3]
    assert restored(model, tmp_path / "out/first") == states[1]


def test_deltas_go_with_their_checkpoint_and_need_one(tmp_path):
    model, saver = Counting(), tf.train.Saver(max_to_keep=1, incremental_save_restore=True)
    with started() as session:
        with pytest.raises(tf.errors.FailedPreconditionError, match="needs a full checkpoint"):
            saver.incremental_save(session)
        for step in (1, 2, 2):
            model.update(session, [step])
            saver.save(session, tmp_path / "model", step)
            assert prefixes(tmp_path) == [f"model-{step}"]
            saver.incremental_save(session)
        tf.train.remove_checkpoint(tmp_path / "model-2")
        with pytest.raises(tf.errors.FailedPreconditionError, match="removed or replaced"):
            saver.incremental_save(session)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


class Killed(Exception):
    pass


@pytest.mark.parametrize("own_saver", [False, True])
def test_a_monitored_session_resumes_from_its_last_delta(stock, tmp_path, own_saver):
    def open_meta_graph(tf, path):
        return bool(tf.train.import_meta_graph(path))

    def session():
        tf.reset_default_graph()
        step = tf.train.get_or_create_global_step()
        train = step.assign_add(1)
        scaffold = tf.train.Scaffold(saver=tf.train.Saver()) if own_saver else None
        options = {"save_incremental_checkpoint_secs": 1e-9, "scaffold": scaffold}
        return tf.train.MonitoredTrainingSession(checkpoint_dir=tmp_path, **options), train

    made, train = session()
    with pytest.raises(Killed), made:
        assert [made.run(train) for _ in range(3)] == [1, 2, 3]
        raise Killed
    assert prefixes(tmp_path) == ["model.ckpt-0", *(f"model.ckpt-0.delta-{i}" for i in (1, 2, 3))]
    assert stock.run(open_meta_graph, str(tmp_path / "model.ckpt-0.meta"))
    made, train = session()
    with made:
        assert made.run(train) == 4


def test_an_estimator_resumes_from_its_last_delta(tmp_path):
    class Kill(tf.train.SessionRunHook):
        steps = 0

        def before_run(self, _):
            self.steps += 1
            if self.steps > 5:
                raise Killed

    def batches():
        return tf.data.Dataset.from_tensors(({"k": np.int64([[-4], [9]])}, [0, 1])).repeat()

    column = tf.feature_column.categorical_column_with_embedding("k", tf.int64)
    config = tf.estimator.RunConfig(tmp_path, save_incremental_checkpoint_secs=1e-9)
    estimator = tf.estimator.LinearClassifier([column], config=config)
    with pytest.raises(Killed):
        estimator.train(batches, [Kill()])
    estimator.train(batches, steps=2)
    assert estimator.get_variable_value("global_step") == 7
    counts = estimator.get_variable_value("linear/linear_model/k/weights/part_0-freqs")
    assert counts.tolist() == [7, 7]
