"""What a Saver removes, and what it leaves: copied folders, killed saves and saves in progress."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import shoal.v1 as tf
from support.saving import contents, prefixes, started

HOURS_AGO = (time.time() - 7200,) * 2


def train(tf, directory, steps):
    step = tf.train.get_or_create_global_step().assign_add(1)
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=directory, save_checkpoint_steps=1
    ) as session:
        reached = [session.run(step) for _ in range(steps)][-1]
    tf.summary.FileWriterCache.clear()
    return reached


@pytest.mark.parametrize("copy_function", [shutil.copy, os.link])
def test_training_in_a_copy_leaves_the_original_alone(shoal, tmp_path, copy_function):
    run, trial = tmp_path / "run", tmp_path / "trial"
    shoal(train, run, 6)
    shutil.copytree(run, trial, copy_function=copy_function)
    shoal(train, run, 3)
    before = contents(run)
    assert shoal(train, trial, 6) == 12
    assert contents(run) == before
    assert prefixes(trial) == sorted(f"model.ckpt-{step}" for step in range(8, 13))


def test_a_moved_folder_resumes(shoal, tmp_path):
    shoal(train, tmp_path / "run", 2)
    (tmp_path / "run").rename(tmp_path / "moved")
    assert shoal(train, tmp_path / "moved", 1) == 3


@pytest.mark.parametrize("origin", ["/gone/", "gs://bucket/run/", "C:\\\\runs\\\\", "old/run/"])
def test_a_state_file_from_elsewhere_names_the_checkpoints_beside_it(tmp_path, origin):
    tf.Variable(0)
    prefix = tf.train.Saver().save(started(), tmp_path / "m", 1)
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{origin}m-1"')
    assert tf.train.latest_checkpoint(tmp_path) == prefix


def test_a_state_file_may_point_at_another_folder_whose_files_then_stay(shoal, tmp_path):
    shoal(train, tmp_path / "base", 2)
    before = contents(tmp_path / "base")
    (tmp_path / "tuned").mkdir()
    shutil.copy(tmp_path / "base" / "checkpoint", tmp_path / "tuned")
    assert shoal(train, tmp_path / "tuned", 7) == 9
    assert contents(tmp_path / "base") == before


def test_each_folder_keeps_its_own_newest(tmp_path):
    tf.Variable(0)
    sess, saver = started(), tf.train.Saver(max_to_keep=2)
    for folder, step in [("best", 1), *(("all", i) for i in (1, 2, 3)), ("best", 3), ("best", 4)]:
        saver.save(sess, tmp_path / folder / "m", step)
    assert prefixes(tmp_path / "all") == ["m-2", "m-3"]
    assert prefixes(tmp_path / "best") == ["m-3", "m-4"]
    listed = tf.train.get_checkpoint_state(tmp_path / "best").all_model_checkpoint_paths
    assert list(listed) == [f"{tmp_path}/best/m-{step}" for step in (3, 4)]


PAUSES_IN_A_SAVE = """
import sys, shoal.v1 as tf
tf.Variable(7, name="v")
saver, sess = tf.train.Saver(sharded=True), tf.Session()
sess.run(tf.global_variables_initializer())
def pause(*_, **__):
    print("written", flush=True)
    sys.stdin.readline()
saver.export_meta_graph = pause
saver.save(sess, sys.argv[1])
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_killed_save_is_cleared_up_and_a_live_one_is_not(tmp_path, is_killed):
    tf.Variable(0)
    command = [sys.executable, "-c", PAUSES_IN_A_SAVE, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"written\n"
            [staging] = tmp_path.iterdir()
            if is_killed:
                other.kill()
                other.wait()
                # As if it had begun to give the files their names.
                [data] = staging.glob("*.data-*")
                data.rename(tmp_path / f"theirs{data.suffix}")
            else:
                other.send_signal(signal.SIGSTOP)
                for path in (staging, *staging.iterdir()):
                    os.utime(path, HOURS_AGO)
            tf.train.Saver().save(started(), tmp_path / "ours")
            if not is_killed:
                other.send_signal(signal.SIGCONT)
                other.communicate(b"\n", timeout=120)
                assert tf.train.load_variable(tmp_path / "theirs", "v") == 7
        finally:
            other.kill()
    names = {name.partition(".")[0] for name in os.listdir(tmp_path)}
    assert names == {"checkpoint", "ours"} | (set() if is_killed else {"theirs"})


def test_what_other_hosts_and_releases_left_goes_once_it_is_old(tmp_path):
    elsewhere = "0" * 10 + "1" * 20
    left = [
        f"m-1_temp_{elsewhere}/lock",
        "m-2_temp_1234567890123456789/part-00000-of-00002.index",
        "m-3_temp/part-00000-of-00001.data-00000-of-00001.tempstate1234567890123456",
        "m-4.index.tmp1234567890123456789",
        f"graph.pbtxt.tmp{elsewhere}",
    ]
    users = [
        "notes_temp/part-00000",
        "m_temp_1234567890123456789/notes.txt",
        "notes.tmp1234567890123456789",
        "m.index.tmp1",
        "copied.data-00000-of-00001",
        f"deeper/m.index.tmp{elsewhere}",
    ]
    for name in left + users:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / f"link_temp_{elsewhere}").symlink_to("deeper")
    tf.Variable(0)
    sess, saver = started(), tf.train.Saver()

    def survivors():
        saver.save(sess, tmp_path / "m", 9)
        return [name for name in left + users if (tmp_path / name).exists()]

    assert survivors() == left + users
    for path in tmp_path.rglob("*"):
        os.utime(path, HOURS_AGO, follow_symlinks=False)
    (tmp_path / left[1]).touch()
    assert survivors() == [left[1], *users]


def test_names_may_be_bytes(tmp_path):
    tf.Variable(5, name="v")
    saver = tf.train.Saver(filename=b"weights", name=b"saver")
    sess, folder = started(), os.fsencode(tmp_path)
    assert sess.run(saver.saver_def.filename_tensor_name) == b"weights"
    prefix = saver.save(sess, folder + b"/m", latest_filename=b"best", meta_graph_suffix=b"graph")
    saver.set_last_checkpoints([os.fsencode(prefix)])
    assert saver.last_checkpoints == [tf.train.latest_checkpoint(folder, b"best")]
    assert tf.train.load_variable(prefix, b"v:0") == 5


def test_the_command_escapes_names(tmp_path):
    name = "a\x1b[2J[red]b"
    variable = tf.Variable("\x1b")
    prefix = tf.train.Saver({name: variable}).save(started(), tmp_path / "m\x1b")
    printed = ""
    for arguments in ([], [name], [name + "?"]):
        line = [sys.executable, "-m", "shoal", "checkpoint", prefix, *arguments]
        result = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
        printed += result.stdout + result.stderr
    assert "\x1b" not in printed
    assert printed.count(r"a\x1b[2J[red]b") == 2
