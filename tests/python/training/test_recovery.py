import logging
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import shoal.v1 as tf


class Cluster:
    """Two workers, and a ps that can be replaced by an empty one."""

    def __init__(self):
        sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
        ps, *workers = [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]
        for s in sockets:
            s.close()
        self.spec = {"ps": [ps], "worker": workers}
        self.ps = tf.train.Server(self.spec, "ps", 0)
        self.workers = [tf.train.Server(self.spec, "worker", task) for task in range(2)]

    def replace_ps(self):
        self.ps.stop()
        self.ps = tf.train.Server(self.spec, "ps", 0)

    def session(self, task, **arguments):
        return tf.train.MonitoredTrainingSession(self.workers[task].target, task == 0, **arguments)


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    for server in [cluster.ps, *cluster.workers]:
        server.stop()


def counter():
    with tf.device("/job:ps/task:0"):
        return tf.train.get_or_create_global_step().assign_add(1)


def errors_in(log):
    return [record.getMessage() for record in log if record.levelno == logging.ERROR]


def test_without_a_checkpoint_training_starts_over_and_says_so(cluster, training_log):
    advance = counter()
    with cluster.session(0) as session:
        assert [session.run(advance) for _ in range(3)] == [1, 2, 3]
        cluster.replace_ps()
        assert session.run(advance) == 1
    (complaint,) = errors_in(training_log)
    assert "TRAINING STARTS OVER" in complaint and "global_step" in complaint


def test_both_workers_go_back_to_the_checkpoint(cluster, training_log, tmp_path):
    advance = counter()
    with (
        cluster.session(0, checkpoint_dir=tmp_path, save_checkpoint_steps=4) as chief,
        cluster.session(1) as worker,
        ThreadPoolExecutor() as threads,
    ):
        assert [chief.run(advance) for _ in range(6)][-1] == 6
        cluster.replace_ps()
        theirs = threads.submit(worker.run, advance)
        assert {chief.run(advance), theirs.result(60)} == {5, 6}
    assert not errors_in(training_log)
    tf.summary.FileWriterCache.clear()


class FailOnce(tf.train.SessionRunHook):
    def __init__(self, kind):
        self.kind, self.steps, self.sessions = kind, 0, 0

    def after_create_session(self, session, coord):
        self.sessions += 1

    def before_run(self, context):
        self.steps += 1
        if self.steps == 3:
            raise self.kind(None, None, "for a moment")


@pytest.mark.parametrize("kind", [tf.errors.AbortedError, tf.errors.UnavailableError])
def test_a_model_that_survives_the_fault_is_kept(cluster, training_log, kind):
    advance, hook = counter(), FailOnce(kind)
    with cluster.session(0, hooks=[hook]) as session:
        assert [session.run(advance) for _ in range(4)] == [1, 2, 3, 4]
    assert hook.sessions == 2 and not errors_in(training_log)


@pytest.mark.parametrize(
    ("kind", "session_type"),
    [
        (tf.errors.CancelledError, "MonitoredSession"),
        (tf.errors.DeadlineExceededError, "MonitoredSession"),
        (tf.errors.AbortedError, "SingularMonitoredSession"),
    ],
)
def test_other_failures_are_fatal(kind, session_type):
    nothing = tf.no_op()
    with pytest.raises(kind), getattr(tf.train, session_type)(hooks=[FailOnce(kind)]) as session:
        for _ in range(3):
            session.run(nothing)


def test_a_fault_that_a_thread_meets_is_recovered_from_too():
    class Spy(FailOnce):
        def after_create_session(self, session, coord):
            super().after_create_session(session, coord)
            self.coord = coord

    spy = Spy(None)
    with tf.train.MonitoredSession(hooks=[spy]) as session:
        spy.coord.request_stop(tf.errors.UnavailableError(None, None, "for a moment"))
        assert not session.should_stop() and spy.sessions == 2


def test_a_synchronous_job_outlives_its_ps(cluster, tmp_path):
    def work(task):
        device = tf.train.replica_device_setter(1, worker_device=f"/job:worker/task:{task}")
        with tf.Graph().as_default(), tf.device(device):
            step, weight = tf.train.get_or_create_global_step(), tf.Variable(0.0)
            optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 2)
            train = optimizer.minimize(-weight, step)
            hooks = [optimizer.make_session_run_hook(task == 0), tf.train.StopAtStepHook(None, 60)]
            saving = {"checkpoint_dir": tmp_path, "save_checkpoint_steps": 10}
            replaced = task != 0
            with cluster.session(task, hooks=hooks, **saving) as session:
                while not session.should_stop():
                    if session.run(train) >= 25 and not replaced:
                        cluster.replace_ps()
                        replaced = True
            return replaced

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(work, range(2), timeout=60)) == [True, True]
    assert 60 <= tf.train.load_variable(tmp_path, "global_step") <= 62
    tf.summary.FileWriterCache.clear()


@pytest.mark.parametrize("saves", [False, True])
def test_a_fault_that_costs_the_ps_nothing_costs_no_step(cluster, tmp_path, saves):
    advance, hook = counter(), FailOnce(tf.errors.AbortedError)
    with cluster.session(0, hooks=[hook], checkpoint_dir=tmp_path if saves else None) as session:
        assert [session.run(advance) for _ in range(4)] == [1, 2, 3, 4]
    tf.summary.FileWriterCache.clear()


def test_a_supervisors_loop_keeps_the_model_through_a_fault(cluster):
    advance, seen = counter(), []
    supervisor = tf.train.Supervisor()

    def step(session):
        seen.append(session.run(advance))
        if len(seen) == 2:
            raise tf.errors.UnavailableError(None, None, "for a moment")
        if len(seen) == 4:
            supervisor.request_stop()

    tf.train.basic_train_loop(supervisor, step, master=cluster.workers[0].target)
    assert seen == [1, 2, 3, 4]


def test_a_second_session_after_an_exception_starts_afresh(cluster):
    advance = counter()
    for _ in range(2):
        with pytest.raises(KeyError), cluster.session(0) as session:
            assert session.run(advance) == 1
            raise KeyError


def named_input(device, element):
    with tf.device(device):
        queue = tf.FIFOQueue(2, tf.int64, [()], shared_name="input")
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(element)]))
    return queue


def test_a_named_queue_stays_open_through_a_recovery(cluster):
    item = named_input("/job:worker/task:0", 1).dequeue()
    with tf.device("/job:ps/task:0"):
        advance = tf.train.get_or_create_global_step().assign_add(item)
    seen = []
    with cluster.session(0) as session:
        session.run(advance)
        cluster.replace_ps()
        seen = [session.run(advance) for _ in range(10)]
    assert seen == list(range(1, 11))


@pytest.mark.parametrize("style", ["monitored", "supervisor"])
def test_a_runners_failure_ends_the_loop_but_not_a_named_queue(cluster, style):
    counter()
    queue = named_input("/job:ps/task:0", tf.placeholder(tf.int64, []))
    item, is_closed, target = queue.dequeue(), queue.is_closed(), cluster.workers[0].target
    opening = (
        cluster.session(0)
        if style == "monitored"
        else tf.train.Supervisor().managed_session(target)
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="Placeholder"), opening as session:
        session.run(item)
    assert not tf.Session(target).run(is_closed)


def test_a_named_queue_is_closed_by_a_normal_end_alone(cluster):
    counter()
    is_closed = named_input("/job:ps/task:0", 1).is_closed()
    with pytest.raises(KeyError), cluster.session(0):
        raise KeyError
    with cluster.session(0) as session:
        assert not session.run(is_closed)
    assert tf.Session(cluster.workers[0].target).run(is_closed)


def test_of_chiefs_that_start_at_once_exactly_one_gets_in(cluster):
    def open_session(task):
        with tf.Graph().as_default():
            counter()
            try:
                return tf.train.MonitoredTrainingSession(cluster.workers[task].target)
            except tf.errors.FailedPreconditionError:
                return None

    with ThreadPoolExecutor() as threads:
        (session,) = filter(None, list(threads.map(open_session, [0, 1, 1])))
    session.close()


def test_a_ps_that_held_only_a_table_is_restored_too(cluster, tmp_path):
    with tf.device("/job:worker/task:1"):
        step = tf.train.get_or_create_global_step()
    with tf.device("/job:ps/task:0"):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    advance, size = table.insert(step.assign_add(1), 1), table.size()
    with cluster.session(0, checkpoint_dir=tmp_path, save_checkpoint_steps=4) as chief:
        for _ in range(6):
            chief.run(advance)
        cluster.replace_ps()
        assert chief.run([size, step]) == [4, 4]
    tf.summary.FileWriterCache.clear()
