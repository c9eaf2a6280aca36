"""Damaged files, killed writers, full disks, and tasks that do not share a directory."""

import contextlib
import json
import os
import random
import re
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import shoal.v1 as tf
from support.saving import contents, file_size_limit


@contextlib.contextmanager
def python_process(source, *args, cwd=None):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-c", "import sys, shoal.v1 as tf\n" + source, *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=cwd, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_every_damaged_or_missing_byte_is_noticed(tmp_path, suffix):
    tf.get_variable("table", [6, 3], partitioner=tf.fixed_size_partitioner(2))
    tf.Variable(["some", "", "words"])
    tf.Variable([True, False], use_resource=True)
    sess, saver = tf.Session(), tf.train.Saver()
    sess.run(tf.global_variables_initializer())
    prefix = saver.save(sess, tmp_path / "m")
    path = tmp_path / ("m" + suffix)
    whole = path.read_bytes()
    for i in range(len(whole)):
        flipped = whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :]
        for damaged in (flipped, whole[:i]):
            path.unlink()
            path.write_bytes(damaged)
            with pytest.raises(tf.errors.DataLossError, match=re.escape(str(path))):
                saver.restore(sess, prefix)
    path.write_bytes(whole)
    saver.restore(sess, prefix)


def test_damage_outside_the_wanted_rows_of_a_large_tensor_is_noticed(tmp_path):
    tf.Variable(tf.range(3 << 20), name="v")
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    prefix = tf.train.Saver().save(sess, tmp_path / "m")
    [first_rows] = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=["v"], shape_and_slices=[f"{3 << 20} 0,3"], dtypes=[tf.int32]
    )
    assert sess.run(first_rows).tolist() == [0, 1, 2]
    data = tmp_path / "m.data-00000-of-00001"
    with data.open("r+b") as file:
        file.seek(11 << 20)
        file.write(b"oops")
    with pytest.raises(tf.errors.DataLossError, match=data.name):
        sess.run(first_rows)
    data.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=data.name):
        sess.run(first_rows)


SAVE_FOREVER = """
(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
    variables = [tf.Variable(tf.zeros([50000], tf.int32), name=name) for name in "ab"]
advance = [v.assign_add(tf.ones_like(v)) for v in variables]
saver = tf.train.Saver(sharded=sys.argv[2] == "True", max_to_keep=1)
sess = tf.Session(worker.target)
sess.run(tf.global_variables_initializer())
for step in range(100000):
    saver.save(sess, sys.argv[1] + "/m", global_step=step // 2)
    print(step, flush=True)
    sess.run(advance)
"""


@pytest.mark.parametrize("sharded", [False, True])
def test_a_kill_leaves_the_last_checkpoint_whole(tmp_path, sharded):
    delays = random.Random(0)
    for _ in range(4):
        with python_process(SAVE_FOREVER, tmp_path, sharded) as process:
            finished = process.stdout.readline()
            time.sleep(delays.uniform(0, 0.2))
            process.kill()
            last_finished = int((finished + process.stdout.read()).split()[-1])
        latest = tf.train.latest_checkpoint(tmp_path)
        [step] = np.unique([tf.train.load_variable(latest, name) for name in "ab"])
        assert step in (last_finished, last_finished + 1)
        assert latest == f"{tmp_path}/m-{step // 2}"
        with tf.Graph().as_default():
            assert tf.train.import_meta_graph(latest + ".meta") is not None


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_a_full_disk_changes_nothing(tmp_path, sharded, step):
    v = tf.Variable(tf.zeros([1 << 18]))
    sess, saver = tf.Session(), tf.train.Saver(sharded=sharded, max_to_keep=1)
    sess.run(v.initializer)
    saver.save(sess, tmp_path / "m", 1)
    before = contents(tmp_path)
    sess.run(v.assign(tf.ones_like(v)))
    failure = pytest.raises(tf.errors.ResourceExhaustedError, match=f"{tmp_path}/m-{step}.*data")
    with failure, file_size_limit(1 << 19):
        saver.save(sess, tmp_path / "m", step)
    assert contents(tmp_path) == before
    assert tf.train.load_variable(saver.save(sess, tmp_path / "m", step), v.name).all()


def test_a_full_disk_keeps_the_state_file_and_whole_events(tmp_path):
    tf.train.update_checkpoint_state(tmp_path, "old")
    writer = tf.summary.FileWriter(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(tf.errors.ResourceExhaustedError), file_size_limit(1 << 19):
        tf.train.update_checkpoint_state(tmp_path, "new" * (1 << 19))
    with file_size_limit(1 << 19):
        writer.add_event(tf.Event(graph_def=bytes(1 << 20)))
    assert contents(tmp_path) == before
    writer.add_event(tf.Event(step=4))
    [path] = tmp_path.glob("events*")
    assert [event.step for event in tf.train.summary_iterator(path)] == [0, 0, 4]


@pytest.fixture
def split_disks(tmp_path, monkeypatch):
    """A session whose ps task 0 has another working directory, and so its own relative paths."""
    for name in ("ours/run", "theirs"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "ours")
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"ps": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    serve = f"tf.train.Server({json.dumps(cluster)}, 'ps', 0).join()"
    with python_process(serve, cwd=tmp_path / "theirs"):
        server = tf.train.Server(cluster, "ps", 1)
        for task in (0, 1):
            with tf.device(f"/job:ps/task:{task}"):
                tf.Variable(task, name=f"v{task}")
        with tf.Session(
            server.target, config=tf.ConfigProto(operation_timeout_in_ms=60000)
        ) as sess:
            sess.run(tf.global_variables_initializer())
            yield sess
        server.stop()


def test_errors_name_the_task_that_does_not_share_the_directory(split_disks, tmp_path):
    sess, saver = split_disks, tf.train.Saver(sharded=True)
    unshared = r"(?s)/job:ps/task:0.*no directory 'run/m_temp_\d+'.*shared file system"
    with pytest.raises(tf.errors.NotFoundError, match=unshared):
        saver.save(sess, "run/m")
    (tmp_path / "theirs/run").mkdir()
    with pytest.raises(tf.errors.NotFoundError, match=unshared):
        saver.save(sess, "run/m")
    assert os.listdir("run") == []

    tf.train.Saver().save(sess, "run/m")
    with pytest.raises(tf.errors.NotFoundError, match=r"(?s)/job:ps/task:0.*'run/m.index'"):
        saver.restore(sess, "run/m")


def test_a_checkpoint_that_the_client_cannot_see_is_an_error(split_disks, tmp_path):
    (tmp_path / "theirs/run").mkdir()
    # An older checkpoint of the same name must not pass for the new one.
    tf.train.Saver().save(split_disks, "run/m")
    before = contents(tmp_path / "ours")
    with tf.device("/job:ps/task:0"):
        saver = tf.train.Saver()
    with pytest.raises(tf.errors.NotFoundError, match=r"'run/m', but host .* cannot see it"):
        saver.save(split_disks, "run/m")
    assert contents(tmp_path / "ours") == before
