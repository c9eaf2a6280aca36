"""tf.train.Saver, the state file, and the functions that read checkpoints."""

import os
import shutil

import numpy as np
import pytest

import shoal.v1 as tf
from support.saving import prefixes, started


def save_three_times(tf, directory, path, options):
    """Gives what a program can see afterwards, from inside `directory`."""
    import os
    import pathlib

    before = os.getcwd()
    os.chdir(directory)
    try:
        os.makedirs("run")
        path = path.replace("$", directory)
        step = tf.Variable(7, name="step")
        saver = tf.train.Saver(**options)
        with tf.Session() as sess:
            sess.run(step.initializer)
            seen = [saver.save(sess, path, global_step=s) for s in (np.int64(1), step, 1, 20)]
        folder = os.path.dirname(path)
        seen += [pathlib.Path(folder, "checkpoint").read_text(), *saver.last_checkpoints]
        seen += [tf.train.latest_checkpoint(folder), *sorted(os.listdir(folder or "."))]
        seen += tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths
        return [text.replace(directory, "$") for text in seen]
    finally:
        os.chdir(before)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("$/run/m", {"max_to_keep": 2}),
        ("$/run/m", {"max_to_keep": None, "pad_step_number": True}),
        ("$/run/m", {"max_to_keep": 0, "sharded": True}),
        ("$/run/m", {"max_to_keep": 2, "save_relative_paths": True}),
        ("run/m", {"max_to_keep": 2}),
        ("./run/m", {"max_to_keep": 1, "sharded": True}),
        ("run/", {}),
        ("./m", {}),
    ],
)
def test_files_and_state_are_stocks(stock, shoal, tmp_path_factory, path, options):
    ours, theirs = (
        engine(save_three_times, str(tmp_path_factory.mktemp("d")), path, options)
        for engine in (shoal, stock.run)
    )
    assert ours == theirs


def test_a_directory_with_relative_paths_can_move(tmp_path):
    tf.Variable(3, name="v")
    tf.train.Saver(save_relative_paths=True).save(started(), tmp_path / "here" / "m")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert tf.train.load_variable(tmp_path / "there", "v:0") == 3


def test_one_checkpoint_stays_for_each_period(tmp_path):
    tf.Variable(0)
    sess, saver = started(), tf.train.Saver(max_to_keep=1, keep_checkpoint_every_n_hours=1)
    start = os.stat(tmp_path).st_mtime
    for minutes in (10, 50, 70, 100, 130, 140):
        saved = saver.save(sess, tmp_path / "m", minutes)
        saver.set_last_checkpoints_with_time([(saved, start + 60 * minutes)])
    assert prefixes(tmp_path) == ["m-130", "m-140", "m-70"]


def test_a_new_saver_takes_over_old_checkpoints(tmp_path):
    directory = tmp_path / "run[1]*"
    tf.Variable(0)
    sess, first, second = started(), tf.train.Saver(), tf.train.Saver(max_to_keep=2)
    for step in range(4):
        first.save(sess, directory / "m", step)
    tf.train.remove_checkpoint(directory / "m-1")
    second.recover_last_checkpoints(
        tf.train.get_checkpoint_state(directory).all_model_checkpoint_paths
    )
    assert second.last_checkpoints == [f"{directory}/m-{step}" for step in (0, 2, 3)]
    assert len(tf.train.get_checkpoint_mtimes(first.last_checkpoints)) == 3
    second.save(sess, directory / "m", 30)
    assert prefixes(directory) == ["m-3", "m-30"]
    assert len(os.listdir(directory)) == 7


def test_another_spelling_of_a_prefix_does_not_expire_it(tmp_path):
    tf.Variable(0)
    sess, saver = started(), tf.train.Saver(max_to_keep=1)
    saver.save(sess, f"{tmp_path}/m")
    saver.save(sess, f"file://{tmp_path}/./m")
    assert tf.train.checkpoint_exists(tf.train.latest_checkpoint(tmp_path))


def test_what_is_written_beside_a_checkpoint_is_optional(tmp_path):
    tf.Variable(0)
    sess, saver = started(), tf.train.Saver()
    saver.save(sess, tmp_path / "a", write_meta_graph=False, write_state=False)
    saver.save(sess, tmp_path / "b", latest_filename="best", meta_graph_suffix="graph")
    assert sorted(name for name in os.listdir(tmp_path) if ".data" not in name) == (
        ["a.index", "b.graph", "b.index", "best"]
    )
    assert tf.train.latest_checkpoint(tmp_path) is None
    assert tf.train.latest_checkpoint(tmp_path, "best") == f"{tmp_path}/b"


def test_state_files_are_read_however_they_were_saved(tmp_path):
    tf.train.update_checkpoint_state(tmp_path, "b", ["/x/a"], None, [1.0, 2.0], 0.5)
    state = tf.train.get_checkpoint_state(tmp_path)
    assert list(state.all_model_checkpoint_paths) == ["/x/a", f"{tmp_path}/b"]
    assert list(state.all_model_checkpoint_timestamps) == [1, 2]
    assert tf.train.latest_checkpoint(tmp_path) is None
    path = tmp_path / "checkpoint"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert tf.train.get_checkpoint_state(tmp_path) == state
    for damaged in (b"", b'model_checkpoint_path: "b', b"\0" * 40):
        path.write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError, match=str(path)):
            tf.train.latest_checkpoint(tmp_path)


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("sequentially", [False, True])
def test_a_dictionary_renames_and_restores_in_part(tmp_path, resource, sequentially):
    a, b, c = (tf.Variable([i, i], use_resource=resource) for i in (1, 2, 3))
    prefix = tf.train.Saver({"x": a, "y": b, "z": c}).save(started(), tmp_path / "m")
    sess = tf.Session()
    tf.train.Saver({"x": b, "y": a}, restore_sequentially=sequentially).restore(sess, prefix)
    np.testing.assert_equal(sess.run([a, b]), [[2, 2], [1, 1]])
    assert not sess.run(tf.is_variable_initialized(c))


@pytest.mark.parametrize("resource", [False, True])
def test_another_shape_needs_reshape(tmp_path, resource):
    prefix = tf.train.Saver({"v": tf.Variable([1, 2, 3, 4])}).save(started(), tmp_path / "m")
    square = tf.Variable([[0, 0], [0, 0]], name="square", use_resource=resource)
    sess = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match="square"):
        tf.train.Saver({"v": square}).restore(sess, prefix)
    tf.train.Saver({"v": square}, reshape=True).restore(sess, prefix)
    assert sess.run(square).tolist() == [[1, 2], [3, 4]]


def test_a_variable_without_a_fixed_shape_takes_the_saved_one(tmp_path):
    v = tf.Variable([1], validate_shape=False)
    sess, saver = started(), tf.train.Saver()
    sess.run(tf.assign(v, [[1, 2]], validate_shape=False))
    prefix = saver.save(sess, tmp_path / "m")
    sess = started()
    saver.restore(sess, prefix)
    assert sess.run(v).tolist() == [[1, 2]]


def test_an_empty_or_deferred_saver(tmp_path):
    with pytest.raises(ValueError, match="No variables"):
        tf.train.Saver()
    assert tf.train.Saver(allow_empty=True).save(tf.Session(), tmp_path / "m") is None
    saver = tf.train.Saver(defer_build=True)
    tf.Variable(5, name="late")
    with pytest.raises(RuntimeError, match="build"):
        saver.save(started(), tmp_path / "m")
    saver.build()
    assert tf.train.list_variables(saver.save(started(), tmp_path / "m")) == [("late", [])]


def test_misuse_is_explained(tmp_path):
    v = tf.Variable(0, name="v")
    sess, saver = started(), tf.train.Saver()
    for error, text, action in [
        (TypeError, "variables", lambda: tf.train.Saver([v + 1])),
        (ValueError, "twice", lambda: tf.train.Saver({"a": v, "b": v})),
        (ValueError, "same name", lambda: tf.train.Saver({"a": [v, tf.Variable(1)]})),
        (NotImplementedError, "V2", lambda: tf.train.Saver(write_version=tf.train.SaverDef.V1)),
        (ValueError, "Parent directory", lambda: saver.save(sess, tmp_path / "a" / "b" / "m")),
        (ValueError, "state file", lambda: saver.save(sess, tmp_path / "checkpoint")),
        (tf.errors.UnimplementedError, "'gs'", lambda: saver.save(sess, "gs://bucket/m")),
        (tf.errors.FailedPreconditionError, "v", lambda: saver.save(tf.Session(), tmp_path / "m")),
        (ValueError, "None", lambda: saver.restore(sess, None)),
        (ValueError, "m.index", lambda: saver.restore(sess, tmp_path / "m")),
        (ValueError, str(tmp_path), lambda: tf.train.load_checkpoint(tmp_path)),
        (tf.errors.NotFoundError, "m.index", lambda: tf.train.load_checkpoint(tmp_path / "m")),
    ]:
        with pytest.raises(error, match=text):
            action()
    assert os.listdir(tmp_path) == []


def warm_start(tf, prefix, mapping):
    with tf.variable_scope("new"):
        tf.get_variable("a", initializer=tf.zeros([4]), partitioner=tf.fixed_size_partitioner(2))
        tf.get_variable("b", initializer=0.0, use_resource=True)
    tf.get_variable("newer", initializer=-1.0)
    tf.train.init_from_checkpoint(prefix, mapping)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return sess.run(tf.global_variables())


@pytest.fixture
def old_model(tmp_path):
    values = {"old/a": [1.0, 2, 3, 4], "old/b": 5.0, "a": [6.0, 7, 8, 9], "b": 10.0}
    saver = tf.train.Saver({name: tf.Variable(value) for name, value in values.items()})
    saver.save(started(), tmp_path / "m")
    return str(tmp_path)


@pytest.mark.parametrize("mapping", [{"old/": "new/"}, {"/": "new/"}, {"a": "new/a", "b": "newer"}])
def test_init_from_checkpoint_follows_stock(stock, old_model, mapping):
    stock.check(warm_start, old_model, mapping)


@pytest.mark.parametrize(
    ("mapping", "text"),
    [({"c": "newer"}, "no tensor 'c'"), ({"a": "newer"}, "shape"), ({"old": "new"}, "end both")],
)
def test_init_from_checkpoint_refuses_what_does_not_fit(shoal, old_model, mapping, text):
    with pytest.raises(ValueError, match=text):
        shoal(warm_start, old_model, mapping)
