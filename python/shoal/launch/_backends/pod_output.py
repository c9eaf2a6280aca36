"""Puts what a task's pods print, and what Kubernetes says of them, into the task's log here."""

import contextlib
from pathlib import Path

from shoal.launch._backends import pods
from shoal.launch._backends.kubectl import Kubectl
from shoal.launch._backends.manifests import CONTAINER, Manifest
from shoal.launch._backends.pod_log import PodLog


class PodOutput:
    """One task's. A TFJob gives a pod's name to its successor, so pods go by their uid."""

    def __init__(self, kubectl: Kubectl, path: Path) -> None:
        self._kubectl, self._path = kubectl, path
        self._logs: dict[str, PodLog] = {}
        self._reported: set[tuple[str, str]] = set()

    def say(self, text: str) -> None:
        # A full disk here must not hide the job's end.
        with contextlib.suppress(OSError), self._path.open("a") as log:
            print(f"shoal: {text}", file=log)

    def report(self, pod: Manifest, note: Manifest | None) -> None:
        """Says the note's `reason` and `message`, once for each pod and reason."""
        if note and (key := (pod["metadata"]["uid"], note["reason"])) not in self._reported:
            self._reported.add(key)
            self.say(": ".join(filter(None, [note["reason"], note.get("message")])))

    def report_ending(self, pod: Manifest) -> None:
        self.report(pod, pods.unusual_ending(pod))

    def copy(self, pod: Manifest) -> bool:
        """Returns False if the pod has ended, and some of its output has yet to come."""
        metadata, state = pod["metadata"], pods.state(pod)
        self.report(pod, pods.obstacle(pod))
        has_ended = "terminated" in state
        if "running" in state or has_ended:
            command = self._kubectl.command("logs", f"--container={CONTAINER}", metadata["name"])
            log = self._logs.setdefault(metadata["uid"], PodLog(command, self._path))
            log.follow(has_ended)
            if has_ended and not log.is_complete():
                return False
        self.report_ending(pod)
        return True

    def trouble(self, pod: Manifest) -> str:
        """Why the pod's last stream failed, if it did."""
        log = self._logs.get(pod["metadata"]["uid"])
        return log.trouble if log else ""

    def close(self) -> None:
        for log in self._logs.values():
            log.close()
