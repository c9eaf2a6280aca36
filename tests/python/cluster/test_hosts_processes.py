"""shoal.hosts with a process for each host. The programs and checks are in hosts_scenarios.py."""

import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

SCENARIOS = Path(__file__).with_name("hosts_scenarios.py")
EXAMPLES = Path(__file__).parents[3] / "examples"


def start(tasks, jobs, *arguments, **env):
    cluster = tasks.free_cluster(**jobs)
    places = [{"type": job, "index": index} for job, size in jobs.items() for index in range(size)]
    configs = [json.dumps({"cluster": cluster, "task": place}) for place in places]
    return [
        tasks.command(sys.executable, SCENARIOS, *arguments, TF_CONFIG=config, **env)
        for config in configs
    ]


def finish(processes):
    statuses = [process.status() for process in processes]
    assert statuses == [0] * len(processes), "\n".join(process.output for process in processes)
    assert all("done" in process.output for process in processes)


@pytest.mark.parametrize(
    "scenario", ["copy_and_remote_assignment", "late_master_and_stored_copy", "derived_tensor"]
)
def test_two_workers(tasks, scenario):
    finish(start(tasks, {"worker": 2}, scenario))


@pytest.mark.parametrize("scenario", ["sum_of_copies", "scatter_update_and_sum"])
def test_a_master_and_two_workers(tasks, scenario):
    finish(start(tasks, {"master": 1, "worker": 2}, scenario))


def test_in_a_join_only_the_master_waits(tasks, tmp_path):
    finish(start(tasks, {"master": 1, "worker": 2}, "master_waits_for_workers", tmp_path))


def test_nobody_passes_early_in_ten_thousand_barriers(tasks, tmp_path):
    path = tmp_path / "reached"
    np.zeros(4, np.int64).tofile(path)
    processes = start(tasks, {"worker": 4}, "many_barriers", path, 10_000)
    # A busy machine may take long, but must not stand still.
    last, since = 0, time.monotonic()
    while all(process.popen.poll() is None for process in processes):
        time.sleep(0.1)
        if (now := np.fromfile(path, np.int64).min()) > last:
            last, since = now, time.monotonic()
        assert time.monotonic() - since < 60, f"stuck in round {last}"
    finish(processes)
    assert np.fromfile(path, np.int64).tolist() == [10_000] * 4


@pytest.mark.parametrize("count", [2, 7])
def test_all_reduce_moves_under_twice_the_tensor_on_each_host(tasks, count):
    finish(start(tasks, {"worker": count}, "all_reduce_traffic", SHOAL_TRANSPORT="tcp"))


def assert_all_name(processes, victim):
    del processes[victim]
    finish(processes)
    for process in processes:
        line = process.line_with("failed:")
        assert f"UnavailableError [{victim}]" in line
        assert f"Did not arrive: /job:worker/task:{victim} is lost." in line


@pytest.mark.parametrize(("call", "victim"), [("barrier", 0), ("all_reduce", 2)])
def test_a_killed_host_is_named_and_the_rest_go_on(tasks, link, call, victim):
    assert_all_name(start(tasks, {"worker": 3}, "lose_a_host", call, victim, "SIGKILL"), victim)


def test_a_frozen_host_is_named(tasks):
    arguments = "lose_a_host", "barrier", 1, "SIGSTOP"
    assert_all_name(start(tasks, {"worker": 3}, *arguments, SHOAL_PEER_TIMEOUT="3"), 1)


def test_a_death_in_mid_transfer_is_named(tasks):
    processes = start(tasks, {"worker": 4}, "die_in_the_ring")
    assert_all_name(processes, 2)
    # The next host in the ring sends the victim nothing, yet need not wait for it.
    assert not any("timed out" in process.output for process in processes)


def test_ctrl_c_ends_the_wait_on_every_host(tasks):
    first, second, _ = start(tasks, {"worker": 3}, "wait_to_be_interrupted")
    first.line_with("waiting")
    second.line_with("waiting")
    time.sleep(0.5)
    second.popen.send_signal(signal.SIGINT)
    assert second.status() == -signal.SIGINT
    assert "KeyboardInterrupt" in second.output
    line = first.line_with("failed:")
    assert "CancelledError" in line
    assert "/job:worker/task:1 was interrupted" in line


def test_the_example_fits_its_model(tasks):
    example = tasks.command(sys.executable, EXAMPLES / "fit_on_hosts.py")
    assert example.status() == 0, example.output
    assert "3 hosts agree on 2.000 -3.000 0.500" in example.output
