"""A real API server and Job controller. The tests say what becomes of each pod."""

import base64
import json
import os
import shutil
import signal

import pytest

from support.beds.daemons import PATIENCE, until
from support.beds.kubernetes import assert_nothing_is_left
from support.launching import AWKWARD

ON_KUBERNETES = ["launch", "--on", "kubernetes", "--image", "train:1"]


def test_the_chief_ends_the_job_after_a_restart(user, cluster):
    job = ["--name", "demo", "--chief", "--ps", 1, "--workers", 2, "--max-restarts", 1]
    launcher = user.start(*ON_KUBERNETES, *job, "train.py")
    assert "started" in launcher.stderr.readline()
    pod = cluster.pending_pod("demo-worker-1")
    assert pod["spec"]["subdomain"] == cluster.items("services")[0]["metadata"]["name"]
    assert pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] == "1"
    (secret,) = cluster.items("secrets")
    token = base64.b64decode(secret["data"]["token"]).decode()
    assert token == (user.state / "jobs/demo/token").read_text()
    assert token not in json.dumps(
        [cluster.items("jobs,pods"), secret["metadata"], user.processes()]
    )

    first = cluster.finish_pod("demo-chief-0", 137)
    second = cluster.finish_pod("demo-chief-0", 0)
    out, _ = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == 0
    news = f"shoal: the pod {first} was lost; replacement 1 of 1"
    lines = [f"output of {first}", news, f"output of {second}"]
    assert out.splitlines() == [f"[chief-0]  {line}" for line in lines]
    assert_nothing_is_left(cluster)
    user.assert_nothing_runs()


@pytest.mark.parametrize("status", [0, 6])
def test_the_job_waits_for_its_evaluator(user, cluster, status):
    job = ["--name", "demo", "--chief", "--ps", 1, "--evaluator"]
    launcher = user.start(*ON_KUBERNETES, *job, "train.py")
    chief = cluster.finish_pod("demo-chief-0", 0)
    assert chief in launcher.stdout.readline()
    cluster.kubectl("wait", "--for=condition=Complete", "job/demo-chief")
    cluster.finish_pod("demo-ps-0", 3)
    cluster.kubectl("wait", "--for=condition=Failed", "job/demo-ps")
    evaluator = cluster.finish_pod("demo-evaluator-0", status)
    out, _ = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == status and f"[evaluator-0] output of {evaluator}" in out
    assert_nothing_is_left(cluster)


def test_a_failed_pod_gives_its_status_and_its_last_lines(user, cluster):
    launcher = user.start(*ON_KUBERNETES, "--name", "demo", "--ps", 1, "--workers", 2, "train.py")
    name = cluster.finish_pod("demo-worker-1", 9)
    _, err = launcher.communicate(timeout=PATIENCE)
    assert launcher.returncode == 9
    assert f"worker-1 failed with status 9. Its last lines:\n    output of {name}" in err
    assert_nothing_is_left(cluster)


def test_what_is_printed_can_be_applied_and_is_never_replaced(user, cluster):
    job = [*ON_KUBERNETES, "--name", AWKWARD, "--ps", 1]
    manifest = user.shoal(*job, "--dry-run", "train.py", AWKWARD).out
    assert not cluster.items("jobs")
    cluster.kubectl("apply", "-f", "-", stdin=manifest)
    assert "is in use in the namespace default" in user.refusal(*job, "train.py")
    commands = [
        j["spec"]["template"]["spec"]["containers"][0]["command"] for j in cluster.items("jobs")
    ]
    assert [command[-1].replace("$$", "$") for command in commands] == [AWKWARD] * 2
    cluster.kubectl("delete", "-f", "-", stdin=manifest)
    assert_nothing_is_left(cluster)


def test_a_detached_job_says_why_it_waits_and_goes_down(user, cluster):
    user.shoal(*ON_KUBERNETES, "--detach", "train.py")
    name = cluster.pending_pod("train-worker-0")["metadata"]["name"]
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}
    cluster.set_status(
        f"pod/{name}", {"containerStatuses": [{"name": "tensorflow", "state": waiting}]}
    )
    user.wait_for_log("train", "worker-0", "ErrImagePull: no such image")
    until(lambda: "worker-0 cannot start: ErrImagePull" in user.shoal("jobs").out)
    assert "no running pod" in user.refusal("attach", "train", "worker")
    assert "no running pod" in user.refusal("status", "train")
    user.shoal("down", "train")
    assert_nothing_is_left(cluster)
    user.assert_nothing_runs()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cpu", "lots"], "quantities must match"),
        (["--namespace", "none"], 'namespaces "none" not found'),
        (["--context", "none"], "none"),
    ],
)
def test_a_refusal_gets_one_line_and_leaves_nothing(user, cluster, flags, cause):
    assert cause in user.refusal(*ON_KUBERNETES, *flags, "train.py")
    assert_nothing_is_left(cluster)
    assert not user.jobs()


def test_a_tfjob_is_made_watched_and_removed(user, cluster, beds):
    job = ["launch", "--on", "tfjob", "--image", "train:1", "--ps", 1, "train.py"]
    assert "TFJob" in user.refusal(*job)
    cluster.define_tfjobs(beds)
    launcher = user.start(*job)
    assert "started" in launcher.stderr.readline()
    until(lambda: "the training operator has made none" in user.shoal("jobs").out)
    cluster.set_status("tfjob/train", {"conditions": [{"type": "Succeeded", "status": "True"}]})
    assert launcher.wait(PATIENCE) == 0
    assert not cluster.items("tfjobs,secrets")

    launcher = user.start(*job[:-1], "--evaluator", "train.py")
    assert "started" in launcher.stderr.readline()
    cluster.create_replica("Evaluator")
    cluster.set_status("tfjob/train", {"conditions": [{"type": "Succeeded", "status": "True"}]})
    cluster.finish_pod("train-evaluator-0", 6)
    assert launcher.wait(PATIENCE) == 6
    cluster.kubectl("delete", "pod", "train-evaluator-0")


def test_refused_pods_are_explained_and_run_as_meets_the_restricted_level(user, cluster):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": "strict", "labels": labels}
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    until(lambda: cluster.succeeds("get", "-n", "strict", "serviceaccount", "default"))
    job = [*ON_KUBERNETES, "--namespace", "strict", "--detach", "--replace"]
    user.shoal(*job, "train.py")
    until(lambda: "violates PodSecurity" in user.shoal("jobs").out)
    user.shoal(*job, "--run-as", 1000, "--volume", "data:/data", "train.py")
    until(lambda: cluster.kubectl("get", "-n", "strict", "pods", "-oname"))
    user.shoal("down", "train")


def test_a_volume_that_cannot_be_mounted_is_explained(user, cluster):
    user.shoal(*ON_KUBERNETES, "--detach", "--volume", "data:/data", "train.py")
    pod = cluster.pending_pod("train-worker-0")["metadata"]
    about = {"kind": "Pod", **{key: pod[key] for key in ("name", "namespace", "uid")}}
    warning = {"type": "Warning", "reason": "FailedAttachVolume", "message": "it is in use"}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "attach"}}
    cluster.create({**event, "involvedObject": about, **warning})
    until(lambda: "worker-0 cannot start: FailedAttachVolume" in user.shoal("jobs").out)
    assert user.shoal("logs", "train", "worker").out == "shoal: FailedAttachVolume: it is in use\n"
    user.shoal("down", "train")
    assert_nothing_is_left(cluster)


@pytest.mark.parametrize("config", ["the default", "two files"])
def test_the_shells_settings_leave_no_job_running(user, cluster, config):
    (folder := user.home / ".kube").mkdir()
    asking = {"command": "delete", "options": [{"name": "interactive", "default": "true"}]}
    kuberc = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (folder / "kuberc").write_text(json.dumps({**kuberc, "defaults": [asking]}))
    env = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"}
    if config == "the default":
        shutil.copy(cluster.config, folder / "config")
    else:
        env["KUBECONFIG"] = f"{user.write('empty', '')}:{cluster.config}"
    user.shoal(*ON_KUBERNETES, "--detach", "train.py", env=env)
    (supervisor,) = [pid for pid, line in user.processes().items() if "supervise" in line]
    os.kill(supervisor, signal.SIGKILL)
    user.shoal("down", "train", env=env | {"KUBECONFIG": os.devnull}, cwd=user.home)
    (folder / "kuberc").unlink()
    assert_nothing_is_left(cluster)


def test_a_quota_is_explained(user, cluster):
    cluster.kubectl("create", "namespace", "poor")
    cluster.kubectl("create", "-n", "poor", "quota", "none", "--hard=pods=0")
    launcher = user.start(*ON_KUBERNETES, "--namespace", "poor", "train.py")
    until(lambda: "quota" in (user.jobs().get("train", {}).get("waits_for") or ""))
    user.shoal("down", "train")
    assert "Kubernetes refuses the job's pods" in launcher.communicate(timeout=PATIENCE)[1]


def test_a_log_stream_that_ends_is_opened_again_and_a_kill_for_memory_is_shown(user, cluster):
    launcher = user.start(*ON_KUBERNETES, "--name", "demo", "train.py")
    lines = ["same"]
    cluster.node.logs[cluster.pending_pod("demo-worker-0")["metadata"]["name"]] = lines
    name = cluster.start_pod("demo-worker-0")
    user.wait_for_log("demo", "worker-0", "same")
    lines += ["same", "Traceback"]
    cluster.end_pod(name, 137, reason="OOMKilled")
    out, _ = launcher.communicate(timeout=PATIENCE)
    shown = [line.removeprefix("[worker-0] ") for line in out.splitlines()]
    assert launcher.returncode == 137 and shown == [*lines, "shoal: OOMKilled"]
    assert_nothing_is_left(cluster)


def test_the_first_pod_to_fail_is_blamed(user, cluster):
    launcher = user.start(*ON_KUBERNETES, "--name", "demo", "--ps", 1, "train.py")
    assert "started" in launcher.stderr.readline()
    (supervisor,) = [pid for pid, line in user.processes().items() if "supervise" in line]
    os.kill(supervisor, signal.SIGSTOP)
    cluster.finish_pod("demo-ps-0", 3, finishedAt="2026-01-01T00:00:01Z")
    cluster.finish_pod("demo-worker-0", 4, finishedAt="2026-01-01T00:00:02Z")
    os.kill(supervisor, signal.SIGCONT)
    assert "ps-0 failed with status 3" in launcher.communicate(timeout=PATIENCE)[1]
    assert_nothing_is_left(cluster)


def test_variables_lie_in_the_secret_and_a_successor_waits_for_the_old_pod(user, cluster):
    user.shoal(*ON_KUBERNETES, "--detach", "--max-restarts", 1, "--env", "KEY=s3cr3t", "train.py")
    (secret,) = cluster.items("secrets")
    assert base64.b64decode(secret["data"]["env.KEY"]) == b"s3cr3t"
    name = cluster.start_pod("train-worker-0")
    assert "s3cr3t" not in json.dumps(cluster.items("jobs,pods"))
    cluster.kubectl("delete", "pod", name, "--wait=false")
    until(lambda: cluster.items("jobs")[0]["status"].get("terminating") == 1)
    assert len(cluster.items("pods")) == 1
    cluster.end_pod(name, 143)
    cluster.pending_pod("train-worker-0")
    cluster.kubectl("delete", "pod", name, "--force", "--ignore-not-found")
    user.shoal("down", "train")
    assert_nothing_is_left(cluster)


def test_a_job_is_launched_from_inside_a_pod(user, cluster, monkeypatch):
    account = user.root / "account"
    account.mkdir()
    shutil.copy(cluster.config.with_name("apiserver.crt"), account / "ca.crt")
    (account / "token").write_text("test")
    (account / "namespace").write_text("default")
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    launch = f"""
import pathlib, sys, shoal._cli.launch, shoal.launch._backends.kubectl as backend
backend._SERVICE_ACCOUNT = pathlib.Path({str(account)!r})
sys.exit(shoal._cli.launch.main({[*ON_KUBERNETES[1:], "train.py"]}))
"""
    launcher = user.start("run", "-c", launch)
    name = cluster.finish_pod("train-worker-0", 0)
    assert name in launcher.communicate(timeout=PATIENCE)[0] and launcher.returncode == 0
    assert_nothing_is_left(cluster)
