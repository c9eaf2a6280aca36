import json
import logging
import threading

import numpy as np
import pytest

import shoal.v1 as tf


def hook_calls(tf, ending):
    calls = []

    class Recorder(tf.train.SessionRunHook):
        def __init__(self, name, fetches):
            self.name, self.fetches = name, fetches

        def begin(self):
            calls.append(f"{self.name} begin {tf.get_default_graph().finalized}")

        def after_create_session(self, session, coord):
            calls.append(f"{self.name} created {session.graph.finalized}")

        def before_run(self, context):
            calls.append(f"{self.name} before {context.original_args.fetches.keys()}")
            return self.fetches and tf.train.SessionRunArgs(self.fetches, {extra: 10})

        def after_run(self, context, values):
            calls.append(f"{self.name} after {values.results and int(values.results['sum'])}")
            if ending == "hook" and len(calls) > 10:
                context.request_stop()

        def end(self, session):
            calls.append(f"{self.name} end {session.run(count)}")

    count = tf.Variable(0)
    extra = tf.placeholder_with_default(0, [])
    step = count.assign_add(1)
    hooks = [Recorder("a", {"sum": step + extra}), Recorder("b", None)]
    try:
        with tf.train.MonitoredSession(hooks=hooks) as session:
            while not session.should_stop():
                if session.run({"step": step})["step"] == 3:
                    raise {
                        "input": tf.errors.OutOfRangeError(None, None, "no more"),
                        "iteration": StopIteration(),
                        "failure": KeyError(),
                    }[ending]
    except KeyError:
        calls.append("raised")
    return calls, session.should_stop(), tf.get_default_graph().finalized


@pytest.mark.parametrize("ending", ["hook", "input", "iteration", "failure"])
def test_hooks_are_called_as_on_stock(stock, ending):
    stock.check(hook_calls, ending)


def misuse(tf, case):
    x = tf.placeholder(tf.float32, [])
    step = tf.train.get_or_create_global_step().assign_add(1)
    feeder = tf.train.FeedFnHook(lambda: {x: np.nan})
    hooks, runs, feeds = {
        "fed twice": ([feeder], 1, {x: 1}),
        "run after stop": ([tf.train.StopAtStepHook(num_steps=1)], 2, None),
        "nan": ([feeder, tf.train.NanTensorHook(x)], 1, None),
    }[case]
    with tf.train.MonitoredSession(hooks=hooks) as session:
        for _ in range(runs):
            session.run(step, feeds)


@pytest.mark.parametrize("case", ["fed twice", "run after stop", "nan"])
def test_misuse_fails_as_on_stock(stock, case):
    stock.check_fails(misuse, case)


def test_a_scaffold_initialises_in_order_and_restores_instead_if_it_can(tmp_path):
    start = tf.placeholder(tf.int32, [])
    model = tf.Variable(start)
    local = tf.Variable(0, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    bump = model.assign_add(1)
    scaffold = tf.train.Scaffold(
        init_feed_dict={start: 4},
        init_fn=lambda _, s: s.run(bump),
        local_init_op=local.assign(model * 2),
    )
    with tf.train.SingularMonitoredSession(scaffold=scaffold) as session:
        assert session.run([model, local]) == [5, 10]
        session.run(bump)
        scaffold.saver.save(session.raw_session(), str(tmp_path / "model"))
    copy = tf.train.Scaffold(copy_from_scaffold=scaffold)
    with tf.train.SingularMonitoredSession(scaffold=copy, checkpoint_dir=tmp_path) as session:
        assert session.run([model, local]) == [6, 12]


def test_a_model_that_stays_unready_names_what_it_lacks():
    tf.Variable(1, name="forgotten")
    with pytest.raises(RuntimeError, match="forgotten"):
        tf.train.SingularMonitoredSession(scaffold=tf.train.Scaffold(init_op=tf.no_op()))
    with pytest.raises(tf.errors.DeadlineExceededError, match="forgotten"):
        tf.train.MonitoredSession(tf.train.WorkerSessionCreator(max_wait_secs=0.05))


def test_a_waiting_worker_never_pauses_for_as_long_as_a_second(monkeypatch):
    server = tf.train.Server.create_local_server()
    model = tf.Variable(7)
    pauses = []

    def sleep(secs):
        pauses.append(secs)
        if len(pauses) == 20:
            tf.Session(server.target).run(model.initializer)

    monkeypatch.setattr("shoal._v1.train.session_manager.time.sleep", sleep)
    with tf.train.MonitoredTrainingSession(server.target, is_chief=False) as session:
        assert session.run(model) == 7
    assert len(pauses) == 20 and max(pauses) < 1


def test_step_functions_choose_which_steps_the_hooks_see():
    step = tf.train.get_or_create_global_step().assign_add(1)
    fed = []

    def step_fn(step_context):
        if step_context.session.run(step) > 4:
            step_context.request_stop()
        return step_context.run_with_hooks(step)

    results = []
    with tf.train.MonitoredSession(hooks=[tf.train.FeedFnHook(lambda: fed.append(1))]) as session:
        for _ in range(10):
            results.append(session.run_step_fn(step_fn))
    assert results == [2, 4] and len(fed) == 2


def saved_steps(tf, directory):
    import tempfile

    steps = []

    class Listener(tf.train.CheckpointSaverListener):
        def before_save(self, session, step):
            steps.append(int(step))

        def after_save(self, session, step):
            return step == 18

        def end(self, session, step):
            steps.append(-int(step))

    step = tf.train.get_or_create_global_step()
    with tf.control_dependencies([tf.matmul(tf.random_normal([99, 99]), tf.ones([99, 99]))]):
        advance = step.assign_add(1)
    with tempfile.TemporaryDirectory(dir=directory) as run:
        for count in (10, 100):
            saver = tf.train.CheckpointSaverHook(run, save_steps=4, listeners=[Listener()])
            hooks = [saver, tf.train.StopAtStepHook(num_steps=count)]
            with tf.train.SingularMonitoredSession(hooks, checkpoint_dir=run) as session:
                while not session.should_stop():
                    session.run(advance)
        tf.summary.FileWriterCache.clear()
        return steps, tf.train.latest_checkpoint(run).removeprefix(run)


def test_checkpoints_fall_on_stocks_steps(stock, tmp_path):
    steps, _ = stock.check(saved_steps, str(tmp_path))
    assert steps == [0, 4, 8, 10, -10, 10, 14, 18, -18]


def train_for(steps, **arguments):
    advance = tf.train.get_or_create_global_step().assign_add(1)
    with tf.train.MonitoredTrainingSession(**arguments) as session:
        for _ in range(steps):
            session.run(advance)


def events_in(directory):
    tf.summary.FileWriterCache.clear()
    (path,) = directory.glob("events.out.tfevents.*")
    return list(tf.train.summary_iterator(str(path)))


def test_the_chief_writes_summaries_rates_and_the_graph(tmp_path):
    tf.summary.scalar("seven", 7.0)
    periods = {"save_summaries_steps": 3, "log_step_count_steps": 4, "save_checkpoint_secs": None}
    train_for(10, checkpoint_dir=tmp_path, **periods)
    tagged = [(v.tag, e.step) for e in events_in(tmp_path) for v in e.summary.value]
    assert [step for tag, step in tagged if tag == "seven"] == [1, 4, 7, 10]
    assert [step for tag, step in tagged if tag == "global_step/sec"] == [5, 9]
    assert tf.train.latest_checkpoint(tmp_path) is None


def test_other_workers_write_nothing(tmp_path):
    server = tf.train.Server.create_local_server()
    train_for(1, master=server.target)
    train_for(3, master=server.target, is_chief=False, checkpoint_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_profiler_writes_timelines(tmp_path):
    train_for(7, hooks=[tf.train.ProfilerHook(save_steps=3, output_dir=tmp_path)])
    assert sorted(p.name for p in tmp_path.glob("*.json")) == ["timeline-3.json", "timeline-6.json"]
    events = json.loads((tmp_path / "timeline-3.json").read_text())["traceEvents"]
    assert any("AssignAdd" in event["name"] for event in events)
    assert sum(e.HasField("tagged_run_metadata") for e in events_in(tmp_path)) == 2


def test_tensors_are_logged(training_log):
    tf.constant(0.5, name="half")
    hooks = [
        tf.train.LoggingTensorHook(["half"], every_n_iter=2),
        tf.train.LoggingTensorHook(
            {"h": "half:0"}, at_end=True, formatter=lambda v: f"last {v['h']}"
        ),
    ]
    train_for(5, hooks=hooks)
    lines = [r.getMessage().split(" (")[0] for r in training_log if r.levelno == logging.INFO]
    assert lines == ["half = 0.5"] * 3 + ["last 0.5"]


def test_a_nan_can_stop_training_quietly():
    loss = tf.placeholder(tf.float32)
    final = tf.train.FinalOpsHook(loss * 2, {loss: 4})
    with tf.train.MonitoredSession(hooks=[tf.train.NanTensorHook(loss, False), final]) as session:
        session.run(loss, {loss: 1})
        assert not session.should_stop()
        session.run(loss, {loss: [1, np.nan]})
        assert session.should_stop()
    assert final.final_ops_values == 8


def test_a_late_worker_waits_for_its_step():
    server = tf.train.Server.create_local_server()
    step = tf.train.get_or_create_global_step()
    advance = step.assign_add(1)
    hooks = [tf.train.GlobalStepWaiterHook(3)]
    with tf.train.MonitoredTrainingSession(server.target, hooks=hooks) as session:
        others = tf.Session(server.target)
        thread = threading.Timer(0.05, lambda: [others.run(advance) for _ in range(3)])
        thread.start()
        assert session.run(step) == 3
        thread.join()


def test_hooks_that_need_a_global_step_say_so():
    with pytest.raises(RuntimeError, match="StopAtStepHook needs a global step"):
        tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(last_step=1)])


def test_the_global_step_is_found_by_collection_or_name():
    assert tf.train.get_global_step() is None
    named = tf.Variable(3, name="global_step", trainable=False)
    assert tf.train.get_or_create_global_step() is named
    with pytest.raises(ValueError, match="already exists"):
        tf.train.create_global_step()
    with tf.Graph().as_default(), pytest.raises(TypeError, match="integer"):
        tf.Variable(0.0, name="global_step")
        tf.train.get_global_step()


def after_a_threads_failure(tf, session_type, calls):
    class Spy(tf.train.SessionRunHook):
        def after_create_session(self, session, coord):
            self.coord = coord

    spy, nothing, results = Spy(), tf.no_op(), []
    session = getattr(tf.train, session_type)(hooks=[spy])
    with spy.coord.stop_on_exception():
        raise KeyError("from a thread")
    for call in calls:
        try:
            results.append(str(getattr(session, call)(*[nothing] * (call == "run"))))
        except KeyError:
            results.append("raised")
    return results


@pytest.mark.parametrize("session_type", ["MonitoredSession", "SingularMonitoredSession"])
def test_a_threads_failure_is_raised_where_stock_raises_it(stock, session_type):
    results = stock.check(after_a_threads_failure, session_type, ["should_stop", "run", "close"])
    assert results == ["True" if session_type == "MonitoredSession" else "raised", "None", "raised"]
