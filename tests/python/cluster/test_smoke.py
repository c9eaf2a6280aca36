"""`shoal smoke`."""

import json
import re

import pytest


def passed_rows(output):
    """{task: link} for each row that has both figures."""
    row = r"^ *(/job:\S+) +\S+ +ok +(\S+) +[\d.]+ [um]s +[\d.]+ [MG]B/s"
    return dict(re.findall(row, output, re.MULTILINE))


def test_without_a_cluster_it_starts_and_ends_its_own(tasks, link):
    smoke = tasks.command("shoal", "smoke")
    assert smoke.status() == 0, smoke.output
    names = ["/job:ps/task:0", "/job:worker/task:0", "/job:worker/task:1"]
    assert passed_rows(smoke.output) == dict.fromkeys(names, link)
    for address in re.findall(r"localhost:\d+", smoke.output):
        assert tasks.here({"free": [address]}, "free").target == f"grpc://{address}"


def test_absent_tasks_fail_by_name_and_the_others_are_measured(tasks, link):
    cluster = tasks.free_cluster(smoke=1, worker=3)
    tasks.serve(cluster, "smoke")
    tasks.serve(cluster, "worker", 1)
    config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    smoke = tasks.command("shoal", "smoke", "--timeout", "1.5", TF_CONFIG=config)
    assert smoke.status() == 1
    assert passed_rows(smoke.output) == {"/job:smoke/task:0": link, "/job:worker/task:1": link}
    assert "2 of 4 tasks passed" in smoke.output
    for task in (0, 2):
        address = cluster["worker"][task]
        assert re.search(f"/job:worker/task:{task} failed: .*{address}", smoke.output)


def test_a_task_at_anothers_address_fails(tasks):
    address = tasks.serve({"worker": ["localhost:0"]}, "worker").address
    smoke = tasks.command("shoal", "smoke", "--cluster", json.dumps({"ps": [address]}))
    assert smoke.status() == 1
    assert re.search("/job:ps/task:0 failed: .*/job:worker", smoke.output), smoke.output


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--cluster", "missing.json"], "missing.json"),
        (["--cluster", "{}"], "no tasks"),
        (["--cluster", '{"ps": ["nowhere"]}'], "no port"),
        (["--timeout", "0"], "positive number of seconds"),
    ],
)
def test_bad_flags_are_explained(tasks, flags, text):
    smoke = tasks.command("shoal", "smoke", *flags)
    assert smoke.status() == 2
    assert text in smoke.output
    assert "Traceback" not in smoke.output
