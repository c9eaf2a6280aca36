"""An export appears whole or not at all, and a damaged one says what is wrong with it."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest
from shoal._wire.meta_graph_pb2 import AssetFileDef

import shoal.v1 as tf
from shoal._v1.saved_model.loader import parse_saved_model
from support.exports import assert_is_right, export_model, load_and_call

FIXTURE = pathlib.Path(__file__).parent / "fixture"


@pytest.fixture
def model(tmp_path):
    return pathlib.Path(shutil.copytree(FIXTURE, tmp_path / "model"))


def edit(model, change):
    message = parse_saved_model(model)
    change(message.meta_graphs[0])
    (model / "saved_model.pb").write_bytes(message.SerializeToString())


def started(folder):
    tf.Variable(1.0)
    builder = tf.saved_model.Builder(folder)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, ["serve"])
    return builder


def test_the_folder_appears_on_save(tmp_path):
    builder = started(tmp_path / "1")
    assert not (tmp_path / "1").exists() and not any(n.isdigit() for n in os.listdir(tmp_path))
    assert builder.save() == os.fsencode(tmp_path / "1" / "saved_model.pb")
    assert os.listdir(tmp_path) == ["1"]
    builder.save(as_text=True)
    assert sorted(os.listdir(tmp_path / "1")) == [
        "saved_model.pb",
        "saved_model.pbtxt",
        "variables",
    ]


def test_a_builder_that_is_dropped_leaves_nothing(tmp_path):
    started(tmp_path / "1")
    assert os.listdir(tmp_path) == []


def test_a_folder_that_exists_keeps_its_identity_and_later_files(tmp_path):
    inode, builder = tmp_path.stat().st_ino, started(tmp_path)
    (tmp_path / "notes").touch()
    builder.save()
    assert sorted(os.listdir(tmp_path)) == ["notes", "saved_model.pb", "variables"]
    assert tmp_path.stat().st_ino == inode


def test_of_two_builders_of_one_folder_the_second_fails(tmp_path):
    first, second = started(tmp_path / "1"), started(tmp_path / "1")
    first.save()
    with pytest.raises(tf.errors.AlreadyExistsError, match="meanwhile"):
        second.save()
    assert len(tf.train.list_variables(tmp_path / "1/variables/variables")) == 1


KILLED = """
import os, sys
import shoal.v1 as tf
weight, session, builder = tf.Variable(1.0), tf.Session(), tf.saved_model.Builder(sys.argv[1])
session.run(weight.initializer)
builder.add_meta_graph_and_variables(session, ["serve"])
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("name", ["new", "."])
def test_the_next_export_clears_up_after_a_kill(tmp_path, name):
    folder = tmp_path / name
    assert subprocess.run([sys.executable, "-c", KILLED, folder], timeout=60).returncode == -9
    assert os.listdir(tmp_path) and not tf.saved_model.contains_saved_model(folder)
    export_model(tf, folder)
    assert not list(tmp_path.rglob("*temp*"))


def test_a_failed_simple_save_leaves_nothing(tmp_path):
    weight = tf.Variable(1.0)
    with tf.Session() as session, pytest.raises(tf.errors.FailedPreconditionError) as kept:
        tf.saved_model.simple_save(session, tmp_path / "1", {"w": weight}, {"w": weight})
    assert kept.traceback and os.listdir(tmp_path) == []


def test_an_op_that_tensorflow_lacks_is_not_exported(tmp_path):
    tf.raw_ops.ShoalClaimVariables(note=[""], variables=["a"], name="claim")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'claim'.*ShoalClaimVariables"):
        started(tmp_path / "1").save()
    assert not (tmp_path / "1").exists()


def test_assets_of_one_name_stay_apart_and_are_copies(tmp_path):
    paths = [tmp_path / folder / "words" for folder in "abc"]
    for path, text in zip(paths, ["one", "two", "one"], strict=True):
        path.parent.mkdir()
        path.write_text(text)
    assets = [tf.constant(str(path)) for path in paths]
    texts = tf.Variable([""] * 3, collections=[])
    builder = tf.saved_model.Builder(tmp_path / "model")
    init = texts.assign([tf.read_file(asset) for asset in assets]).op
    builder.add_meta_graph_and_variables(tf.Session(), [], None, assets, init)
    builder.save()
    for path in paths:
        path.write_text("changed")
    assert sorted(os.listdir(tmp_path / "model/assets")) == ["words", "words_1"]
    with tf.Session(graph=tf.Graph()) as session:
        tf.saved_model.load(session, [], tmp_path / "model")
        assert session.run(texts.name).tolist() == [b"one", b"two", b"one"]


def test_the_main_op_keeps_what_was_restored(tmp_path):
    weight, count = tf.Variable(1.0), tf.get_local_variable("count", initializer=5)
    builder = tf.saved_model.Builder(tmp_path / "model")
    with tf.Session() as session:
        session.run(tf.saved_model.main_op.main_op())
        session.run(weight.assign_add(1))
        builder.add_meta_graph_and_variables(session, [], main_op=tf.saved_model.main_op.main_op())
    builder.save()
    with tf.Session(graph=tf.Graph()) as session:
        tf.saved_model.load(session, [], tmp_path / "model")
        assert session.run([weight.name, count.name]) == [2, 5]


def test_a_loaded_model_can_be_exported_again(tmp_path):
    with tf.Session() as session:
        loaded = tf.saved_model.load(session, ["serve"], FIXTURE)
        builder = tf.saved_model.Builder(tmp_path / "again")
        builder.add_meta_graph_and_variables(session, ["serve"], loaded.signature_def)
    builder.save()
    with tf.Graph().as_default():
        assert_is_right(load_and_call(tf, tmp_path / "again"))


@pytest.mark.parametrize(
    "name", ["saved_model.pb", "variables/variables.index", "assets/motto.txt"]
)
def test_a_missing_file_is_named(model, name):
    (model / name).unlink()
    with pytest.raises(OSError, match=os.path.basename(name)) as raised:
        load_and_call(tf, model)
    assert str(model) in str(raised.value)


def test_a_model_file_that_is_cut_anywhere_is_named(model):
    whole = (model / "saved_model.pb").read_bytes()
    for size in [0, 1, 2, 3, *range(100, len(whole), 997), len(whole) - 1]:
        (model / "saved_model.pb").write_bytes(whole[:size])
        with pytest.raises(OSError, match=r"saved_model\.pb' is damaged or cut off"):
            load_and_call(tf, model)


def test_damaged_text_is_named_with_its_line(model):
    (model / "saved_model.pb").unlink()
    (model / "saved_model.pbtxt").write_text("meta_graphs {\n  graph_def { node { name: } }\n}")
    with pytest.raises(OSError, match=r"saved_model\.pbtxt' is damaged or cut off: line 2"):
        load_and_call(tf, model)


def test_damaged_variables_are_named(model):
    (data,) = model.glob("variables/*.data-*")
    data.write_bytes(bytes(byte ^ 1 for byte in data.read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match=data.name):
        load_and_call(tf, model)


@pytest.mark.parametrize("name", ["../saved_model.pb", "/etc/passwd", "a/../../variables", ""])
def test_an_asset_cannot_be_outside_its_folder(model, name):
    def rename(meta_graph):
        (packed,) = meta_graph.collection_def["saved_model_assets"].any_list.value
        asset = AssetFileDef.FromString(packed.value)
        asset.filename = name
        packed.value = asset.SerializeToString()

    edit(model, rename)
    with pytest.raises(OSError, match="is not in the folder assets"):
        load_and_call(tf, model)


def test_an_init_op_that_is_not_in_the_graph_is_named(model):
    def rename(meta_graph):
        meta_graph.collection_def["saved_model_main_op"].node_list.value[0] = "gone"

    edit(model, rename)
    with pytest.raises(OSError, match=r"saved_model\.pb' is damaged: its init op 'gone'"):
        load_and_call(tf, model)


def test_an_op_that_shoal_lacks_is_named_with_the_file(model):
    edit(model, lambda meta_graph: meta_graph.graph_def.node.add(name="n", op="NoSuchOp"))
    with pytest.raises(tf.errors.NotFoundError, match=r"saved_model\.pb.*NoSuchOp"):
        load_and_call(tf, model)


def test_other_tags_are_named(model):
    with pytest.raises(RuntimeError, match=r"tags \[gpu, serve\].*are \[serve\]"):
        tf.saved_model.load(tf.Session(), ["serve", "gpu"], model)
