"""What is printed for Kubernetes. schedulers/ gives it to a real API server."""

import json
import re
import types

import pytest

from support.beds import kubelet
from support.launching import AWKWARD

JOB = ["--image", "train:1", "--ps", 1, "--workers", 2, "--env", f"NOTE={AWKWARD} $$"]
PROGRAM = ["train.py", AWKWARD, "$(SHOAL_TOKEN)", "${task_index}", "{worker_hosts}"]


def printed(user, backend, *flags):
    done = user.shoal("launch", "--dry-run", "--on", backend, *flags)
    assert "create secret generic" in done.err and not user.state.exists()
    return done.out


def as_a_node_would_start_it(container, index):
    """The task's own command, which follows its keeper's, and its variables."""
    command, env = kubelet.as_a_node_would_start_it(
        container, lambda source: str(index) if "fieldRef" in source else "secret"
    )
    assert command[:2] == ["shoal", "keep"]
    return command[command.index("--") + 1 :], env


def test_indexed_jobs(user):
    flags = ["--name", "demo", "--native-ps", "--max-restarts", 2, "--cpu", "4", *JOB, *PROGRAM]
    service, ps, workers = json.loads(printed(user, "kubernetes", *flags))["items"]
    assert (service["metadata"]["name"], service["spec"]["clusterIP"]) == ("demo", "None")
    assert [workers["spec"][key] for key in ("completions", "backoffLimitPerIndex")] == [2, 52]
    pod = workers["spec"]["template"]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    keeper = ["shoal", "keep", "--max-restarts=2", "--forgive-after=3600"]
    command = ps["spec"]["template"]["spec"]["containers"][0]["command"]
    assert (command[:4], command[-3:]) == (keeper, ["--", "shoal", "serve"])

    (container,) = pod["spec"]["containers"]
    command, env = as_a_node_would_start_it(container, 1)
    hosts = ["demo-worker-0.demo:2222", "demo-worker-1.demo:2222"]
    assert command == ["shoal", "run", *PROGRAM[:3], "$1", ",".join(hosts)]
    assert json.loads(env["TF_CONFIG"]) == {
        "cluster": {"ps": ["demo-ps-0.demo:2222"], "worker": hosts},
        "task": {"type": "worker", "index": 1},
    }
    assert (env["NOTE"], env["SHOAL_TOKEN"]) == ("secret", "secret")
    assert container["resources"] == {"requests": {"cpu": "4"}}


def test_volumes_limits_an_account_and_other_resources_for_the_ps(user):
    flags = ["--volume", "data:/data", "--volume", "data:/again", "--service-account", "trainer"]
    flags += [
        "--cpu",
        "4",
        "--memory-limit",
        "2Gi",
        "--ps-memory",
        "8Gi",
        "--ps-memory-limit",
        "9Gi",
    ]
    text = printed(user, "kubernetes", *flags, "--env", "KEY=s3cr3t", *JOB, "train.py")
    ps, worker = (job["spec"]["template"]["spec"] for job in json.loads(text)["items"][1:])
    assert [pod["containers"][0]["resources"] for pod in (ps, worker)] == [
        {"requests": {"cpu": "4", "memory": "8Gi"}, "limits": {"memory": "9Gi"}},
        {"requests": {"cpu": "4"}, "limits": {"memory": "2Gi"}},
    ]
    (volume,) = ps["volumes"]
    assert volume["persistentVolumeClaim"] == {"claimName": "data"}
    mounts = [(x["name"], x["mountPath"]) for x in ps["containers"][0]["volumeMounts"]]
    assert mounts == [(volume["name"], "/data"), (volume["name"], "/again")]
    assert worker["serviceAccountName"] == "trainer" and "s3cr3t" not in text


@pytest.mark.parametrize("chief", [[], ["--chief"]])
def test_a_tfjob_is_whole_in_kubeflow_s_models(user, chief):
    from kubeflow.training import ApiClient

    flags = [*chief, "--name", AWKWARD, "--namespace", "ml", "--max-restarts", 3, *JOB, *PROGRAM]
    text, client = printed(user, "tfjob", *flags), ApiClient()
    job = client.deserialize(types.SimpleNamespace(data=text), "KubeflowOrgV1TFJob")
    # The models drop any field that they do not know.
    assert client.sanitize_for_serialization(job) == json.loads(text)

    assert (
        re.fullmatch("[a-z][a-z0-9-]{0,44}", job.metadata.name) and job.metadata.namespace == "ml"
    )
    # The operator's own limit would count over the job's life.
    policy = job.spec.run_policy
    assert (policy.clean_pod_policy, policy.backoff_limit) == ("Running", None)
    assert {spec.restart_policy for spec in job.spec.tf_replica_specs.values()} == {"ExitCode"}
    assert job.spec.success_policy == (None if chief else "AllWorkers")
    replicas = {role: spec.replicas for role, spec in job.spec.tf_replica_specs.items()}
    assert replicas == {"PS": 1, "Worker": 2, **({"Chief": 1} if chief else {})}
    (container,) = job.spec.tf_replica_specs["Worker"].template.spec.containers
    command, env = as_a_node_would_start_it(client.sanitize_for_serialization(container), 1)
    assert container.name == "tensorflow" and command[2:6] == [*PROGRAM[:3], "$1"]
    assert env["SHOAL_JOB_NAME"] == AWKWARD and "TF_CONFIG" not in env


def test_a_tfjob_leaves_its_evaluator_running_when_the_chief_ends(user):
    flags = ["--image", "train:1", "--chief", "--ps", 1, "--evaluator", "train.py"]
    spec = json.loads(printed(user, "tfjob", *flags))["spec"]
    replicas = {role: each["replicas"] for role, each in spec["tfReplicaSpecs"].items()}
    assert replicas == {"Chief": 1, "PS": 1, "Evaluator": 1}
    assert spec["runPolicy"] == {"cleanPodPolicy": "None"}


def test_a_tfjob_of_one_task_has_the_tf_config_that_the_operator_omits(user):
    job = json.loads(printed(user, "tfjob", "--image", "train:1", "train.py"))
    (container,) = job["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"]
    config = json.loads(as_a_node_would_start_it(container, 0)[1]["TF_CONFIG"])
    assert config["task"] == {"type": "worker", "index": 0}
