"""Counts the pods that a task has lost. Kubernetes counts them too, but never forgives one."""

from shoal.launch._agent.keeper import restarts_used
from shoal.launch._backends import pods
from shoal.launch._backends.manifests import Manifest


class Succession:
    """One task's pods, which may have been deleted since they were last seen."""

    def __init__(self, first: Manifest, forgive_after: float) -> None:
        self._forgive_after = forgive_after
        self._seen = {first["metadata"]["uid"]}
        self.latest = first
        # The replacements that count against --max-restarts.
        self.used = 0
        # The task's restarts that the latest pod does not know of.
        self.untold_restarts = 0

    def see(self, pod: Manifest) -> Manifest | None:
        """Takes the pods oldest first. For a new one, gives the pod that it has replaced."""
        uid, lost = pod["metadata"]["uid"], self.latest
        if uid == lost["metadata"]["uid"]:
            self.latest = pod
        if uid in self._seen:
            return None
        self._seen.add(uid)
        self.latest = pod
        life = (pods.end_time(lost) or pods.creation_time(pod)) - pods.start_time(lost)
        self.used = restarts_used(self.used, life.total_seconds(), self._forgive_after)
        self.untold_restarts += max(pods.restarts(lost) + 1 - pods.earlier_pods(pod), 0)
        return lost
