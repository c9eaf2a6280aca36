"""`shoal bench`."""

import json
import re

import pytest

import shoal.v1 as tf


def test_without_a_cluster_it_prints_a_row_for_each_workload(tasks):
    bench = tasks.command("shoal", "bench")
    assert bench.status() == 0, bench.output
    rows = dict(re.findall(r"^ *(\w+) +([a-z-]*) +[\d.]+ [um]s", bench.output, re.MULTILINE))
    assert len(rows) == 8
    assert (rows["read_64mb"], rows["start_cluster"]) == ("shared-memory", "")


def test_it_leaves_the_variables_of_a_running_job_alone(tasks):
    address = tasks.serve({"store": ["localhost:0"]}, "store").address
    ours = tf.Variable(7.0)
    session = tasks.session(f"grpc://{address}")
    session.run(ours.initializer)
    cluster = json.dumps({"store": [address]})
    bench = tasks.command("shoal", "bench", "--json", "--cluster", cluster, SHOAL_TRANSPORT="tcp")
    assert bench.status() == 0, bench.output
    found = {one.pop("workload"): one for one in json.loads(bench.output)}
    assert found["read_4kb"].pop("seconds") > 0
    assert found["read_4kb"] == {"link": "tcp", "bytes": 4000}
    assert session.run(ours) == 7.0
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(tf.Variable(tf.zeros([1]), name="Variable_1"))


def test_an_absent_task_is_named(tasks):
    cluster = json.dumps(tasks.free_cluster(ps=1))
    bench = tasks.command("shoal", "bench", "--cluster", cluster, "--timeout", "0.3")
    assert bench.status() == 1
    assert re.search("shoal bench: .*/job:ps/task:0", bench.output)
