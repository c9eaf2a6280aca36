"""The Coordinator, queue runners and the Supervisor."""

import threading
import time

import pytest

import shoal.v1 as tf


def test_join_raises_the_first_failure():
    coord = tf.train.Coordinator()

    def fail(failure):
        with coord.stop_on_exception():
            raise failure

    fail(KeyError("first"))
    fail(ValueError("second"))
    with pytest.raises(KeyError, match="first"):
        coord.join()
    coord.clear_stop()
    fail(tf.errors.OutOfRangeError(None, None, "the end of the input is no failure"))
    assert coord.should_stop()
    coord.join()


def test_join_names_the_threads_that_outlast_the_grace_period():
    coord, release = tf.train.Coordinator(), threading.Event()
    thread = threading.Thread(target=release.wait, name="dawdler")
    thread.start()
    coord.request_stop()
    try:
        with pytest.raises(RuntimeError, match="dawdler"):
            coord.join([thread], stop_grace_period_secs=0.01)
        coord.join([thread], stop_grace_period_secs=0.01, ignore_live_threads=True)
    finally:
        release.set()


def test_a_looper_runs_until_the_stop():
    coord, calls = tf.train.Coordinator(), []

    def count(mark):
        calls.append(mark)
        if len(calls) == 3:
            coord.request_stop()

    tf.train.LooperThread.loop(coord, 0.001, count, ["x"])
    coord.join()
    assert calls == ["x"] * 3


def relay(count, threads=1, check=tf.identity):
    """A queue that a runner fills with 0, 1, ... count - 1."""
    source = tf.FIFOQueue(-1, tf.int32, [])
    with tf.control_dependencies([source.enqueue_many([tf.range(count)])]):
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, source.close())
    queue = tf.FIFOQueue(2, tf.int32, [])
    put = queue.enqueue(check(source.dequeue()))
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [put] * threads))
    return queue.dequeue()


def test_the_last_runner_thread_closes_the_queue():
    take, taken = relay(50, threads=3), []
    with tf.train.MonitoredSession() as session:
        assert tf.train.start_queue_runners(session) == []
        while not session.should_stop():
            taken.append(session.run(take))
    assert sorted(taken) == list(range(50))


def test_a_stop_frees_blocked_runner_threads():
    take, coord = relay(50), tf.train.Coordinator()
    with tf.Session() as session:
        session.run(tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS))
        threads = tf.train.start_queue_runners(coord=coord)
        assert tf.train.start_queue_runners(coord=coord) == []
        assert session.run(take) == 0
        coord.request_stop()
        coord.join(threads, stop_grace_period_secs=30)


def test_a_runners_failure_is_what_the_loop_raises():
    def check(number):
        with tf.control_dependencies([tf.Assert(number < 5, ["bad record"])]):
            return tf.identity(number)

    take = relay(50, check=check)
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match="bad record"),
        tf.train.MonitoredSession() as session,
    ):
        for _ in range(50):
            session.run(take)


def wait_until(is_done):
    deadline = time.monotonic() + 30
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_supervisor_saves_in_the_background_and_resumes(tmp_path):
    def job(start):
        step = tf.train.get_or_create_global_step()
        advance = step.assign_add(5)
        tf.summary.scalar("step", step)
        periods = {"save_model_secs": 0.02, "save_summaries_secs": 0.02}
        supervisor = tf.train.Supervisor(logdir=tmp_path, **periods)
        with supervisor.managed_session() as session:
            assert session.run(advance) == start + 5
            wait_until(lambda: str(tf.train.latest_checkpoint(tmp_path)).endswith(f"-{start + 5}"))
        assert supervisor.should_stop()

    for start in (0, 5):
        with tf.Graph().as_default():
            job(start)
    events = [e for path in tmp_path.glob("events*") for e in tf.train.summary_iterator(str(path))]
    assert {v.tag for e in events for v in e.summary.value} == {"step", "global_step/sec"}
    assert (tmp_path / "graph.pbtxt").exists()


def test_a_supervised_worker_waits_for_the_chief():
    server = tf.train.Server.create_local_server()
    model = tf.Variable(3)
    chief, worker = tf.train.Supervisor(), tf.train.Supervisor(is_chief=False)
    thread = threading.Timer(0.05, chief.prepare_or_wait_for_session, [server.target])
    thread.start()
    with worker.prepare_or_wait_for_session(server.target) as session:
        assert session.run(model) == 3
    thread.join()
    worker.stop()
    chief.stop()


def test_a_managed_session_ends_quietly_with_its_input_and_loudly_otherwise():
    take, taken = relay(4), []
    supervisor = tf.train.Supervisor()
    tf.train.basic_train_loop(supervisor, lambda session: taken.append(session.run(take)))
    assert taken == [0, 1, 2, 3]
    with pytest.raises(KeyError), supervisor.managed_session():
        raise KeyError


def test_a_supervisor_takes_any_integer_variable_named_global_step(tmp_path):
    with tf.Graph().as_default():
        tf.Variable(1.0, name="global_step")
        assert tf.train.Supervisor().global_step is None
    step = tf.Variable([40], name="global_step")
    supervisor = tf.train.Supervisor(logdir=tmp_path)
    assert supervisor.global_step is step
    with supervisor.managed_session():
        wait_until(lambda: str(tf.train.latest_checkpoint(tmp_path)).endswith("-40"))


def test_a_managed_session_raises_a_failure_that_follows_the_stop():
    tf.Variable(1)
    supervisor = tf.train.Supervisor()
    with pytest.raises(OSError, match="export"), supervisor.managed_session():
        supervisor.request_stop()
        raise OSError("the export has failed")
