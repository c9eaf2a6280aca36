"""train_and_evaluate with each task a process: who waits for whom, and how a job ends."""

import json
import os
import time

import pytest

import shoal.v1 as tf
from support.waiting import eventually

# Each step adds its batch, 1 for the chief and 1000 for a worker, to a total. A trainer with a gate
# waits for that file after its first step.
PROGRAM = """
import os, pathlib, sys, time
import json
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
tf.logging.set_verbosity(tf.logging.INFO)
folder, options = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2])
config = tf.estimator.RunConfig(str(folder / "model"), save_checkpoints_steps=10)
if "grace" in options:
    from shoal._v1.estimator import crew
    crew.GRACE_SECS = options["grace"]

def model_fn(features, mode):
    total = tf.get_variable("total", initializer=0.0)
    with tf.control_dependencies([total.assign_add(features["x"])]):
        train = tf.train.get_global_step().assign_add(1)
    return tf.estimator.EstimatorSpec(mode, {"total": total + 0}, total + 0, train)

def input_fn():
    batch = {"x": 1.0 if config.is_chief else 1000.0}
    return tf.data.Dataset.from_tensors(batch).repeat(options.get("batches"))

class Gate(tf.estimator.SessionRunHook):
    def after_run(self, run_context, run_values):
        (folder / f"{config.task_type} began").touch()
        time.sleep(options.get("pause", 0))
        while not (folder / options.get("gate", ".")).exists():
            time.sleep(0.01)

def receiver_fn():
    x = tf.placeholder(tf.float32, [None])
    return tf.estimator.export.ServingInputReceiver({"x": x[0]}, x)

model, hooks = tf.estimator.Estimator(model_fn, config=config), [Gate()]
if "stop_over" in options:
    hooks.append(tf.estimator.experimental.stop_if_higher_hook(
        model, "loss", options["stop_over"], run_every_secs=0.1))
tf.estimator.train_and_evaluate(
    model,
    tf.estimator.TrainSpec(input_fn, options.get("max_steps"), hooks),
    tf.estimator.EvalSpec(
        lambda: {"x": tf.zeros([])}, 1,
        exporters=tf.estimator.FinalExporter("final", receiver_fn), **options.get("delays", {})))
"""


class Job:
    def __init__(self, tasks, folder, leader="chief"):
        self._tasks, self.folder, self.model = tasks, folder, folder / "model"
        self.cluster = tasks.free_cluster(**{leader: 1}, worker=1, ps=1)
        self.ps = tasks.serve(self.cluster, "ps")

    def start(self, job, runner=("shoal", "run"), env=None, **options):
        config = json.dumps({"cluster": self.cluster, "task": {"type": job, "index": 0}})
        arguments = ["-c", PROGRAM, self.folder, json.dumps(options)]
        return self._tasks.command(*runner, *arguments, TF_CONFIG=config, **env or {})

    def open(self, gate):
        (self.folder / gate).touch()

    def total(self):
        return tf.train.load_variable(self.model, "total")

    def evaluated(self):
        return tf.contrib.estimator.read_eval_metrics(self.model / "eval")

    def exported_totals(self):
        exports = sorted(self.model.glob("export/final/*"))
        return [tf.train.load_variable(path / "variables/variables", "total") for path in exports]

    def assert_ends_with_one_export(self, *processes):
        assert_all_end(*processes)
        step, results = list(self.evaluated().items())[-1]
        assert step == tf.train.load_variable(self.model, "global_step")
        assert self.exported_totals() == [results["loss"]] == [self.total()]


def assert_all_end(*processes):
    for process in processes:
        assert process.status() == 0, process.output


@pytest.fixture
def job(tasks, tmp_path):
    return Job(tasks, tmp_path)


def test_the_last_checkpoint_has_the_work_of_a_worker_that_outlasts_the_chief_s_input(job):
    evaluator, chief = job.start("evaluator"), job.start("chief", batches=3)
    chief.line_with("waiting for worker_0")
    worker = job.start("worker", batches=25, pause=0.03)
    job.assert_ends_with_one_export(chief, worker, evaluator)
    assert job.total() == 25_003 and chief.output.count("Saving checkpoints") > 2
    assert not (job.model / "training_state.json").exists()


def test_the_same_servers_and_folder_serve_a_second_job_whose_chief_comes_last(job):
    assert_all_end(job.start("chief", batches=2), job.start("worker", batches=2))
    worker, evaluator = job.start("worker", batches=5), job.start("evaluator")
    evaluator.line_with("Saving dict for global step 4")
    job.assert_ends_with_one_export(job.start("chief", batches=1), worker, evaluator)
    assert job.total() == 7003


def test_a_worker_whose_input_is_endless_ends_with_the_chief_s(job):
    chief = job.start("chief", batches=3, gate="worker began")
    job.assert_ends_with_one_export(chief, job.start("worker", pause=0.01), job.start("evaluator"))
    assert job.total() % 1000 == 3 and job.total() > 1000


def test_workers_go_on_to_max_steps_after_the_chief_s_input(job):
    chief, worker = job.start("chief", batches=3, max_steps=50), job.start("worker", max_steps=50)
    job.assert_ends_with_one_export(chief, worker, job.start("evaluator", max_steps=50))
    assert list(job.evaluated())[-1] >= 50


def test_a_worker_that_comes_after_the_end_takes_no_step(job):
    chief = job.start("chief", batches=3, grace=0.2)
    assert_all_end(chief)
    assert "ends without ['worker_0']" in chief.output
    assert_all_end(job.start("worker"))
    assert not (job.folder / "worker began").exists()


def test_the_chief_gives_up_a_worker_that_has_died(job):
    chief = job.start("chief", batches=3, env={"SHOAL_PEER_TIMEOUT": "3"})
    worker = job.start("worker", batches=5, gate="never")
    eventually((job.folder / "worker began").exists, 60)
    worker.kill()
    assert_all_end(chief)
    assert job.total() == 1003


def test_early_stopping_ends_every_task(job):
    roles = ["chief", "worker", "evaluator"]
    job.assert_ends_with_one_export(*[job.start(x, stop_over=5000, pause=0.01) for x in roles])
    assert job.total() > 5000


def test_a_master_evaluates_and_exports_after_its_worker(tasks, tmp_path):
    job = Job(tasks, tmp_path, leader="master")
    master, worker = job.start("master", batches=2), job.start("worker", batches=15, pause=0.02)
    job.assert_ends_with_one_export(master, worker)
    assert job.total() == 15_002


def test_the_evaluator_obeys_the_delays_that_it_is_given(job):
    began = time.time()
    evaluator = job.start("evaluator", delays={"start_delay_secs": 2, "throttle_secs": 2})
    chief = job.start("chief", batches=15, gate="evaluated", grace=0)
    evaluator.line_with("Saving dict for global step 0")
    job.open("evaluated")
    job.assert_ends_with_one_export(chief, evaluator)
    (events,) = job.model.glob("eval/events.*")
    times = [event.wall_time for event in tf.train.summary_iterator(events) if event.summary.value]
    assert times[0] > began + 2 and times[-1] > began + 4


def test_a_job_whose_chief_is_tensorflow_s_ends_at_max_steps(job):
    stock = [os.environ["SHOAL_ORACLE_2_15_PYTHON"]]
    chief = job.start("chief", stock, {"PYTHONPATH": ""}, max_steps=30, gate="worker began")
    others = [job.start(role, max_steps=30, gate="chief began") for role in ("worker", "evaluator")]
    assert_all_end(chief, *others)
    assert job.exported_totals()[0] > 1000 and list(job.evaluated())[-1] >= 30


def test_a_worker_without_a_ps_is_refused(job):
    del job.cluster["ps"]
    worker = job.start("worker")
    assert worker.status() == 1 and "TF_CONFIG's cluster has none" in worker.output
