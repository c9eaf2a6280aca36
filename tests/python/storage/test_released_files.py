"""The files that each release wrote still open, in the API and in `shoal checkpoint`.

fixtures/<version> is what `write_fixture` gave under that release. Never write one again.
"""

import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shoal.v1 as tf

FIXTURES = pathlib.Path(__file__).parent / "fixtures"
TABLE = np.arange(15, dtype=np.float32).reshape(5, 3) / 4


def write_fixture(directory):
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
    with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
        step = tf.Variable(np.int64(12), name="global_step")
        tf.Variable(["one", ""], name="words", use_resource=True)
        table = tf.get_variable(
            "table", initializer=tf.constant(TABLE), partitioner=tf.fixed_size_partitioner(2)
        )
        tf.summary.scalar("total", tf.reduce_sum(table, name="sum"))
        tf.summary.histogram("table", table)
    saver = tf.train.Saver(sharded=True, save_relative_paths=True)
    with tf.Session(worker.target) as sess, tf.summary.FileWriter(directory) as writer:
        sess.run(tf.global_variables_initializer())
        writer.add_summary(sess.run(tf.summary.merge_all()), 12)
        saver.save(sess, directory / "model", step)
    [events] = directory.glob("events.*")
    events.rename(directory / "events.out.tfevents.0.fixture")


@pytest.fixture(params=[*sorted(path.name for path in FIXTURES.iterdir()), "current"])
def run(request, tmp_path):
    if request.param != "current":
        return shutil.copytree(FIXTURES / request.param, tmp_path / "run")
    with tf.Graph().as_default():
        write_fixture(tmp_path)
    return tmp_path


def test_a_release_opens(run):
    prefix = tf.train.latest_checkpoint(run)
    reader = tf.train.NewCheckpointReader(prefix)
    values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    np.testing.assert_equal(values, {"global_step": 12, "table": TABLE, "words": [b"one", b""]})

    sess = tf.Session()
    tf.train.import_meta_graph(prefix + ".meta", clear_devices=True).restore(sess, prefix)
    assert sess.run("sum:0") == TABLE.sum()

    _, event = tf.train.summary_iterator(run / "events.out.tfevents.0.fixture")
    total, table = event.summary.value
    assert (event.step, total.simple_value, table.histo.num) == (12, TABLE.sum(), TABLE.size)


def test_a_batch_normalization_that_was_saved_in_float16_restores():
    """Release 0.1.0 wrote the fixture, and gave the layer's variables the type of its input."""
    prefix = FIXTURES.parent / "half_batch_norm_fixture" / "model"
    tf.layers.batch_normalization(tf.zeros([2, 2], tf.float16))
    sess = tf.Session()
    tf.train.Saver().restore(sess, prefix)
    values = np.array(sess.run(tf.global_variables()))
    assert (values.dtype, values.tolist()) == (np.float32, [[1, 1], [0, 0], [1, 2], [1, 2.5]])


def test_a_metric_that_was_saved_in_float32_restores(tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess:
        saved = {"mean/total": tf.Variable(6.0), "mean/count": tf.Variable(4.0)}
        sess.run(tf.global_variables_initializer())
        prefix = tf.train.Saver(saved).save(sess, tmp_path / "m")
    mean, _ = tf.metrics.mean([0.0])
    sess = tf.Session()
    tf.train.Saver(tf.local_variables()).restore(sess, prefix)
    assert sess.run(mean) == 1.5


def command(*args):
    line = [sys.executable, "-m", "shoal", "checkpoint", *map(str, args)]
    result = subprocess.run(line, capture_output=True, text=True, timeout=60, check=False)
    return result.returncode, result.stdout, result.stderr


def test_the_command_lists_prints_and_verifies(tmp_path):
    run = shutil.copytree(FIXTURES / "0.1.0", tmp_path / "run")
    status, listing, _ = command(run, "--verify")
    assert status == 0
    assert [" ".join(line.split()) for line in listing.splitlines()[1:]] == [
        "global_step int64 [] 1 8 bytes",
        "table float32 [5, 3] 2 60 bytes",
        "words string [2] 1 9 bytes",
        f"{run}/model-12: 3 tensors, 77 bytes",
        "3 of 3 tensors match their checksums",
    ]
    assert command(run / "model-12.index", "table", "--full") == (0, f"{TABLE}\n", "")

    shard = run / "model-12.data-00001-of-00002"
    shard.write_bytes(shard.read_bytes()[:-1] + b"!")
    status, listing, complaints = command(run / "checkpoint", "--verify")
    assert (status, listing.splitlines()[-1]) == (1, "2 of 3 tensors match their checksums")
    assert complaints.startswith(f"words: '{shard}' is damaged")

    for arguments in ([run / "model-12", "absent"], [run / "absent"]):
        status, _, complaints = command(*arguments)
        assert status == 1
        assert complaints.startswith("shoal checkpoint: ")
        assert "absent" in complaints
