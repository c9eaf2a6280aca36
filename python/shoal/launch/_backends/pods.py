"""Reads what Kubernetes says of a task's pod."""

import contextlib
import datetime
import json

from shoal.launch._backends.manifests import CONTAINER, FAILURE_COUNT, Manifest
from shoal.launch._in_pod import KILLED, Report
from shoal.launch._state import LOST, from_fields

# Why a container waits, when it is not just starting.
_OBSTACLES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")


def condition(item: Manifest, kind: str) -> Manifest | None:
    """A pod's or a job's condition of that type, if it holds."""
    conditions = item.get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] == kind and c["status"] == "True"), None)


def phase(pod: Manifest) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def state(pod: Manifest) -> Manifest:
    """That of the task's container, under the key `waiting`, `running` or `terminated`."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((status.get("state", {}) for status in statuses if status["name"] == CONTAINER), {})


def _termination(pod: Manifest) -> Manifest:
    return dict(state(pod).get("terminated", {}))


def obstacle(pod: Manifest) -> Manifest | None:
    notes = [state(pod).get("waiting", {}), *pod.get("status", {}).get("conditions", [])]
    return next((n for n in notes if n.get("reason") in (*_OBSTACLES, "Unschedulable")), None)


def _report(pod: Manifest) -> Report | None:
    """The keeper's, unless the node or the program has put other words in its place."""
    with contextlib.suppress(ValueError, AttributeError):
        report = from_fields(Report, json.loads(_termination(pod).get("message", "")))
        if isinstance(report.restarts, int) and isinstance(report.status, int | None):
            return report
    return None


def unusual_ending(pod: Manifest) -> Manifest | None:
    """A `reason` and perhaps a `message`, as when it was killed for its memory, or evicted."""
    ending = _termination(pod) | ({"message": ""} if _report(pod) else {})
    notes = (pod.get("status", {}), condition(pod, "DisruptionTarget") or {}, ending)
    return next((n for n in notes if n.get("reason") not in (None, "Completed", "Error")), None)


def has_given_up(pod: Manifest) -> bool:
    """Whether it has failed by itself, so that another pod would not help."""
    return _termination(pod).get("exitCode", 0) not in (0, *KILLED)


def exit_status(pod: Manifest) -> int:
    """That of the task, in a pod that has failed or gone."""
    report = _report(pod)
    return (report and report.status) or _termination(pod).get("exitCode") or LOST


def earlier_pods(pod: Manifest) -> int:
    """How many its keeper was told of."""
    return int(pod["metadata"].get("annotations", {}).get(FAILURE_COUNT, 0))


def restarts(pod: Manifest) -> int:
    """The SHOAL_RESTARTS of its last attempt, as far as Kubernetes shows it."""
    return report.restarts if (report := _report(pod)) else earlier_pods(pod)


def creation_time(pod: Manifest) -> datetime.datetime:
    return datetime.datetime.fromisoformat(pod["metadata"]["creationTimestamp"])


def start_time(pod: Manifest) -> datetime.datetime:
    stamp = (_termination(pod) or state(pod).get("running", {})).get("startedAt")
    return datetime.datetime.fromisoformat(stamp) if stamp else creation_time(pod)


def end_time(pod: Manifest) -> datetime.datetime | None:
    stamp = _termination(pod).get("finishedAt")
    return datetime.datetime.fromisoformat(stamp) if stamp else None
