"""A plan as Kubernetes objects. Only `secret` holds the token and the values of --env."""

import dataclasses
import json
from typing import Any

from shoal.launch._backends.settings import Kubernetes
from shoal.launch._in_pod import EARLIER_PODS, KILLED
from shoal.launch._plan import EVALUATOR, Cluster, Plan
from shoal.launch._state import slug

Manifest = dict[str, Any]

JOB_LABEL = "shoal/job"
LAUNCH_LABEL = "shoal/launch"
ROLE_LABEL = "shoal/role"
# Where a pod has its task's number.
JOB_INDEX = ("annotations", "batch.kubernetes.io/job-completion-index")
TFJOB_INDEX = ("labels", "training.kubeflow.org/replica-index")
# The annotation in which a Job counts the pods that the task has had before.
FAILURE_COUNT = "batch.kubernetes.io/job-index-failure-count"
CONTAINER = "tensorflow"  # The name that a TFJob demands.

_PORT = 2222
_TERMINATION_LOG = "/dev/termination-log"
# A Job never forgives a lost pod, so its own limit is only for when no supervisor is watching.
_SPARE_PODS = 50
_INDEX_MARK = "\0"  # Which no argument can hold.
_REPLICA_TYPES = {"chief": "Chief", "ps": "PS", "worker": "Worker", EVALUATOR: "Evaluator"}


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables, and turns $$ into $."""
    return text.replace("$", "$$").replace(_INDEX_MARK, "$(SHOAL_TASK_INDEX)")


def _own_field(kind: str, key: str) -> Manifest:
    return {"fieldRef": {"fieldPath": f"metadata.{kind}['{key}']"}}


def env_key(name: str) -> str:
    return f"env.{name}"


@dataclasses.dataclass(frozen=True)
class Manifests:
    job_name: str
    launch_id: str
    plan: Plan
    settings: Kubernetes

    @property
    def name(self) -> str:
        """Short enough that a pod's host name is a DNS label too."""
        return slug(self.job_name, plain="[a-z]([a-z0-9-]{0,43}[a-z0-9])?")

    @property
    def secret_name(self) -> str:
        return f"{self.name}-token"

    def _labels(self) -> dict[str, str]:
        return {JOB_LABEL: self.name, LAUNCH_LABEL: self.launch_id}

    def _object(self, api: str, kind: str, name: str, **body: Any) -> Manifest:
        metadata = {"name": name, "labels": self._labels()}
        if self.settings.namespace:
            metadata["namespace"] = self.settings.namespace
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}

    def cluster(self, has_subdomain: bool) -> Cluster:
        domain = f".{self.name}" if has_subdomain else ""
        return self.plan.cluster([f"{self.name}-{t}{domain}:{_PORT}" for t in self.plan.tasks()])

    def _in_secret(self, key: str) -> Manifest:
        return {"secretKeyRef": {"name": self.secret_name, "key": key}}

    def _resources(self, role: str) -> Manifest:
        given, resources = vars(self.settings), {}
        for kind, ending in (("requests", ""), ("limits", "_limit")):
            amounts = {
                name: (role == "ps" and given[f"ps_{name}{ending}"]) or given[name + ending]
                for name in ("cpu", "memory")
            }
            if chosen := {name: amount for name, amount in amounts.items() if amount}:
                resources[kind] = chosen
        return resources

    def _add_volumes(self, container: Manifest, spec: Manifest) -> None:
        mounts = [text.partition(":")[::2] for text in self.settings.volume]
        names = {claim: f"volume-{index}" for index, (claim, _) in enumerate(mounts)}
        if mounts:
            container["volumeMounts"] = [{"name": names[x], "mountPath": at} for x, at in mounts]
            spec["volumes"] = [
                {"name": name, "persistentVolumeClaim": {"claimName": claim}}
                for claim, name in names.items()
            ]

    def _add_identity(self, container: Manifest, spec: Manifest) -> None:
        if self.settings.service_account:
            spec["serviceAccountName"] = self.settings.service_account
        if (user := self.settings.run_as) is not None:
            spec["securityContext"] = {"runAsUser": user, "runAsGroup": user, "fsGroup": user}
            container["securityContext"] = {
                "runAsNonRoot": user != 0,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            }

    def _command(self, role: str, cluster: Cluster) -> list[str]:
        keeper = [
            "shoal",
            "keep",
            f"--max-restarts={self.plan.max_restarts}",
            f"--forgive-after={self.plan.forgive_after:f}".rstrip("0").rstrip("."),
            f"--report={_TERMINATION_LOG}",
        ]
        return [*keeper, "--", *map(_literal, self.plan.argv(role, _INDEX_MARK, cluster))]

    def _pod(self, role: str, cluster: Cluster, index: tuple[str, str], **spec: Any) -> Manifest:
        values = self.plan.environment(self.job_name, role, 0, cluster)
        config = json.dumps({"cluster": cluster, "task": {"type": role, "index": None}})
        values["TF_CONFIG"] = f"{config.removesuffix('null}}')}{_INDEX_MARK}}}}}"
        if index == TFJOB_INDEX and len(self.plan.tasks()) > 1:
            del values["TF_CONFIG"]  # The operator sets it.
        # Those of --env may be credentials.
        own = {name: _literal(value) for name, value in values.items() if name not in self.plan.env}
        hidden = {"SHOAL_TOKEN": "token"} | {name: env_key(name) for name in self.plan.env}
        container: Manifest = {
            "name": CONTAINER,
            "image": self.settings.image,
            "command": self._command(role, cluster),
            "terminationMessagePath": _TERMINATION_LOG,
            "env": [
                {"name": "SHOAL_TASK_INDEX", "valueFrom": _own_field(*index)},
                {"name": EARLIER_PODS, "valueFrom": _own_field("annotations", FAILURE_COUNT)},
                *({"name": name, "valueFrom": self._in_secret(x)} for name, x in hidden.items()),
                *({"name": name, "value": value} for name, value in own.items()),
            ],
            "ports": [{"name": "tfjob-port", "containerPort": _PORT}],
        }
        if self.plan.metrics_port:
            container["ports"].append({"name": "metrics", "containerPort": self.plan.metrics_port})
        if resources := self._resources(role):
            container["resources"] = resources
        self._add_volumes(container, spec)
        self._add_identity(container, spec)
        return {
            "metadata": {
                "labels": {**self._labels(), ROLE_LABEL: role},
                # A sidecar would never end, and so neither would the job.
                "annotations": {"sidecar.istio.io/inject": "false"},
            },
            # As process 1, a Python program would ignore SIGTERM.
            "spec": {"containers": [container], "shareProcessNamespace": True, **spec},
        }

    def secret(self, token: str) -> Manifest:
        values = {"token": token} | {env_key(name): x for name, x in self.plan.env.items()}
        return self._object("v1", "Secret", self.secret_name, stringData=values)

    def indexed_jobs(self) -> list[Manifest]:
        """A headless Service, which gives the pods their names, and a Job for each role."""
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": self._labels(),
            "ports": [{"name": "shoal", "port": _PORT}],
        }
        objects = [self._object("v1", "Service", self.name, spec=service)]
        cluster, restarts = self.cluster(has_subdomain=True), self.plan.max_restarts
        # A keeper that has ended by itself has used up the task's restarts.
        by_itself = {"containerName": CONTAINER, "operator": "NotIn", "values": list(KILLED)}
        for role, count in self.plan.roles.items():
            pod = self._pod(role, cluster, JOB_INDEX, restartPolicy="Never", subdomain=self.name)
            job = {
                "completionMode": "Indexed",
                "completions": count,
                "parallelism": count,
                "backoffLimitPerIndex": restarts + _SPARE_PODS if restarts else 0,
                "maxFailedIndexes": 0,
                "podFailurePolicy": {"rules": [{"action": "FailIndex", "onExitCodes": by_itself}]},
                # Or a pod that is being ended and its successor would both be the task.
                "podReplacementPolicy": "Failed",
                "template": pod,
            }
            objects.append(self._object("batch/v1", "Job", f"{self.name}-{role}", spec=job))
        return objects

    def tfjob(self) -> list[Manifest]:
        # Under ExitCode, the operator replaces a pod whose status is 128 or more.
        policy = "ExitCode" if self.plan.max_restarts else "Never"
        spec: Manifest = {
            # The operator takes the chief's end for the job's, and would remove the evaluator.
            "runPolicy": {"cleanPodPolicy": "None" if EVALUATOR in self.plan.roles else "Running"},
            "tfReplicaSpecs": {
                _REPLICA_TYPES[role]: {
                    "replicas": count,
                    "restartPolicy": policy,
                    "template": self._pod(role, self.cluster(has_subdomain=False), TFJOB_INDEX),
                }
                for role, count in self.plan.roles.items()
            },
        }
        if "chief" not in self.plan.roles:
            spec["successPolicy"] = "AllWorkers"
        return [self._object("kubeflow.org/v1", "TFJob", self.name, spec=spec)]


def as_document(objects: list[Manifest]) -> str:
    """JSON, which is YAML too, and in which no text can be taken for anything else."""
    whole = {"apiVersion": "v1", "kind": "List", "items": objects}
    return json.dumps(objects[0] if len(objects) == 1 else whole, indent=2, ensure_ascii=False)
