"""Growing tables on parameter servers: saves beside workers, kills, full tasks and their status."""

import json
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import shoal.v1 as tf
from support.growing import Counting
from support.waiting import eventually

SUPPORT = str(Path(__file__).parents[1])

WORKER = """
sys.path.insert(0, args[0])
import numpy as np
from support.growing import Counting
_, cluster, task = args
server = tf.train.Server(cluster, "worker", task)
with tf.device(tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{task}")):
    model = Counting(shards=2)
random = np.random.default_rng(task)
with tf.Session(server.target) as session:
    for step in range(2000):
        model.update(session, np.unique(random.integers(-100 - 5 * step, 100 + 5 * step, 200)))
        if step == 0:
            print("training")
print("done")
"""

CHIEF = """
sys.path.insert(0, args[0])
import numpy as np
from support.growing import Counting
model = Counting(shards=2)
options = dict(save_checkpoint_steps=7, save_incremental_checkpoint_secs=1e-9)
with tf.train.MonitoredTrainingSession(checkpoint_dir=args[1], **options) as session:
    for _ in range(2000):
        step = session.run(model.step)
        print("saved", step, "steps")
        model.update(session, np.arange(step * 50, step * 50 + 500))
"""


def on_ps(count, **options):
    with tf.device(tf.train.replica_device_setter(count, worker_device="/job:worker/task:0")):
        return Counting(**options)


def resident_mib(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def status_of(address, *flags):
    command = ["shoal", "status", address, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def test_saves_beside_four_inserting_workers_restore_consistent_rows(tasks, tmp_path):
    cluster = tasks.free_cluster(ps=2, worker=5)
    for task in range(2):
        tasks.serve(cluster, "ps", task)
    model = on_ps(2, shards=2)
    saver = tf.train.Saver(max_to_keep=0, incremental_save_restore=True)
    session = tasks.session(tasks.here(cluster, "worker").target)
    session.run(tf.global_variables_initializer())
    workers = [tasks.program(WORKER, SUPPORT, cluster, task) for task in range(1, 5)]
    for worker in workers:
        worker.line_with("training")
    saved = []
    for number in range(3):
        saved.append(saver.save(session, tmp_path / "model", number, write_meta_graph=False))
        saved += [saver.incremental_save(session) for _ in range(3)]
    for worker in workers:
        assert worker.status() == 0, worker.output
    last, state = saver.incremental_save(session), model.state(session)
    assert state[0] == 8000

    with tf.Graph().as_default(), tf.Session() as local:
        model, saver = Counting(shards=3), tf.train.Saver()
        for prefix in [*saved, last]:
            saver.restore(local, prefix)
            assert model.assert_is_consistent(local) > 0
        assert model.state(local) == state


def test_a_kill_at_any_moment_leaves_a_chain_that_restores(tasks, tmp_path):
    model, saver = Counting(shards=3), tf.train.Saver(incremental_save_restore=True)
    for pause in np.random.default_rng(0).uniform(0, 0.15, 6):
        chief = tasks.program(CHIEF, SUPPORT, str(tmp_path))
        chief.line_with("saved")
        time.sleep(pause)
        chief.kill()
        chief.status()
        reported = int(re.findall(r"saved (\d+) steps", chief.output)[-1])
        with tf.Session() as session:
            saver.restore(session, tf.train.latest_checkpoint(tmp_path))
            step = session.run(model.step)
            assert reported <= step <= reported + 1
            assert model.assert_is_consistent(session) == (step and 450 + 50 * step)


def test_a_full_ps_fails_the_step_keeps_its_rows_and_can_save(tasks, tmp_path):
    cluster = tasks.free_cluster(ps=1, worker=1)
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--memory-limit", "48M"]
    tasks.command("shoal-server", *flags).served_address()
    model, saver = on_ps(1, dim=16), tf.train.Saver()
    count = model.table.get_dynamic_shape()[0]
    session = tasks.session(tasks.here(cluster, "worker").target)
    session.run(tf.global_variables_initializer())
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"embedding table 't'.*memory cap"):
        for held in range(0, 10**6, 5000):
            model.update(session, np.arange(held, held + 5000))
    assert session.run(count) == held > 150_000
    model.update(session, [0])
    prefix = saver.save(session, tmp_path / "model")
    assert tf.train.load_variable(prefix, "t-freqs").sum() == held + 1
    saver.restore(session, prefix)
    assert session.run(count) == held


def test_eviction_and_reloading_give_the_memory_back(tasks, tmp_path):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    model, saver = on_ps(1, dim=32, evict_option=tf.GlobalStepEvict(100)), tf.train.Saver()
    session = tasks.session(tasks.here(cluster, "worker").target)
    session.run(tf.global_variables_initializer())
    for first in range(0, 400_000, 4000):
        model.update(session, np.arange(first, first + 4000))
    prefix, full = saver.save(session, tmp_path / "model"), resident_mib(ps)
    for _ in range(3):
        saver.restore(session, prefix)
    eventually(lambda: resident_mib(ps) < full + 25)
    for _ in range(101):
        model.update(session, [0])
    assert session.run(model.table.evict()) == 399_999
    eventually(lambda: resident_mib(ps) < full - 90)

    [table] = [
        resource
        for row in json.loads(status_of(ps.address, "--json"))
        for resource in row["resources"]
        if resource["kind"] == "embedding table"
    ]
    assert (table["name"], table["rows"], table["evictions"]) == ("t", 1, 399_999)
    assert 0 < table["bytes"] < 1 << 20
    assert re.search(
        "embedding table 't' holds .*rows: 1, evictions: 399999", status_of(ps.address)
    )


def test_repeated_keys_cross_to_a_ps_once_and_are_counted(tasks, link):
    cluster = tasks.free_cluster(ps=2, worker=1)
    for task in range(2):
        tasks.serve(cluster, "ps", task)
    model = on_ps(2, shards=2)
    session = tasks.session(tasks.here(cluster, "worker").target)
    session.run(tf.global_variables_initializer())
    keys = np.random.default_rng(0).integers(-20, 20, 2000)
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.HARDWARE_TRACE, output_partition_graphs=True)
    session.run(model.train, {model.keys: keys}, options, metadata)
    assert not [x for graph in metadata.partition_graphs for x in graph.node if x.op == "Unique"]
    distinct, counts = np.unique(keys, return_counts=True)
    np.testing.assert_array_equal(session.run(model.table.get_frequency(distinct)), counts)
    np.testing.assert_array_equal(model.read(session, distinct)[:, 0], -counts)
