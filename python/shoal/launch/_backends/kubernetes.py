"""Indexed Jobs, or a Kubeflow TFJob, through `kubectl`."""

import contextlib
import dataclasses
import datetime
import json
import re
import shlex
import time
from pathlib import Path

from shoal._v1.platform.terminal import print_error
from shoal.launch._agent.files import create_run, read_json, wait_for, write_json
from shoal.launch._agent.requests import Output, run_to_the_end
from shoal.launch._backends import pods
from shoal.launch._backends.kubectl import Kubectl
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
from shoal.launch._backends.pod_output import PodOutput
from shoal.launch._backends.settings import Kubernetes
from shoal.launch._backends.succession import Succession
from shoal.launch._driver import Driver
from shoal.launch._plan import EVALUATOR
from shoal.launch._state import Outcome, Record, TaskRecord, from_fields
from shoal.launch._tools import LaunchError, require

_LAST_LINES_SECONDS = 30.0
# A controller that is running makes a job's pods well within this time.
_CONTROLLER_SECONDS = 10.0
_SUCCEEDED = Outcome("succeeded", 0)
_DELETED = Outcome("failed", 1, cause="it was deleted from Kubernetes")
_UNKNOWN_TIME = datetime.datetime.max.replace(tzinfo=datetime.UTC)
_EVALUATOR_TASK = f"{EVALUATOR}-0"
_UNTOLD_RESTARTS = "restarts.json"


class KubernetesDriver(Driver[Kubernetes]):
    poll_seconds = 2.0
    _kind = "jobs.batch"
    _index = JOB_INDEX
    _controller = "the Job controller"

    def __init__(self, settings: Kubernetes, record: Record) -> None:
        super().__init__(settings, record)
        self._outputs: dict[str, PodOutput] = {}
        self._successions: dict[str, Succession] = {}
        self._watched_since = time.monotonic()

    @property
    def _manifests(self) -> Manifests:
        return Manifests(self.record.name, self.record.id, self.plan, self.settings)

    def _objects(self) -> list[Manifest]:
        return self._manifests.indexed_jobs()

    @property
    def _kubectl(self) -> Kubectl:
        return from_fields(Kubectl, {**vars(self.settings), **self.record.resources})

    def _ours(self, kinds: str) -> list[str]:
        return [kinds, f"--selector={LAUNCH_LABEL}={self.record.id}"]

    def _get(self, kinds: str) -> list[Manifest]:
        return list(json.loads(self._kubectl.run("get", *self._ours(kinds), "-ojson"))["items"])

    def check(self) -> None:
        require("kubectl")

    def describe(self) -> str:
        values = "".join(f' --from-literal={env_key(name)}="${name}"' for name in self.plan.env)
        print_error(
            "shoal launch: the Secret is left out; to make it, first run: openssl rand -hex 32 "
            f"| tr -d '\\n' | {shlex.join(self._kubectl.words())} create secret generic "
            f"{self._manifests.secret_name} --from-file=token=/dev/stdin{values}"
        )
        return as_document(self._objects())

    def launch(self) -> None:
        # The user may switch to another cluster while the job runs.
        self.remember(**dataclasses.asdict(self._kubectl.pinned(self.record.folder)))
        for task in self.record.tasks:
            create_run(self.record.task_folder(task) / "0")
        # Made rather than applied, which would change another's job and copy the token into an
        # annotation. A trial comes first, as a refusal would leave the objects before it.
        try:
            trial = as_document([self._manifests.secret("none"), *self._objects()])
            self._kubectl.run("create", "--dry-run=server", "-f", "-", stdin=trial)
        except LaunchError as error:
            if "AlreadyExists" in str(error):
                where = f"the namespace {self.record.resources['namespace']}"
                raise LaunchError(
                    f"the name {self._manifests.name!r} is in use in {where}"
                ) from None
            raise
        self.remember(created=True)
        objects = [self._manifests.secret(self.new_token()), *self._objects()]
        self._kubectl.run("create", "-f", "-", stdin=as_document(objects))

    def _task_of(self, pod: Manifest) -> str:
        metadata = pod["metadata"]
        return f"{metadata['labels'][ROLE_LABEL]}-{metadata[self._index[0]][self._index[1]]}"

    def _task_folder(self, pod: Manifest) -> Path:
        return self.record.task_folder(self.record.task_named(self._task_of(pod)))

    def _output(self, pod: Manifest) -> PodOutput:
        output = PodOutput(self._kubectl, self._task_folder(pod) / "0" / "stdout")
        return self._outputs.setdefault(self._task_of(pod), output)

    def _count_replacement(self, pod: Manifest) -> Outcome | None:
        """Gives the task's failure if the pod is one replacement too many."""
        task, plan, output = self._task_of(pod), self.plan, self._output(pod)
        succession = self._successions.setdefault(task, Succession(pod, plan.forgive_after))
        if (lost := succession.see(pod)) is None:
            return None
        output.report_ending(lost)
        news = f"the pod {lost['metadata']['name']} was lost"
        if succession.used > plan.max_restarts:
            output.say(f"{news}, and no replacement is left")
            return Outcome("failed", pods.exit_status(lost), task)
        output.say(f"{news}; replacement {succession.used} of {plan.max_restarts}")
        with contextlib.suppress(OSError):
            write_json(self._task_folder(pod) / _UNTOLD_RESTARTS, succession.untold_restarts)
        return None

    def _warnings(self, items: list[Manifest]) -> list[Manifest]:
        """The events of that type which concern the items."""
        uids = {item["metadata"]["uid"] for item in items}
        text = self._kubectl.run("get", "events", "--field-selector=type=Warning", "-ojson")
        return [e for e in json.loads(text)["items"] if e["involvedObject"].get("uid") in uids]

    def _why_missing(self, task: str, jobs: list[Manifest]) -> str:
        refusals = [
            # Each attempt has another pod's name.
            re.sub(r'pods "[^"]*"', "a pod", event.get("message", ""))
            for event in self._warnings(jobs)
            if "FailedCreate" in event["reason"]
        ]
        if refusals:  # As under a quota or a Pod Security level.
            return f"Kubernetes refuses the job's pods: {min(refusals)}"
        if task in self._successions:
            is_due = self.plan.max_restarts and not self._has_trained(jobs)
            return f"Kubernetes has yet to replace the pod of {task}" if is_due else ""
        if time.monotonic() - self._watched_since < _CONTROLLER_SECONDS:
            return ""
        return f"{task} has no pod: {self._controller} has made none, and has given no reason"

    def _why_pending(self, pending: list[Manifest]) -> str:
        notes = [(pod, note) for pod in pending if (note := pods.obstacle(pod))]
        if not notes:  # Only an event tells of a volume that the node cannot mount.
            by_uid = {pod["metadata"]["uid"]: pod for pod in pending}
            events = (e for e in self._warnings(pending) if e["reason"] != "FailedScheduling")
            notes = [(by_uid[event["involvedObject"]["uid"]], event) for event in events]
        for pod, note in notes:
            self._output(pod).report(pod, note)
        reasons = (f"{self._task_of(pod)} cannot start: {note['reason']}" for pod, note in notes)
        return min(reasons, default="")

    def _job_of(self, role: str, jobs: list[Manifest]) -> Manifest | None:
        name = f"{self._manifests.name}-{role}"
        return next((job for job in jobs if job["metadata"]["name"] == name), None)

    def _has_trained(self, jobs: list[Manifest]) -> bool:
        return bool(pods.condition(self._job_of(self.plan.deciding_role(), jobs) or {}, "Complete"))

    def _judge_evaluator(self, jobs: list[Manifest], present: list[Manifest]) -> Outcome | None:
        """`present` are the job's pods."""
        if (job := self._job_of(EVALUATOR, jobs)) is None:
            return _DELETED
        if failure := pods.condition(job, "Failed"):
            return self._failure(failure, [_EVALUATOR_TASK])
        return _SUCCEEDED if pods.condition(job, "Complete") else None

    def _judge(
        self, jobs: list[Manifest], present: list[Manifest], losses: list[Outcome]
    ) -> Outcome | None:
        """`losses` are the failures of the tasks that have lost too many pods."""
        if self._has_trained(jobs):
            if EVALUATOR not in self.plan.roles:
                return _SUCCEEDED
            own = next((loss for loss in losses if loss.task == _EVALUATOR_TASK), None)
            return own or self._judge_evaluator(jobs, present)
        if failures := list(filter(None, (pods.condition(job, "Failed") for job in jobs))):
            return self._failure(failures[0], self.plan.tasks())
        if len(jobs) < sum(item["kind"] != "Service" for item in self._objects()):
            return _DELETED
        return losses[0] if losses else None

    def _failure(self, condition: Manifest, tasks: list[str]) -> Outcome:
        """Blames the first of the tasks to fail for good, since others may have followed it."""
        latest = [self._successions[task].latest for task in tasks if task in self._successions]
        failed = [pod for pod in latest if pods.phase(pod) == "Failed"]
        if self.plan.max_restarts:  # A lost pod may merely be waiting for its replacement.
            failed = list(filter(pods.has_given_up, failed)) or failed
        if not failed:
            return Outcome("failed", 1, cause=condition.get("message", "Kubernetes failed it"))
        pod = min(failed, key=lambda pod: pods.end_time(pod) or _UNKNOWN_TIME)
        return Outcome("failed", pods.exit_status(pod), self._task_of(pod))

    def _copy_last_lines(self, present: list[Manifest]) -> None:
        """The pods are about to be deleted, and their logs with them."""

        def has_all() -> bool:
            return not [pod for pod in present if not self._output(pod).copy(pod)]

        wait_for(has_all, _LAST_LINES_SECONDS, self.poll_seconds / 10)
        for pod in present:
            self._output(pod).report_ending(pod)
            if trouble := self._output(pod).trouble(pod):
                name = pod["metadata"]["name"]
                self.say_why_it_waits(f"the log of the pod {name} may be cut off: {trouble}")

    def poll(self) -> Outcome | None:
        items = self._get(f"{self._kind},pods")
        present = sorted((item for item in items if item["kind"] == "Pod"), key=pods.creation_time)
        jobs = [item for item in items if item["kind"] != "Pod"]
        losses = []
        for pod in present:
            if loss := self._count_replacement(pod):
                losses.append(loss)
            self._output(pod).copy(pod)
        if outcome := self._judge(jobs, present, losses):
            self._copy_last_lines(present)
            return outcome
        self.say_why_it_waits(self._obstacle_to(jobs, present))
        return None

    def _obstacle_to(self, jobs: list[Manifest], present: list[Manifest]) -> str:
        """Why some task has no pod that runs or has ended by itself, if that is known."""
        placed = {
            self._task_of(pod)
            for pod in present
            if pods.phase(pod) != "Failed" or pods.has_given_up(pod)
        }
        missing = [task for task in self.plan.tasks() if task not in placed]
        pending = [pod for pod in present if pods.phase(pod) == "Pending"]
        try:
            reason = self._why_missing(missing[0], jobs) if missing else ""
            return reason or (self._why_pending(pending) if pending else "")
        except LaunchError as error:
            return f"some pods do not run, and the events that say why cannot be read: {error}"

    def stop(self) -> None:
        for output in self._outputs.values():
            output.close()
        if self.record.resources.get("created"):
            ours = self._ours(f"{self._kind},services,secrets")
            self._kubectl.run("delete", *ours, "--ignore-not-found", "--timeout=120s")
            with contextlib.suppress(OSError):  # Deleting them again would do no harm.
                self.remember(created=False)

    def addresses(self) -> list[str]:
        cluster = self._manifests.cluster(has_subdomain=self._index == JOB_INDEX)
        return [each for tasks in cluster.values() for each in tasks]

    def untold_restarts(self, task: TaskRecord) -> int:
        return int(read_json(self.record.task_folder(task) / _UNTOLD_RESTARTS) or 0)

    def run_beside_tasks(self, words: list[str]) -> Output:
        running = [pod for pod in self._get("pods") if pods.phase(pod) == "Running"]
        if not running:
            raise LaunchError(f"the job {self.record.name!r} has no running pod")
        pod = min(running, key=lambda pod: "deletionTimestamp" in pod["metadata"])
        where = [f"--container={CONTAINER}", pod["metadata"]["name"]]
        command = self._kubectl.command("exec", *where, "--", *words)
        return run_to_the_end({"argv": command, "folder": "."})

    def attach_command(self, task: TaskRecord) -> list[str]:
        for pod in self._get("pods"):
            if self._task_of(pod) == task.name and pods.phase(pod) == "Running":
                where = [f"--container={CONTAINER}", pod["metadata"]["name"]]
                return self._kubectl.command("exec", "-it", *where, "--", "sh")
        raise LaunchError(f"task {task.name} has no running pod")


class TfJobDriver(KubernetesDriver):
    _kind = "tfjobs.kubeflow.org"
    _index = TFJOB_INDEX
    _controller = "the training operator"

    def _objects(self) -> list[Manifest]:
        return self._manifests.tfjob()

    def _has_trained(self, jobs: list[Manifest]) -> bool:
        return any(pods.condition(job, "Succeeded") for job in jobs)

    def _judge_evaluator(self, jobs: list[Manifest], present: list[Manifest]) -> Outcome | None:
        """The operator no longer watches a job whose chief has ended, nor replaces its pods."""
        phases = {pods.phase(pod) for pod in present if self._task_of(pod) == _EVALUATOR_TASK}
        if "Succeeded" in phases:
            return _SUCCEEDED
        if phases <= {"Failed"}:
            return self._failure({"message": "the evaluator's pod has gone"}, [_EVALUATOR_TASK])
        return None
