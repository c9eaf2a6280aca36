"""Growing tables in checkpoints: DeepRec's layout, other names, warm starts, imports, fixtures."""

from pathlib import Path

import numpy as np
import pytest

import shoal.v1 as tf
from support.growing import ODD_KEYS, Counting, new_table, rows_of
from support.saving import started

FIXTURE = Path(__file__).with_name("fixture")


def trained(folder, **options):
    """A checkpoint, and the state that it holds. The graph is a new one afterwards."""
    model = Counting(**options)
    with started() as session:
        model.update(session, [*ODD_KEYS, *range(2000, 5000)])
        model.update(session, [*ODD_KEYS, 77])
        result = tf.train.Saver().save(session, folder / "model"), model.state(session)
    tf.reset_default_graph()
    return result


def test_tensorflow_reads_the_tensors_of_deeprecs_layout(stock, tmp_path):
    def read(tf, prefix):
        return {
            name: tf.train.load_variable(prefix, name)
            for name, _ in tf.train.list_variables(prefix)
        }

    prefix, (_, rows, slots, usage) = trained(tmp_path, shards=2, filter_option=tf.CounterFilter(2))
    tensors = stock.run(read, prefix)
    for shard in range(2):
        name = f"t/part_{shard}"
        keys = tensors[f"{name}-keys"].tolist()
        assert set(keys) == {key for key in rows if key % 1000 % 2 == shard}
        assert tensors[f"{name}/Momentum-keys"].tolist() == keys
        assert list(map(tuple, tensors[f"{name}-values"])) == [rows[key] for key in keys]
        assert list(map(tuple, tensors[f"{name}/Momentum-values"])) == [slots[key] for key in keys]
        found = zip(tensors[f"{name}-versions"], tensors[f"{name}-freqs"], strict=True)
        assert list(found) == [usage[key] for key in keys]
        for listed, offsets in [("keys", "offset"), ("keys_filtered", "filter_offset")]:
            sizes = np.diff(tensors[f"{name}-partition_{offsets}"])
            assert (tensors[f"{name}-{listed}"] % 1000 == np.repeat(range(1000), sizes)).all()
        assert set(tensors[f"{name}-freqs_filtered"]) == {1}
        assert len(tensors[f"{name}/Momentum-keys_filtered"]) == 0


def test_a_checkpoint_with_deeprecs_tensors_alone_restores(stock, tmp_path):
    def write(tf, prefix):
        tensors = {"global_step": np.int64(9)}
        for shard, keys in enumerate([[1000, 2, 4], [2001]]):
            for slot, sign, own in [("", 1, keys), ("/Momentum", -1, keys[:2])]:
                name, own = f"t/part_{shard}{slot}", np.int64(own)
                tensors[f"{name}-keys"] = own
                tensors[f"{name}-values"] = np.float32(sign * np.stack([own, own], 1))
                groups = np.searchsorted(own % 1000, np.arange(1001))
                tensors[f"{name}-partition_offset"] = np.int32(groups)
                tensors[f"{name}-partition_filter_offset"] = np.zeros(1001, np.int32)
                for empty in [
                    "versions",
                    "freqs",
                    "keys_filtered",
                    "versions_filtered",
                    "freqs_filtered",
                ]:
                    tensors[f"{name}-{empty}"] = np.int64([])
        with tf.Session() as session:
            session.run(
                tf.raw_ops.SaveV2(
                    prefix=prefix,
                    tensor_names=list(tensors),
                    shape_and_slices=[""] * len(tensors),
                    tensors=list(tensors.values()),
                )
            )

    stock.run(write, str(tmp_path / "model"))
    model = Counting(shards=3, filter_option=tf.CounterFilter(5))
    with tf.Session() as session:
        tf.train.Saver().restore(session, tmp_path / "model")
        _, rows, slots, _ = model.state(session)
    assert rows == {key: (key, key) for key in (1000, 2, 4, 2001)}
    assert slots == {1000: (-1000, -1000), 2: (-2, -2), 4: (0, 0), 2001: (-2001, -2001)}


def test_an_unseen_key_reads_the_same_after_a_restore(tmp_path):
    model = Counting(shards=2, initializer=tf.random_normal_initializer())
    with started() as session:
        before = model.read(session, ODD_KEYS)
        prefix = tf.train.Saver().save(session, tmp_path / "model")
    tf.reset_default_graph()
    model = Counting(shards=3, initializer=tf.random_normal_initializer())
    with tf.Session() as session:
        tf.train.Saver().restore(session, prefix)
        np.testing.assert_array_equal(model.read(session, ODD_KEYS), before)


def test_a_shard_reads_only_its_own_groups_and_names_damage_to_them(tmp_path):
    prefix, (_, rows, _, _) = trained(tmp_path)
    data = max(tmp_path.glob("*.data-*"), key=lambda path: path.stat().st_size)
    bytes_ = bytearray(data.read_bytes())
    bytes_[bytes_.index(np.int64(4001).tobytes()) + 3] ^= 1
    data.write_bytes(bytes_)
    even, odd = new_table(shards=2)
    with tf.Session() as session:
        tf.train.Saver([even]).restore(session, prefix)
        assert rows_of(session, even) == {key: row for key, row in rows.items() if key % 2 == 0}
        with pytest.raises(tf.errors.DataLossError, match=f"{data.name}' is damaged: group 1 "):
            tf.train.Saver([odd]).restore(session, prefix)


def test_rows_of_another_length_and_slots_without_their_table_are_refused(tmp_path):
    prefix, _ = trained(tmp_path)
    model = Counting(dim=3)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match=r"\[n,3\]"):
        tf.train.Saver().restore(session, prefix)
    with pytest.raises(ValueError, match="only with them"):
        tf.train.Saver([model.slot])


@pytest.mark.parametrize("way", ["saver", "option", "map", "scope", "warm start"])
def test_a_table_starts_from_another_checkpoint(tmp_path, way):
    prefix, (_, rows, _, _) = trained(tmp_path, shards=2)
    with tf.variable_scope("new"):
        option = tf.CheckpointOption(prefix, "t") if way == "option" else None
        model = Counting(shards=3, ckpt=option)
    if way == "map":
        tf.train.init_from_checkpoint(prefix, {"t": model.table})
    elif way == "scope":
        with tf.variable_scope("only"):
            model.table = new_table(shards=3)
        tf.train.init_from_checkpoint(prefix, {"/": "only/"})
    elif way == "warm start":
        tf.train.warm_start(prefix, var_name_to_prev_var_name={"new/t": "t"})
    with started() as session:
        if way == "saver":
            tf.train.Saver({"t": model.table}).restore(session, prefix)
        assert rows_of(session, model.table) == rows
        assert set(rows_of(session, model.slot).values()) <= {(0, 0)}


def test_an_imported_meta_graph_goes_on_training(tmp_path):
    prefix, (_, rows, _, _) = trained(tmp_path, shards=2)
    saver = tf.train.import_meta_graph(prefix + ".meta", import_scope="copy")
    tables = tf.get_collection(tf.GraphKeys.EMBEDDING_VARIABLES)
    with tf.Session() as session:
        saver.restore(session, prefix)
        session.run(tf.get_collection(tf.GraphKeys.TRAIN_OP), {"copy/Placeholder:0": [77]})
        found = rows_of(session, tables[0]) | rows_of(session, tables[1])
    assert found == rows | {77: (-3, -3)}


def write_fixture(folder):
    """How the files in fixture/ were made. They are never written again."""
    model = Counting(
        shards=2, filter_option=tf.CounterFilter(2), evict_option=tf.GlobalStepEvict(1),
        init_option=tf.InitializerOption(default_value_dim=1),
    )  # fmt: skip
    fixed = tf.get_variable("fixed", [50, 2], initializer=tf.zeros_initializer())
    saver = tf.train.Saver(incremental_save_restore=True, save_relative_paths=True)
    with started() as session:
        model.update(session, [-1, -1, 2, 2, 5])
        saver.save(session, f"{folder}/model", write_meta_graph=False)
        model.update(session, [-1, 4, 4, 7])
        session.run([model.table.evict(), tf.scatter_add(fixed, [3], [[1, 2]])])
        saver.incremental_save(session)


@pytest.mark.parametrize("is_stored", [True, False])
def test_format_1_of_tables_and_deltas_restores(tmp_path, is_stored):
    if not is_stored:
        with tf.Graph().as_default():
            write_fixture(tmp_path)
    folder = FIXTURE if is_stored else tmp_path
    model = Counting(shards=3, filter_option=tf.CounterFilter(2))
    fixed = tf.get_variable("fixed", [50, 2])
    counts = model.table.get_frequency([5, 7])
    with tf.Session() as session:
        tf.train.Saver().restore(session, folder / "model")
        assert model.state(session)[:2] == (1, {-1: (-2, -2), 2: (-2, -2)})
        assert session.run(counts).tolist() == [1, 0]
        tf.train.Saver().restore(session, folder / "model.delta-1")
        assert model.state(session) == (
            2,
            {-1: (-5, -5), 4: (-2, -2)},
            {-1: (3, 3), 4: (2, 2)},
            {-1: (1, 3), 4: (1, 2)},
        )
        assert session.run(counts).tolist() == [0, 1]
        assert session.run(fixed)[2:5].tolist() == [[0, 0], [1, 2], [0, 0]]
