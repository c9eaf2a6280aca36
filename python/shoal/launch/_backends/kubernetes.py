"""Indexed Jobs, or a Kubeflow TFJob, through `kubectl`."""

import contextlib
import json
import subprocess
from typing import Any

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import create_run, wait_for
from shoal.launch._backends.manifests import (
    CONTAINER,
    JOB_INDEX,
    LAUNCH_LABEL,
    ROLE_LABEL,
    TFJOB_INDEX,
    Manifest,
    Manifests,
    as_document,
)
from shoal.launch._backends.settings import Kubernetes
from shoal.launch._driver import Driver
from shoal.launch._plan import EVALUATOR
from shoal.launch._state import Outcome, Record, TaskRecord
from shoal.launch._tools import LaunchError, require, run_tool

_REQUEST_LIMIT = "--request-timeout=60s"
_LAST_LINES_SECONDS = 10.0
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


class KubernetesDriver(Driver[Kubernetes]):
    poll_seconds = 2.0
    _kind = "jobs.batch"
    _index = JOB_INDEX

    def __init__(self, settings: Kubernetes, record: Record) -> None:
        super().__init__(settings, record)
        self._followers: dict[tuple[str, int], subprocess.Popen[bytes]] = {}
        self._reported: set[tuple[str, str]] = set()

    @property
    def _manifests(self) -> Manifests:
        return Manifests(self.record.name, self.record.id, self.plan, self.settings)

    def _objects(self) -> list[Manifest]:
        return self._manifests.indexed_jobs()

    def _client(self) -> list[str]:
        known = {**vars(self.settings), **self.record.resources}
        return [
            "kubectl",
            *(f"--{key}={known[key]}" for key in ("context", "namespace") if known[key]),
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
        print_error(
            "shoal launch: the token is left out; before you apply this, run: openssl rand -hex 32 "
            f"| tr -d '\\n' | {' '.join(self._client())} create secret generic "
            f"{self._manifests.secret_name} --from-file=token=/dev/stdin"
        )
        return as_document(self._objects())

    def _pin_context(self) -> None:
        """The user may switch to another cluster while the job runs."""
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

    def _copy_output(self, pod: Manifest) -> None:
        name, container = pod["metadata"]["name"], _container(pod)
        state = container.get("state", {})
        path = self.record.task_folder(self.record.task_named(self._task_of(pod))) / "0" / "stdout"
        with path.open("ab") as log:
            obstacle = self._obstacle(pod)
            if obstacle and (name, obstacle["reason"]) not in self._reported:
                self._reported.add((name, obstacle["reason"]))
                log.write(f"shoal: {obstacle['reason']}: {obstacle.get('message', '')}\n".encode())
            attempt = (name, container.get("restartCount", 0))
            if state.keys() & {"running", "terminated"} and attempt not in self._followers:
                command = [*self._client(), "logs", "--follow", f"--container={CONTAINER}", name]
                self._followers[attempt] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

    @staticmethod
    def _obstacle(pod: Manifest) -> Manifest | None:
        waiting = _container(pod).get("state", {}).get("waiting", {})
        notes = [waiting, *pod.get("status", {}).get("conditions", [])]
        return next((n for n in notes if n.get("reason") in (*_OBSTACLES, "Unschedulable")), None)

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
        # Pods that the controller has ended since are not the cause, and nor are earlier attempts.
        culprits = [pod for pod in failed if "deletionTimestamp" not in pod["metadata"]] or failed
        if not culprits:
            return Outcome("failed", 1, cause=condition.get("message", "Kubernetes failed it"))
        pod = max(culprits, key=lambda pod: _termination(pod).get("finishedAt") or "")
        return Outcome("failed", _termination(pod)["exitCode"], self._task_of(pod))

    def poll(self) -> Outcome | None:
        items: list[Any] = self._get(f"{self._kind},pods")
        pods = [item for item in items if item["kind"] == "Pod"]
        jobs = [item for item in items if item["kind"] != "Pod"]
        for pod in pods:
            with contextlib.suppress(OSError):  # A full disk here must not hide the job's end.
                self._copy_output(pod)
        if (outcome := self._judge(jobs, pods)) is None:
            return None
        ended = {pod["metadata"]["name"] for pod in pods if _termination(pod)}
        followers = [process for (pod, _), process in self._followers.items() if pod in ended]
        wait_for(lambda: all(p.poll() is not None for p in followers), _LAST_LINES_SECONDS)
        return outcome

    def stop(self) -> None:
        for follower in self._followers.values():
            follower.kill()
            follower.wait()
        if self.record.resources.get("created"):
            ours = self._ours(f"{self._kind},services,secrets")
            self._kubectl("delete", *ours, "--ignore-not-found", "--timeout=120s")
            with contextlib.suppress(OSError):  # Deleting them again would do no harm.
                self.remember(created=False)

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
