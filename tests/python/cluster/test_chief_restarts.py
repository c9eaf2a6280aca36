"""Chiefs that die, come back, are run again or are doubled, on parameter servers that stay up."""

import json
import signal

import pytest

import shoal.v1 as tf
from support.waiting import eventually

# Adds 1 to the step and to a variable on each ps, five times, and then ends as it is told to.
CHIEF = """
import os, signal, time
cluster, options = args
get = options.get
server = tf.train.Server(cluster, "worker", get("task", 0))
with tf.device("/job:ps/task:0"):
    step = tf.train.get_or_create_global_step()
with tf.device("/job:ps/task:1"):
    count = tf.Variable(0, name="count", use_resource=True)
    if get("extra"):
        tf.Variable(0, name="extra")
tf.Variable(0, collections=[tf.GraphKeys.LOCAL_VARIABLES])
train = [step.assign_add(1), count.assign_add(1)]
bad_number = tf.check_numerics(float("nan"), "the loss")

def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)

def work(session):
    print("found", json.dumps([int(value) for value in session.run([step, count])]))
    for _ in range(5):
        session.run(train)
    print("trained")
    while get("until") and not os.path.exists(get("until")):
        time.sleep(0.02)
    session.run(step)
    if get("ending") == "kill":
        kill()
    if get("ending") == "check_numerics":
        session.run(bad_number)
    if get("ending"):
        raise eval(get("ending"))

init_fn = kill if get("dies_in_set_up") else None
if get("style") == "supervisor":
    supervisor = tf.train.Supervisor(logdir=get("folder"), save_model_secs=0, init_fn=init_fn)
    with supervisor.managed_session(server.target) as session:
        work(session)
elif get("style") == "unclosed":
    manager = tf.train.SessionManager(ready_op=tf.report_uninitialized_variables([step, count]))
    prepare = lambda: manager.prepare_session(server.target, tf.global_variables_initializer())
    if get("in_main"):
        tf.app.run(lambda _: work(prepare()))
    session = prepare()
    work(session)
else:
    saver = tf.train.Saver(max_to_keep=2)
    if get("dies_in_restore"):
        half = tf.train.Saver([step])
        saver.restore = lambda *arguments: kill(half.restore(*arguments))
    scaffold = tf.train.Scaffold(saver=saver, init_fn=init_fn)
    with tf.train.MonitoredTrainingSession(server.target, True, get("folder"), scaffold) as session:
        work(session)
"""

STOCK_PS = """
import json, sys
import tensorflow.compat.v1 as tf
servers = [tf.train.Server(json.loads(sys.argv[1]), "ps", task) for task in range(2)]
print("stock is serving")
servers[0].join()
"""


class Job:
    def __init__(self, tasks):
        self.tasks, self.cluster = tasks, tasks.free_cluster(ps=2, worker=2)

    def start(self, env=None, **options):
        return self.tasks.program(CHIEF, self.cluster, options, **(env or {}))

    def run(self, env=None, **options):
        """The step and the count that a chief finds."""
        chief = self.start(env, **options)
        found = found_by(chief)
        assert (chief.status() == 0) == (options.get("ending") in (None, "SystemExit")), (
            chief.output
        )
        self.output = chief.output
        return found


def found_by(chief):
    return json.loads(chief.line_with("found [").removeprefix("found"))


@pytest.fixture
def job(tasks):
    job = Job(tasks)
    job.ps = [tasks.serve(job.cluster, "ps", task) for task in range(2)]
    return job


@pytest.mark.parametrize("style", ["monitored", "supervisor", "unclosed"])
def test_a_restarted_chief_keeps_the_model_and_a_finished_job_starts_afresh(job, style):
    assert job.run(style=style, ending="kill") == [0, 0]
    assert job.run(style=style, ending="OSError") == [5, 5]
    assert job.run(style=style, task=1) == [10, 10]
    assert "Keeping the live model" in job.output
    assert job.run(style=style) == [0, 0]


def test_a_kept_model_beats_its_checkpoint_and_old_checkpoints_still_go(job, tmp_path):
    folder = str(tmp_path)
    assert job.run(folder=folder, ending="kill") == [0, 0]
    assert job.run(folder=folder + "/.") == [5, 5]
    assert {path.name for path in tmp_path.glob("*.index")} == {
        "model.ckpt-5.index",
        "model.ckpt-10.index",
    }


def test_another_folder_or_other_variables_make_another_model(job, tmp_path):
    job.run(ending="kill")
    assert job.run(ending="kill", folder=str(tmp_path), style="supervisor") == [0, 0]
    assert job.run(ending="kill", extra=True) == [0, 0]
    assert job.run() == [0, 0]


def test_a_model_that_was_half_set_up_is_not_kept(job, tmp_path):
    job.run(ending="kill")
    assert job.start(extra=True, dies_in_set_up=True).status() == -signal.SIGKILL
    assert job.run(extra=True) == [0, 0]
    assert "Keeping" not in job.output

    job.run(folder=str(tmp_path))
    job.run()
    job.run(ending="tf.train.NanLossDuringTrainingError", folder=str(tmp_path))
    assert job.start(folder=str(tmp_path), dies_in_restore=True).status() == -signal.SIGKILL
    assert job.run(folder=str(tmp_path)) == [5, 5]


def test_a_model_that_failed_a_check_of_its_numbers_is_not_kept(job):
    job.run(ending="check_numerics")
    assert job.run() == [0, 0]


@pytest.mark.parametrize("in_main", [False, True])
def test_a_chief_that_exits_with_a_failure_and_an_open_session_has_not_finished(job, in_main):
    job.run(style="unclosed", in_main=in_main, ending="SystemExit(143)")
    assert job.run(style="unclosed", in_main=in_main, ending="SystemExit") == [5, 5]
    assert job.run(style="unclosed") == [0, 0]


def test_a_model_that_has_lost_a_part_starts_over_and_says_so(job):
    job.run(ending="kill")
    job.ps[1].kill()
    job.tasks.serve(job.cluster, "ps", 1)
    assert job.run() == [0, 0]
    assert "TRAINING STARTS OVER" in job.output


def test_a_chief_that_the_launcher_restarts_keeps_even_a_finished_model(job):
    job.run(ending="SystemExit")
    assert job.run({"SHOAL_RESTARTS": "1"}) == [5, 5]
    assert job.run({"SHOAL_RESTARTS": "1"}) == [0, 0]


def test_after_ctrl_c_the_model_is_kept_only_if_workers_have_gone_on(job):
    job.run(ending="KeyboardInterrupt")
    assert job.run(ending="KeyboardInterrupt") == [0, 0]
    with tf.device("/job:ps/task:0"):
        advance = tf.train.get_or_create_global_step().assign_add(100)
    job.tasks.session(f"grpc://{job.ps[0].address}").run(advance)
    assert job.run() == [105, 5]


def test_explicit_initializers_and_resets_act(job):
    job.run(ending="kill")
    with tf.device("/job:ps/task:0"):
        step = tf.train.get_or_create_global_step()
    target = f"grpc://{job.ps[0].address}"
    job.tasks.session(target).run(step.initializer)
    assert job.run(ending="kill") == [0, 5]
    tf.Session.reset(target, config=tf.ConfigProto(device_filters=["/job:ps"]))
    assert job.run() == [0, 0]


def test_a_model_that_is_behind_its_checkpoint_is_not_kept(job, tmp_path):
    job.run(folder=str(tmp_path))
    job.run(folder=str(tmp_path), ending="kill")
    with tf.device("/job:ps/task:0"):
        step = tf.train.get_or_create_global_step()
    job.tasks.session(f"grpc://{job.ps[0].address}").run(step.initializer)
    assert job.run(folder=str(tmp_path)) == [5, 5]


THREAD_FAILS = """
import threading
with tf.device("/job:ps/task:0"):
    advance = tf.train.get_or_create_global_step().assign_add(1)
failing = threading.Event()
def work(coord):
    with coord.stop_on_exception():
        failing.wait()
        raise OSError("in a thread")
class Starter(tf.train.SessionRunHook):
    def after_create_session(self, session, coord):
        threading.Thread(target=work, args=[coord]).start()
if args[1] == "supervisor":
    loop = tf.train.Supervisor()
    session = loop.prepare_or_wait_for_session(args[0])
    Starter().after_create_session(session, loop.coord)
else:
    loop = session = tf.train.MonitoredTrainingSession(args[0], hooks=[Starter()])
print("found", [int(session.run(advance))])
failing.set()
while not loop.should_stop():
    pass
"""


@pytest.mark.parametrize("style", ["monitored", "supervisor"])
def test_a_loop_that_a_thread_cuts_short_fails_though_nothing_is_closed(job, style):
    for step in (1, 2):
        chief = job.tasks.program(THREAD_FAILS, f"grpc://{job.ps[0].address}", style)
        assert found_by(chief) == [step]
        assert chief.status() == 1 and "OSError: in a thread" in chief.output


def check_that_a_second_chief_is_refused(job, gate, **options):
    first = job.start(until=str(gate), ending="kill")
    first.line_with("trained")
    second = job.start(task=1, **options)
    assert second.status() == 1 and "already has a chief" in second.output
    gate.touch()
    first.status()
    assert job.run(task=1) == [5, 5]


def test_a_second_chief_is_refused_while_the_first_lives(job, tmp_path):
    check_that_a_second_chief_is_refused(job, tmp_path / "gate", extra=True)


def test_stock_parameter_servers_keep_a_model_too(tasks, oracle_python, tmp_path):
    job = Job(tasks)
    ps = tasks.command(oracle_python, "-c", STOCK_PS, json.dumps(job.cluster), PYTHONPATH="")
    ps.line_with("stock is serving")
    check_that_a_second_chief_is_refused(job, tmp_path / "gate")
    assert job.run() == [0, 0]


def test_a_frozen_chief_is_replaced_and_refused_when_it_thaws(tasks, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", "4")
    job = Job(tasks)
    for task in range(2):
        tasks.serve(job.cluster, "ps", task)
    first = job.start(until=str(tmp_path / "first"))
    first.line_with("trained")
    first.freeze()
    second = job.start(task=1, until=str(tmp_path / "second"))
    assert found_by(second) == [5, 5]
    (tmp_path / "first").touch()
    first.thaw()
    assert first.status() == 1 and "already has a chief" in first.output
    (tmp_path / "second").touch()
    assert second.status() == 0


def test_workers_train_on_while_the_chief_is_away(job):
    job.run(ending="kill")
    with tf.device("/job:ps/task:0"):
        advance = tf.train.get_or_create_global_step().assign_add(1)
    target = job.tasks.here(job.cluster, "worker", 1).target
    with tf.train.MonitoredTrainingSession(target, is_chief=False) as worker:
        chief, steps = job.start(), 0
        while chief.popen.poll() is None and steps < 10**6:
            worker.run(advance)
            steps += 1
        assert chief.status() == 0
        assert worker.run(advance) == 5 + 5 + steps + 1


def test_chiefs_of_different_variables_share_a_ps_and_leave_no_trace_in_their_graphs(job):
    def chief(name):
        with tf.Graph().as_default(), tf.device("/job:ps/task:0"):
            tf.Variable(0, name=name)
            return tf.train.MonitoredTrainingSession(f"grpc://{job.ps[0].address}")

    with chief("a") as first, chief("b"):
        assert not [op for op in first.graph.get_operations() if op.type.startswith("_")]
        with pytest.raises(tf.errors.FailedPreconditionError, match="session of this process"):
            chief("a")
    chief("a")  # Nothing refers to this one, so it is in nobody's way.
    chief("a").close()


SYNCHRONOUS = """
import os, signal, threading, time
cluster, task, tokens, last, options = args
resumed = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: resumed.set())
server = tf.train.Server(cluster, "worker", task)
with tf.device(tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{task}")):
    step, weight = tf.train.get_or_create_global_step(), tf.Variable(0.0)
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 2)
    train = optimizer.minimize(-weight * options.get("slope", 1.0), step)
tf.logging.set_verbosity(tf.logging.INFO)
hooks = [optimizer.make_session_run_hook(task == 0, tokens)]
with tf.train.MonitoredTrainingSession(server.target, task == 0, hooks=hooks) as session:
    print("found", json.dumps([int(session.run(step))]))
    while task != 0 or session.run(step) < last:
        ending = options.pop("ending", None) if session.run(train) >= 10 else None
        if ending == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if ending == "raise":
            raise OSError
        if ending == "pause":
            print("pausing")
            while not resumed.is_set():
                time.sleep(0.02)
    print("slope", round(session.run(weight) / session.run(step)))
"""


@pytest.mark.parametrize(("tokens", "ending"), [(0, "kill"), (0, "raise"), (-1, "raise")])
def test_a_synchronous_job_survives_its_chief(job, tokens, ending):
    def start(task, **options):
        return job.tasks.program(SYNCHRONOUS, job.cluster, task, tokens, 40, options)

    worker, chief = start(1), start(0, ending=ending)
    assert chief.status() != 0
    eventually(lambda: "found" in worker.output)
    chief = start(0)
    assert found_by(chief)[0] >= 10
    assert (chief.status(), worker.status()) == (0, 0), chief.output + worker.output


@pytest.mark.parametrize("lost", [0, 1])
def test_a_synchronous_job_survives_either_ps(job, lost):
    worker = job.tasks.program(SYNCHRONOUS, job.cluster, 1, 0, 40, {})
    chief = job.tasks.program(SYNCHRONOUS, job.cluster, 0, 0, 40, {"ending": "pause"})
    chief.line_with("pausing")
    job.ps[lost].kill()
    job.tasks.serve(job.cluster, "ps", lost)
    chief.popen.send_signal(signal.SIGUSR1)
    assert (chief.status(), worker.status()) == (0, 0), chief.output + worker.output
    assert "slope 1" in chief.output


@pytest.mark.parametrize("kind", ["shoal", "stock"])
def test_a_later_synchronous_job_can_use_the_same_ps(tasks, oracle_python, kind):
    cluster = tasks.free_cluster(ps=2, worker=2)
    if kind == "stock":
        tasks.command(oracle_python, "-c", STOCK_PS, json.dumps(cluster), PYTHONPATH="")
    for task in range(2 if kind == "shoal" else 0):
        tasks.serve(cluster, "ps", task)
    for slope in (1000, 1):
        worker = tasks.program(SYNCHRONOUS, cluster, 1, 0, 20, {"slope": slope})
        worker.line_with("Waiting for the")
        chief = tasks.program(SYNCHRONOUS, cluster, 0, 0, 20, {"slope": slope})
        assert found_by(chief) == found_by(worker) == [0]
        assert chief.line_with("slope") == f"slope {slope}"
        assert (chief.status(), worker.status()) == (0, 0), chief.output + worker.output


def test_a_terminated_ps_that_runs_on_into_the_training_code_ends(tasks):
    program = """
import os, signal, threading
server = tf.train.Server(args[0], "ps", 0)
def terminate():
    while signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        pass
    os.kill(os.getpid(), signal.SIGTERM)
threading.Thread(target=terminate).start()
server.join()
tf.Variable(0)
tf.train.MonitoredTrainingSession(server.target)
"""
    assert tasks.program(program, tasks.free_cluster(ps=1)).status() == 143
