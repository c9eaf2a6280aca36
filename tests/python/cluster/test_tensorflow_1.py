"""TensorFlow 1.14 against shoal-server. docs/commands.md says how to run this."""

import json
from pathlib import Path

import pytest

JOB = Path(__file__).with_name("tensorflow_1_job.py")


@pytest.mark.tensorflow_1
@pytest.mark.parametrize("role", ["client", "worker"])
def test_loops_checkpoints_and_synchronous_training(role, tasks, pytestconfig, tmp_path):
    cluster = tasks.free_cluster(ps=2, worker=2)
    for task in range(2):
        tasks.serve(cluster, "ps", task)
        if role == "client":
            tasks.serve(cluster, "worker", task)
    command = [pytestconfig.getoption("tensorflow_1"), JOB, json.dumps(cluster), role]
    chief, other = (tasks.command(*command, task, tmp_path, PYTHONPATH="") for task in range(2))
    chief.line_with("passed loops_span_tasks")
    chief.line_with("passed checkpoint_has_a_shard_for_each_ps")
    chief.line_with("passed training_is_synchronous")
    other.line_with("passed training_is_synchronous")
