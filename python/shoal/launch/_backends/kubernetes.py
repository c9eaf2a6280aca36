"""Indexed Jobs, or a Kubeflow TFJob, through `kubectl`."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import create_run, wait_for, write_json
from shoal.launch._agent.requests import Output, run_to_the_end
from shoal.launch._backends.manifests import (
    CONTAINER,
    JOB_INDEX,
    LAUNCH_LABEL,
    ROLE_LABEL,
    TFJOB_INDEX,
    Manifest,
    Manifests,
    as_document,
    env_key,
)
from shoal.launch._backends.pod_log import PodLog
from shoal.launch._backends.settings import Kubernetes
from shoal.launch._driver import Driver
from shoal.launch._plan import EVALUATOR, address
from shoal.launch._state import Outcome, Record, TaskRecord
from shoal.launch._tools import LaunchError, require, run_tool

_REQUEST_LIMIT = "--request-timeout=60s"
_LAST_LINES_SECONDS = 30.0
# What Kubernetes gives each pod, with which it can call the API server.
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SUCCEEDED = Outcome("succeeded", 0)
_DELETED = Outcome("failed", 1, cause="it was deleted from Kubernetes")
# Why a container waits, when it is not just starting.
_OBSTACLES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")


def _condition(item: Manifest, *kinds: str) -> Manifest | None:
    conditions = item.get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] in kinds and c["status"] == "True"), None)


def _container(pod: Manifest) -> Manifest:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == CONTAINER), {})


def _termination(pod: Manifest) -> Manifest:
    states = (_container(pod).get(key, {}) for key in ("state", "lastState"))
    return next((state["terminated"] for state in states if "terminated" in state), {})


def _obstacle(pod: Manifest) -> Manifest | None:
    waiting = _container(pod).get("state", {}).get("waiting", {})
    notes = [waiting, *pod.get("status", {}).get("conditions", [])]
    return next((n for n in notes if n.get("reason") in (*_OBSTACLES, "Unschedulable")), None)


def _end_time(pod: Manifest) -> str:
    return _termination(pod).get("finishedAt") or ""


def _unusual_ending(pod: Manifest) -> Manifest | None:
    """As when it was killed for its memory, or evicted."""
    notes = (pod.get("status", {}), _termination(pod))
    return next((n for n in notes if n.get("reason") not in (None, "Completed", "Error")), None)


def _write_config_for_pod(path: Path) -> str:
    """kubectl finds a pod's own account only if it is given no flag that names a setting."""
    env = os.environ
    place = address(env["KUBERNETES_SERVICE_HOST"], int(env.get("KUBERNETES_SERVICE_PORT", 443)))
    authority = str(_SERVICE_ACCOUNT / "ca.crt")
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    parts = {
        "cluster": {"server": f"https://{place}", "certificate-authority": authority},
        "user": {"tokenFile": str(_SERVICE_ACCOUNT / "token")},
        "context": {"cluster": "pod", "user": "pod", "namespace": namespace},
    }
    lists = {f"{kind}s": [{"name": "pod", kind: part}] for kind, part in parts.items()}
    write_json(path, {"apiVersion": "v1", "kind": "Config", "current-context": "pod", **lists})
    return str(path)


class KubernetesDriver(Driver[Kubernetes]):
    poll_seconds = 2.0
    _kind = "jobs.batch"
    _index = JOB_INDEX

    def __init__(self, settings: Kubernetes, record: Record) -> None:
        super().__init__(settings, record)
        self._logs: dict[tuple[str, int], PodLog] = {}
        self._reported: set[tuple[str, str]] = set()

    @property
    def _manifests(self) -> Manifests:
        return Manifests(self.record.name, self.record.id, self.plan, self.settings)

    def _objects(self) -> list[Manifest]:
        return self._manifests.indexed_jobs()

    def _client(self) -> list[str]:
        known = {**vars(self.settings), **self.record.resources}
        keys = ("kubeconfig", "context", "namespace")
        return [
            "kubectl",
            *(f"--{key}={known[key]}" for key in keys if known.get(key)),
        ]

    def _kubectl(self, *words: str, stdin: str = "") -> str:
        return run_tool([*self._client(), _REQUEST_LIMIT, *words], stdin)

    def _ours(self, kinds: str) -> list[str]:
        return [kinds, f"--selector={LAUNCH_LABEL}={self.record.id}"]

    def _get(self, kinds: str) -> list[Manifest]:
        return list(json.loads(self._kubectl("get", *self._ours(kinds), "-ojson"))["items"])

    def check(self) -> None:
        require("kubectl")

    def describe(self) -> str:
        values = "".join(f' --from-literal={env_key(name)}="${name}"' for name in self.plan.env)
        print_error(
            "shoal launch: the Secret is left out; to make it, first run: openssl rand -hex 32 "
            f"| tr -d '\\n' | {' '.join(self._client())} create secret generic "
            f"{self._manifests.secret_name} --from-file=token=/dev/stdin{values}"
        )
        return as_document(self._objects())

    def _has_contexts(self) -> bool:
        return bool(json.loads(self._kubectl("config", "view", "-ojson")).get("contexts"))

    def _pin_context(self) -> None:
        """The user may switch to another cluster while the job runs."""
        given = os.environ.get("KUBECONFIG", "")
        if given and os.pathsep not in given:
            self.remember(kubeconfig=os.path.abspath(given))
        if "KUBERNETES_SERVICE_HOST" in os.environ and not self._has_contexts():
            self.remember(kubeconfig=_write_config_for_pod(self.record.folder / "kubeconfig"))
        (context,) = json.loads(self._kubectl("config", "view", "--minify", "-ojson"))["contexts"]
        namespace = self.settings.namespace or context["context"].get("namespace", "default")
        self.remember(context=context["name"], namespace=namespace)

    def launch(self) -> None:
        self._pin_context()
        for task in self.record.tasks:
            create_run(self.record.task_folder(task) / "0")
        # Made rather than applied, which would change another's job and copy the token into an
        # annotation. A trial comes first, as a refusal would leave the objects before it.
        try:
            trial = as_document([self._manifests.secret("none"), *self._objects()])
            self._kubectl("create", "--dry-run=server", "-f", "-", stdin=trial)
        except LaunchError as error:
            if "AlreadyExists" in str(error):
                where = f"the namespace {self.record.resources['namespace']}"
                raise LaunchError(
                    f"the name {self._manifests.name!r} is in use in {where}"
                ) from None
            raise
        self.remember(created=True)
        objects = [self._manifests.secret(self.new_token()), *self._objects()]
        self._kubectl("create", "-f", "-", stdin=as_document(objects))

    def _task_of(self, pod: Manifest) -> str:
        metadata = pod["metadata"]
        return f"{metadata['labels'][ROLE_LABEL]}-{metadata[self._index[0]][self._index[1]]}"

    def _log_file(self, pod: Manifest) -> Path:
        return self.record.task_folder(self.record.task_named(self._task_of(pod))) / "0" / "stdout"

    def _report(self, pod: Manifest, note: Manifest | None) -> None:
        if note and (key := (pod["metadata"]["name"], note["reason"])) not in self._reported:
            self._reported.add(key)
            text = ": ".join(filter(None, ["shoal", note["reason"], note.get("message")]))
            # A full disk here must not hide the job's end.
            with contextlib.suppress(OSError), self._log_file(pod).open("a") as log:
                print(text, file=log)

    def _copy_output(self, pod: Manifest) -> bool:
        """Returns whether it has all the output of the pod's runs that have ended."""
        name, container = pod["metadata"]["name"], _container(pod)
        state, count = container.get("state", {}), container.get("restartCount", 0)
        self._report(pod, _obstacle(pod))
        if (earlier := self._logs.get((name, count - 1))) and not earlier.is_complete():
            earlier.follow(has_ended=True, is_previous=True)
        has_ended = bool(_termination(pod)) and "running" not in state
        if "running" in state or has_ended:
            command = [*self._client(), "logs", f"--container={CONTAINER}", name]
            log = self._logs.setdefault((name, count), PodLog(command, self._log_file(pod)))
            log.follow(has_ended)
            if has_ended and not log.is_complete():
                return False
        self._report(pod, _unusual_ending(pod))
        return True

    def _refusal(self, jobs: list[Manifest]) -> str:
        """Why the controller can make no pod, as under a quota or a Pod Security level."""
        ours = {job["metadata"]["uid"] for job in jobs}
        try:
            events = self._kubectl("get", "events", "--field-selector=type=Warning", "-ojson")
        except LaunchError as error:
            return f"some pods are missing, and the events that say why cannot be read: {error}"
        refusals = [
            # Each attempt has another pod's name.
            re.sub(r'pods "[^"]*"', "a pod", event.get("message", ""))
            for event in json.loads(events)["items"]
            if event["involvedObject"].get("uid") in ours and "FailedCreate" in event["reason"]
        ]
        return f"Kubernetes refuses the job's pods: {min(refusals)}" if refusals else ""

    def _job_of(self, role: str, jobs: list[Manifest]) -> Manifest | None:
        name = f"{self._manifests.name}-{role}"
        return next((job for job in jobs if job["metadata"]["name"] == name), None)

    def _has_trained(self, jobs: list[Manifest]) -> bool:
        return bool(_condition(self._job_of(self.plan.deciding_role(), jobs) or {}, "Complete"))

    def _judge_evaluator(self, jobs: list[Manifest], pods: list[Manifest]) -> Outcome | None:
        """`pods` are the evaluator's."""
        if (job := self._job_of(EVALUATOR, jobs)) is None:
            return _DELETED
        if failure := _condition(job, "Failed"):
            return self._failure(failure, pods)
        return _SUCCEEDED if _condition(job, "Complete") else None

    def _judge(self, jobs: list[Manifest], pods: list[Manifest]) -> Outcome | None:
        if self._has_trained(jobs):
            own = [pod for pod in pods if pod["metadata"]["labels"][ROLE_LABEL] == EVALUATOR]
            return self._judge_evaluator(jobs, own) if EVALUATOR in self.plan.roles else _SUCCEEDED
        if failures := list(filter(None, (_condition(job, "Failed") for job in jobs))):
            return self._failure(failures[0], pods)
        is_whole = len(jobs) >= sum(item["kind"] != "Service" for item in self._objects())
        return None if is_whole else _DELETED

    def _failure(self, condition: Manifest, pods: list[Manifest]) -> Outcome:
        failed = [pod for pod in pods if _termination(pod).get("exitCode")]
        # Pods that the controller has ended since are not the cause.
        culprits = [pod for pod in failed if "deletionTimestamp" not in pod["metadata"]] or failed
        if not culprits:
            return Outcome("failed", 1, cause=condition.get("message", "Kubernetes failed it"))
        attempts: dict[str, list[Manifest]] = {}
        for pod in sorted(culprits, key=_end_time):
            attempts.setdefault(self._task_of(pod), []).append(pod)
        # The first task to run out of restarts has failed the job, and others may have followed.
        spent = [own for own in attempts.values() if len(own) > self.plan.max_restarts]
        pod = min((own[-1] for own in spent or attempts.values()), key=_end_time)
        return Outcome("failed", _termination(pod)["exitCode"], self._task_of(pod))

    def poll(self) -> Outcome | None:
        items: list[Any] = self._get(f"{self._kind},pods")
        pods = [item for item in items if item["kind"] == "Pod"]
        jobs = [item for item in items if item["kind"] != "Pod"]
        for pod in pods:
            self._copy_output(pod)
        if (outcome := self._judge(jobs, pods)) is None:
            lacks_pods = len(set(map(self._task_of, pods))) < len(self.record.tasks)
            self.say_why_it_waits(self._refusal(jobs) if lacks_pods else "")
            return None
        # The pods are about to be deleted, and their logs with them.
        pause = self.poll_seconds / 10
        wait_for(lambda: all(list(map(self._copy_output, pods))), _LAST_LINES_SECONDS, pause)
        for pod in pods:
            self._report(pod, _unusual_ending(pod))
        for (name, _), log in self._logs.items():
            if log.trouble:
                self.say_why_it_waits(f"the log of the pod {name} may be cut off: {log.trouble}")
        return outcome

    def stop(self) -> None:
        for log in self._logs.values():
            log.close()
        if self.record.resources.get("created"):
            ours = self._ours(f"{self._kind},services,secrets")
            self._kubectl("delete", *ours, "--ignore-not-found", "--timeout=120s")
            with contextlib.suppress(OSError):  # Deleting them again would do no harm.
                self.remember(created=False)

    def addresses(self) -> list[str]:
        cluster = self._manifests.cluster(has_subdomain=self._index == JOB_INDEX)
        return [each for tasks in cluster.values() for each in tasks]

    def run_beside_tasks(self, words: list[str]) -> Output:
        running = [pod for pod in self._get("pods") if pod["status"]["phase"] == "Running"]
        if not running:
            raise LaunchError(f"the job {self.record.name!r} has no running pod")
        # With --stock, only a ps is sure to have Shoal.
        pod = max(running, key=lambda pod: pod["metadata"]["labels"][ROLE_LABEL] == "ps")
        command = [*self._client(), "exec", f"--container={CONTAINER}", pod["metadata"]["name"]]
        return run_to_the_end({"argv": [*command, "--", *words], "folder": "."})

    def attach_command(self, task: TaskRecord) -> list[str]:
        for pod in self._get("pods"):
            if self._task_of(pod) == task.name and pod["status"]["phase"] == "Running":
                name = pod["metadata"]["name"]
                return [
                    *self._client(),
                    "exec",
                    "-it",
                    f"--container={CONTAINER}",
                    name,
                    "--",
                    "sh",
                ]
        raise LaunchError(f"task {task.name} has no running pod")


class TfJobDriver(KubernetesDriver):
    _kind = "tfjobs.kubeflow.org"
    _index = TFJOB_INDEX

    def _objects(self) -> list[Manifest]:
        return self._manifests.tfjob()

    def _has_trained(self, jobs: list[Manifest]) -> bool:
        return any(_condition(job, "Succeeded") for job in jobs)

    def _judge_evaluator(self, jobs: list[Manifest], pods: list[Manifest]) -> Outcome | None:
        """The operator no longer watches a job whose chief has ended, nor limits its restarts."""
        phases = {pod.get("status", {}).get("phase") for pod in pods}
        if "Succeeded" in phases:
            return _SUCCEEDED
        restarts = (_container(pod).get("restartCount", 0) for pod in pods)
        if phases <= {"Failed"} or max(restarts) > self.plan.max_restarts:
            return self._failure({"message": "the evaluator's pod has gone"}, pods)
        return None
