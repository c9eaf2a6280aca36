"""Without backups, a ps that comes back empty is restored, and the others keep what they have."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import shoal.v1 as tf
from support.waiting import eventually


class Job:
    """Each step adds 1 to the global step, and to a variable and a table's row on each ps."""

    def __init__(self, folder):
        with contextlib.ExitStack() as stack:
            ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
            addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in ports]
        self.spec, self.folder = {"ps": addresses[:2], "worker": addresses[2:]}, folder
        self.ps = [tf.train.Server(self.spec, "ps", task) for task in range(2)]
        self.workers = [tf.train.Server(self.spec, "worker", task) for task in range(2)]
        self.counts, adds = [], []
        for task in range(2):
            with tf.device(f"/job:ps/task:{task}"):
                self.step = tf.train.get_or_create_global_step()
                count = tf.Variable(0.0, use_resource=task == 1)
                table = tf.get_embedding_variable(f"t{task}", 1, initializer=tf.zeros_initializer())
                key = tf.constant([-7], tf.int64)
                adds += [count.assign_add(1), tf.scatter_add(table, key, [[1.0]])]
                self.counts += [count, tf.nn.embedding_lookup(table, key)[0, 0]]
        with tf.control_dependencies(adds):
            self.advance = self.step.assign_add(1)
        self.train = tf.group(self.advance)

    def replace(self, *tasks):
        for task in tasks:
            self.ps[task].stop()
        for task in tasks:
            self.ps[task] = tf.train.Server(self.spec, "ps", task)

    def session(self, task=0, **options):
        return tf.train.MonitoredTrainingSession(
            self.workers[task].target, task == 0, self.folder, save_summaries_steps=None, **options
        )


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    for server in job.ps + job.workers:
        server.stop()
    tf.summary.FileWriterCache.clear()


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize(
    ("lost", "expected"),
    [([1], [7, 7, 7, 4, 4]), ([0], [7, 4, 4, 7, 7]), ([0, 1], [4, 4, 4, 4, 4])],
)
def test_only_what_was_lost_is_restored(job, lost, expected, sharded):
    scaffold = tf.train.Scaffold(saver=tf.train.Saver(sharded=sharded))
    with job.session(scaffold=scaffold, save_checkpoint_steps=4) as session:
        assert [session.run({"step": [job.advance]}) for _ in range(7)][-1] == {"step": [7]}
        job.replace(*lost)
        assert session.run([job.step, *job.counts]) == expected


def test_deltas_are_restored_and_the_log_says_what_was_lost(job, training_log):
    saver = tf.train.Saver(sharded=True, incremental_save_restore=True)
    with job.session(scaffold=tf.train.Scaffold(saver=saver)) as session:
        for step in range(5):
            session.run(job.train)
            if step == 1:
                session.run_step_fn(
                    lambda step_context: saver.incremental_save(step_context.session)
                )
        job.replace(1)
        assert session.run([job.step, *job.counts]) == [5, 5, 5, 2, 2]
    said = "/job:ps/task:1 came back empty and has lost 3 steps, from step 2 on"
    assert any(said in record.getMessage() for record in training_log)


def test_no_worker_sees_the_global_step_go_back(job):
    with job.session() as chief, job.session(1) as worker, ThreadPoolExecutor() as threads:
        assert [worker.run(job.advance) for _ in range(20)][-1] == 20
        job.replace(0)
        theirs = threads.submit(worker.run, job.advance)
        chief.run(job.counts)
        assert theirs.result(60) == 21 and chief.run(job.counts) == [1, 1, 21, 21]


def test_a_step_that_nobody_fetches_is_kept_from_the_chiefs_notes(job):
    saver = tf.train.Saver()
    with job.session(save_checkpoint_secs=None, log_step_count_steps=None) as session:
        raw = session.run_step_fn(lambda step_context: step_context.session)
        saver.save(raw, job.folder / "model")
        for _ in range(9):
            session.run(job.train)
        eventually(lambda: raw.tenure._note.step == 9)
        beat = raw.tenure._note.heartbeat
        eventually(lambda: raw.tenure._note.heartbeat > beat)
        job.replace(0)
        assert session.run([job.step, *job.counts]) == [9, 0, 0, 9, 9]


@pytest.mark.parametrize("reason", ["synchronous", "one at a time"])
def test_some_jobs_go_back_as_a_whole(job, reason):
    if reason == "synchronous":
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1), 1)
        optimizer.minimize(job.counts[0] * 1, job.step, [job.counts[0]])
    saver = tf.train.Saver(restore_sequentially=reason == "one at a time")
    with job.session(scaffold=tf.train.Scaffold(saver=saver)) as session:
        for _ in range(3):
            session.run(job.advance)
        job.replace(1)
        assert session.run([job.step, *job.counts]) == [0] * 5
