"""A ps that is killed comes back from its backup on another."""

import json
import subprocess
import time

import numpy as np
import pytest

import shoal.v1 as tf
from support.backups import backups_of, wait_until_protected
from support.waiting import eventually, start


class Job:
    def __init__(self, tasks, mode="exact", count=2, **env):
        self.tasks, self.env = tasks, {"SHOAL_BACKUP": mode, **env}
        self.cluster = tasks.free_cluster(ps=count, worker=2)
        self.ps = [self.serve(task) for task in range(count)]
        self.target = tasks.here(self.cluster, "worker").target
        self.wait()

    def serve(self, task, **env):
        return self.tasks.serve(self.cluster, "ps", task, **self.env | env)

    def wait(self):
        wait_until_protected(self.cluster["ps"])

    def restart(self, task):
        self.ps[task].kill()
        self.ps[task] = self.serve(task)
        self.wait()

    def session(self):
        return self.tasks.session(self.target)


def counter(task=0):
    with tf.device(f"/job:ps/task:{task}"):
        return tf.Variable(0)


def test_every_kind_of_state_outlives_each_ps_in_turn(tasks, link):
    job = Job(tasks)
    ids = tf.placeholder(tf.int64, [None])
    with tf.device("/job:ps/task:0"):
        dense = tf.Variable(tf.random_normal([700, 1000]), use_resource=True)
        rows = tf.Variable(tf.random_normal([50_000, 8]))
        words, empty = tf.Variable(["a", "b" * 40]), tf.Variable(tf.zeros([0, 3]))
        resized = tf.Variable([1], validate_shape=False)
        options = tf.EmbeddingVariableOption(
            filter_option=tf.CounterFilter(2), evict_option=tf.GlobalStepEvict(1)
        )
        table = tf.get_embedding_variable("table", 4, ev_option=options)
        mutable = tf.contrib.lookup.MutableHashTable(tf.int64, tf.string, "")
        buckets = tf.contrib.lookup.MutableDenseHashTable(tf.int64, tf.float32, 0.0, -1, -2)
        step = tf.train.get_or_create_global_step()
    used = [dense, tf.gather(rows, ids), tf.nn.embedding_lookup(table, ids)]
    train = tf.train.AdagradOptimizer(0.1).minimize(sum(tf.reduce_sum(x**2) for x in used), step)
    edits = [
        mutable.insert(ids, tf.as_string(ids)),
        buckets.insert(ids, tf.cast(ids, tf.float32)),
        words.assign(words + "!"),
        tf.assign(resized, tf.concat([resized, [2]], 0), validate_shape=False),
    ]
    removals = [mutable.remove(ids[:100]), table.evict()]
    probes = np.arange(0, 50_000, 3)
    state = [v for v in tf.global_variables() if "table" not in v.name]
    state += [tf.nn.embedding_lookup(table, probes), table.get_frequency(probes), empty]
    state += [table.get_version(probes), mutable.lookup(probes), buckets.lookup(probes)]

    session, random = job.session(), np.random.default_rng(0)
    session.run(tf.global_variables_initializer())
    for task in [0, 0, 1, 0]:
        for _ in range(3):
            feeds = {ids: random.integers(0, 50_000, 30_000)}
            session.run([train, edits], feeds)
            session.run(removals, feeds)
        before = session.run(state)
        job.restart(task)
        session = job.session()
        for old, new in zip(before, session.run(state), strict=True):
            np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize("is_synchronous", [False, True])
def test_a_monitored_job_goes_on_without_a_checkpoint(tasks, is_synchronous):
    job = Job(tasks)
    with tf.device(tf.train.replica_device_setter(cluster=job.cluster)):
        step = tf.train.get_or_create_global_step()
        weights = [tf.Variable(0.0) for _ in range(2)]
        optimizer, hooks = tf.train.GradientDescentOptimizer(1), []
        if is_synchronous:
            optimizer = tf.train.SyncReplicasOptimizer(optimizer, 1)
            hooks.append(optimizer.make_session_run_hook(True, num_tokens=0))
        train = optimizer.minimize(-tf.add_n(weights), step)
    with tf.train.MonitoredTrainingSession(job.target, hooks=hooks) as session:
        reached = 0
        for task in [0, 1, 0]:
            for _ in range(10):
                session.run(train)
            job.restart(task)
            now, values = session.run([step, weights])
            assert now >= reached + 8 and min(values) >= reached + 8
            reached = now


def test_a_bounded_backup_follows_by_itself_and_takes_resets_too(tasks):
    job, count = Job(tasks, "bounded"), counter()
    session, add = job.session(), count.assign_add(1)
    session.run(count.initializer)
    for _ in range(100):
        session.run(add)
    job.wait()
    job.restart(0)
    assert job.session().run(count) == 100
    tf.Session.reset(job.target, config=tf.ConfigProto(device_filters=["/job:ps"]))
    job.wait()
    job.restart(0)
    assert not job.session().run(tf.is_variable_initialized(count))


def test_training_goes_on_without_the_holder_and_says_so(tasks):
    job, count = Job(tasks), counter()
    session = job.session()
    session.run(count.initializer)
    job.ps[1].kill()
    assert session.run(count.assign_add(5)) == 5
    job.ps[0].line_with("/job:ps/task:0 is unprotected")
    shown = tasks.command("shoal", "status", job.cluster["ps"][0], "--timeout", 1)
    shown.line_with("NOT PROTECTED by its exact backup on /job:ps/task:1")
    job.restart(1)
    job.ps[0].line_with("is protected again")
    shown = tasks.command("shoal", "status", job.cluster["ps"][0], "--timeout", 1)
    shown.line_with("ms behind; it holds 4 B for /job:ps/task:0")
    job.restart(0)
    assert job.session().run(count) == 5


@pytest.mark.parametrize("mode", ["bounded", "exact"])
def test_a_stalled_holder_holds_the_steps_back(tasks, mode):
    job, count = Job(tasks, mode), counter()
    session, add = job.session(), count.assign_add(1)
    session.run(count.initializer)
    job.ps[1].freeze()
    with pytest.raises(tf.errors.DeadlineExceededError):
        for _ in range(10**6):
            session.run(add, options=tf.RunOptions(timeout_in_ms=500))
    assert session.run(count) > 0 and backups_of(job.cluster["ps"][:1])[0]["seconds_behind"] > 0.4
    waiting = start(session, add)
    job.ps[1].thaw()
    assert waiting.result(60) > 1


@pytest.mark.parametrize("mode", ["bounded", "exact"])
def test_a_ps_that_was_replaced_while_frozen_confirms_nothing(tasks, monkeypatch, mode):
    monkeypatch.setenv("SHOAL_TRANSPORT", "tcp")
    job, count = Job(tasks, mode, SHOAL_BIND="127.0.0.1"), counter()
    session, add = job.session(), count.assign_add(1)
    session.run(count.initializer)
    session.run(add)
    job.wait()
    job.ps[0].freeze()
    # The successor has another address of this host, so the old ps can still be reached.
    successor = job.serve(0, SHOAL_BIND="127.0.0.2")
    successor.line_with("has filled itself")
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(add, options=tf.RunOptions(timeout_in_ms=300))
    late = start(session, add)
    job.ps[0].thaw()
    assert isinstance(late.exception(60), tf.errors.UnavailableError)
    job.ps[0].line_with("another process has taken its place")
    job.ps[0].status()
    port = job.cluster["ps"][0].rpartition(":")[2]
    assert tasks.session(f"grpc://127.0.0.2:{port}").run(count) == 1


@pytest.mark.parametrize("mode", ["bounded", "exact"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_ps_that_thaws_without_its_holder_waits_for_it(tasks, monkeypatch, mode, is_replaced):
    monkeypatch.setenv("SHOAL_TRANSPORT", "tcp")
    job, count = Job(tasks, mode, SHOAL_BIND="127.0.0.1"), counter()
    session, add = job.session(), count.assign_add(1)
    session.run(count.initializer)
    job.ps[0].freeze()
    if is_replaced:
        job.serve(0, SHOAL_BIND="127.0.0.2").line_with("has filled itself")
    job.ps[1].kill()
    late = start(session, add)
    time.sleep(0.6)
    job.ps[0].thaw()
    job.ps[0].line_with("was frozen, and confirms no update")
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(add, options=tf.RunOptions(timeout_in_ms=300))
    assert not late.done()
    job.serve(1)
    if is_replaced:
        assert isinstance(late.exception(60), tf.errors.UnavailableError)
        job.ps[0].line_with("another process has taken its place")
    else:
        # The step that timed out may have added first.
        assert late.result(60) in (1, 2)


def test_if_both_die_the_checkpoint_is_restored(tasks, tmp_path):
    job, counts = Job(tasks), [counter(0), counter(1)]
    tf.train.get_or_create_global_step()
    add = [count.assign_add(1) for count in counts]
    with tf.train.MonitoredTrainingSession(job.target, checkpoint_dir=tmp_path) as session:
        assert [session.run(add) for _ in range(3)][-1] == [3, 3]
        for ps in job.ps:
            ps.kill()
        job.ps = [job.serve(task) for task in range(2)]
        assert session.run(add) == [1, 1]
    tf.summary.FileWriterCache.clear()


def add_five_times(tf, cluster):
    with tf.device("/job:ps/task:0"):
        count = tf.Variable(10, name="count")
    server = tf.train.Server(cluster, "worker", 1)
    with tf.Session(server.target, config=tf.ConfigProto(device_filters=["/job:ps"])) as session:
        session.run(count.initializer)
        return [int(session.run(count.assign_add(1))) for _ in range(5)]


def test_the_updates_of_tensorflows_workers_are_backed_up(tasks, stock):
    job = Job(tasks)
    assert stock.run(add_five_times, job.cluster)[-1] == 15
    job.restart(0)
    with tf.device("/job:ps/task:0"):
        count = tf.Variable(0, name="count", use_resource=False)
    assert job.session().run(count) == 15


def test_no_room_for_the_copy_fails_the_steps_but_not_a_save(tasks, tmp_path):
    job = Job(tasks)
    job.ps[1].kill()
    job.ps[1] = job.serve(1, SHOAL_MEMORY_LIMIT="32M")
    job.wait()
    with tf.device("/job:ps/task:0"):
        large = tf.Variable(tf.ones([16, 1 << 20]), name="large")
    session = job.session()
    cause = "task:0 cannot keep a backup on /job:ps/task:1"
    with pytest.raises(tf.errors.ResourceExhaustedError, match=cause):
        session.run(large.initializer)
    prefix = tf.train.Saver(sharded=True).save(session, tmp_path / "model")
    assert tf.train.load_variable(prefix, "large").min() == 1
    job.restart(1)
    session.run(large.initializer)


@pytest.mark.parametrize(
    ("difference", "cause"),
    [("spec", "belongs to another job"), ("token", "token"), ("off", "keeps no backups")],
)
def test_a_ps_takes_no_other_jobs_backup(tasks, difference, cause):
    job, count = Job(tasks), counter()
    job.session().run(count.initializer)
    cluster, env = job.cluster, job.env
    if difference == "spec":
        cluster = {"ps": [tasks.free_cluster(ps=1)["ps"][0], cluster["ps"][1]]}
    elif difference == "token":
        job.ps[0].kill()
        env = env | {"SHOAL_TOKEN": "another"}
    else:
        job.ps[1].kill()
        job.ps[1] = job.serve(1, SHOAL_BACKUP="off")
        job.ps[0].kill()
    stranger = tasks.command("shoal-server", "--cluster", json.dumps(cluster), "--job", "ps", **env)
    assert cause in stranger.line_with("cannot keep a backup")
    assert "filled itself" not in stranger.output
    if difference == "spec":
        assert job.session().run(count.assign_add(1)) == 1


def test_each_backup_is_on_another_host(tasks):
    addresses = [tasks.free_cluster(f"127.0.0.{host}", ps=1)["ps"][0] for host in [1, 1, 2, 2]]
    for task in range(4):
        flags = ["--cluster", json.dumps({"ps": addresses}), "--job", "ps", "--task", task]
        tasks.command("shoal", "serve", "--backup", *flags).served_address()
    wait_until_protected(addresses)
    found = [(each["mode"], int(each["holder"][-1])) for each in backups_of(addresses)]
    assert found == [("bounded", holder) for holder in [2, 3, 0, 1]]


def test_one_ps_is_too_few(tasks):
    flags = ["--cluster", json.dumps(tasks.free_cluster(ps=1)), "--job", "ps", "--backup=exact"]
    alone = tasks.command("shoal-server", *flags)
    assert alone.status() != 0 and "needs at least two ps" in alone.output
    launch = tasks.command("shoal", "launch", "--backup", "--ps", 1, __file__)
    assert launch.status() == 2 and "--backup needs --ps 2" in launch.output


LAUNCHED = """
import json, os, signal, time, tensorflow as tf
from pathlib import Path
config = json.loads(os.environ["TF_CONFIG"])
kind, index = config["task"]["type"], config["task"]["index"]
server = tf.train.Server(config["cluster"], kind, index)
if kind == "ps":
    Path(f"pid{index}").write_text(str(os.getpid()))
    server.join()
with tf.device("/job:ps/task:1"):
    add = tf.Variable(0).assign_add(1)
with tf.train.MonitoredTrainingSession(server.target) as session:
    session.run(add)
    while not Path("pid1").exists() or not Path("pid1").read_text():
        time.sleep(0.01)
    os.kill(int(Path("pid1").read_text()), signal.SIGKILL)
    print("counted", session.run(add), os.environ["SHOAL_BACKUP"])
"""


@pytest.mark.parametrize("flags", [["--backup=exact"], ["--backup", "exact"]])
def test_a_launched_job_outlives_its_ps(tmp_path, monkeypatch, flags):
    monkeypatch.setenv("SHOAL_STATE_DIR", str(tmp_path / "state"))
    (tmp_path / "job.py").write_text(LAUNCHED)
    command = ["shoal", "launch", "--ps", "2", "--max-restarts", "1", *flags, "job.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "counted 2 exact" in done.stdout, done.stdout + done.stderr


def test_a_ps_answers_no_step_until_it_has_heard_from_its_holder(tasks):
    cluster, count = tasks.free_cluster(ps=2), counter()
    first = tasks.serve(cluster, "ps", SHOAL_BACKUP="exact")
    waiting = start(tasks.session(f"grpc://{first.address}"), count.initializer)
    eventually(lambda: "is waiting for /job:ps/task:1" in first.output)
    assert not waiting.done()
    tasks.serve(cluster, "ps", 1, SHOAL_BACKUP="exact")
    assert waiting.exception(60) is None
