"""Restarts in a pod and of a pod, under a real Job controller. Some pods run as processes here."""

import json

import pytest

from support.beds.daemons import PATIENCE, until
from support.beds.kubernetes import assert_nothing_is_left
from support.launching import COUNTER

JOB = ["--image", "train:1", "--name", "demo", "--max-restarts", 1]
ON_KUBERNETES = ["launch", "--on", "kubernetes", *JOB]
ON_TFJOB = ["launch", "--on", "tfjob", *JOB]
# Fails at once, then after two seconds, and then ends at once as its first argument says.
FAILING = 'case ${SHOAL_RESTARTS:-0} in 0) ;; 1) sleep 2 ;; *) eval "$0" ;; esac; exit 9'
TWO_HOURS = {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T02:00:00Z"}
A_MINUTE = {"startedAt": "2026-01-01T03:00:00Z", "finishedAt": "2026-01-01T03:01:00Z"}


def restarts_in_status(user):
    return [row["restarts"] for row in json.loads(user.shoal("status", "demo", "--json").out)]


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 5", 5), ("kill -9 $$", 137)])
def test_a_task_that_has_run_well_is_forgiven(user, cluster, beds, ending, status):
    launcher = user.start(*ON_KUBERNETES, "--forgive-after", 1.5, "sh", "-c", FAILING, ending)
    cluster.run_pod("demo-worker-0", beds).finish()
    out, err = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == status and out.count("status 9; restart 1 of 1") == 2
    assert (f"worker-0 failed with status {status}" in err) == bool(status)
    assert_nothing_is_left(cluster)


def test_restarts_are_made_and_run_out_with_no_process_on_the_users_machine(user, cluster, beds):
    manifest = user.shoal(*ON_KUBERNETES, "--dry-run", "sh", "-c", "echo ran; exit 4").out
    labels = {"shoal/job": "demo"}
    secret = {"metadata": {"name": "demo-token", "labels": labels}, "stringData": {"token": "t"}}
    cluster.create({"apiVersion": "v1", "kind": "Secret", **secret})
    cluster.kubectl("apply", "-f", "-", stdin=manifest)
    pod = cluster.run_pod("demo-worker-0", beds)
    assert pod.finish() == 4
    assert cluster.node.log_of(pod.name) == ["ran", "shoal: status 4; restart 1 of 1", "ran"]
    cluster.kubectl("wait", "--for=condition=Failed", "job/demo-worker")
    assert len(cluster.items("pods")) == 1
    cluster.kubectl("delete", "jobs,services,secrets", "-l", "shoal/job")
    assert_nothing_is_left(cluster)


def test_a_lost_pod_is_replaced_and_forgiven_until_they_are_lost_too_fast(user, cluster):
    launcher = user.start(*ON_KUBERNETES, "train.py")
    cluster.finish_pod("demo-worker-0", 137, reason="OOMKilled", **A_MINUTE)
    cluster.evict(evicted := cluster.start_pod("demo-worker-0"))
    cluster.end_pod(evicted, 143, **TWO_HOURS)
    user.wait_for_log("demo", "worker-0", f"the pod {evicted} was lost; replacement 1 of 1")
    cluster.kubectl("delete", "pod", evicted, "--force", "--ignore-not-found")
    last = cluster.finish_pod("demo-worker-0", 137, reason="OOMKilled", **A_MINUTE)
    out, err = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == 137 and "worker-0 failed with status 137" in err
    assert out.count("shoal: OOMKilled") == 2 and "shoal: EvictionByEvictionAPI" in out
    assert f"the pod {last} was lost, and no replacement is left" in err
    assert_nothing_is_left(cluster)


def test_a_task_that_gives_up_is_blamed_and_not_one_that_awaits_a_pod(user, cluster):
    launcher = user.start(*ON_KUBERNETES, "--ps", 1, "train.py")
    worker = cluster.start_pod("demo-worker-0")
    # The controller counts its delay from this time.
    cluster.finish_pod("demo-ps-0", 137, finishedAt="2200-01-01T00:00:01Z")
    until(lambda: "yet to replace the pod of ps-0" in user.shoal("jobs").out)
    cluster.end_pod(worker, 4, finishedAt="2200-01-01T00:00:02Z")
    assert "worker-0 failed with status 4" in launcher.communicate(timeout=PATIENCE)[1]
    assert_nothing_is_left(cluster)


def test_the_status_of_a_job_counts_restarts_in_a_pod_and_of_a_pod(user, cluster, beds):
    user.shoal(*ON_KUBERNETES, "--detach", "--ps", 1, user.write("counter.py", COUNTER))
    ps_pod, worker_pod = (cluster.run_pod(f"demo-{role}-0", beds) for role in ("ps", "worker"))
    user.wait_for_log("demo", "worker-0", "counting")
    ps, worker = json.loads(user.shoal("status", "demo", "--json").out)
    assert ps["global_step"] > 0 and ps["steps_per_second"] >= 0 and worker["time_shares"]
    assert (ps["restarts"], worker["restarts"]) == (0, 1)

    worker_pod.kill()
    worker_pod.finish(reason="OOMKilled")
    rows = json.loads(user.shoal("status", "demo", "--json", "--timeout", 1, status=1).out)
    assert [row["health"] for row in rows] == ["ok", "unreachable"]
    worker_pod = cluster.run_pod("demo-worker-0", beds)
    user.wait_for_log("demo", "worker-0", "shoal: OOMKilled\nshoal: the pod")
    until(lambda: user.start("status", "demo").wait(PATIENCE) == 0, "the worker to answer")
    assert restarts_in_status(user) == [0, 2]
    assert "Global step" in user.shoal("status", "demo").out

    for pod in (worker_pod, ps_pod):
        pod.process.terminate()
        assert pod.finish() == 143
    user.shoal("down", "demo")
    assert_nothing_is_left(cluster)
    user.assert_nothing_runs()


def test_the_status_of_a_tfjob(user, cluster, beds):
    cluster.define_tfjobs(beds)
    user.shoal(*ON_TFJOB, "--detach", "--ps", 1, user.write("counter.py", COUNTER))
    for role in ("PS", "Worker"):
        cluster.create_replica(role)
        cluster.run_pod(f"demo-{role.lower()}-0", beds)
    user.wait_for_log("demo", "worker-0", "counting")
    assert restarts_in_status(user) == [0, 1]
    user.shoal("down", "demo")
    cluster.kubectl("delete", "pods", "-l", "shoal/job", "--force")


def test_a_tfjob_forgives_a_task_and_limits_the_pods_that_it_loses(user, cluster, beds):
    cluster.define_tfjobs(beds)
    program = ["sh", "-c", FAILING, "echo well; exec sleep 600"]
    launcher = user.start(*ON_TFJOB, "--forgive-after", 1.5, *program)
    assert "started" in launcher.stderr.readline()
    cluster.create_replica("Worker")
    pod = cluster.run_pod("demo-worker-0", beds)
    user.wait_for_log("demo", "worker-0", "status 9; restart 1 of 1\nwell")
    pod.kill()
    assert pod.finish(reason="OOMKilled") == 137
    user.wait_for_log("demo", "worker-0", "OOMKilled")

    # The operator deletes such a pod, and makes another of the same name.
    cluster.kubectl("delete", "pod", pod.name)
    cluster.create_replica("Worker")
    user.wait_for_log("demo", "worker-0", "was lost; replacement 1 of 1")
    at_once = {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:01Z"}
    cluster.finish_pod(pod.name, 137, reason="Killed", **at_once)
    user.wait_for_log("demo", "worker-0", "shoal: Killed")
    cluster.kubectl("delete", "pod", pod.name)
    cluster.create_replica("Worker")
    _, err = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == 137 and "no replacement is left" in err
    cluster.kubectl("delete", "pod", pod.name)
    assert not cluster.items("tfjobs,secrets")
