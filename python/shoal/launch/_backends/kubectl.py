"""Calls `kubectl` for one job, on the same cluster whatever shell it is called from."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path

from shoal.launch._agent.files import write_json
from shoal.launch._plan import address
from shoal.launch._tools import run_tool

_REQUEST_LIMIT = "--request-timeout=60s"
# What Kubernetes gives each pod, with which it can call the API server.
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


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


@dataclasses.dataclass(frozen=True)
class Kubectl:
    """A field's name is also its key in the job's record."""

    context: str | None = None
    namespace: str | None = None
    kubeconfig: str | None = None
    # The files to merge, if there are several.
    kubeconfigs: Sequence[str] = ()

    def words(self) -> list[str]:
        """The command as the user would type it."""
        flags = {key: getattr(self, key) for key in ("kubeconfig", "context", "namespace")}
        return ["kubectl", *(f"--{key}={value}" for key, value in flags.items() if value)]

    def _variables(self) -> dict[str, str]:
        # A kuberc file changes flags' defaults, as by making `delete` ask first.
        merged = {"KUBECONFIG": os.pathsep.join(self.kubeconfigs)} if self.kubeconfigs else {}
        return {"KUBERC": "off", **merged}

    def command(self, *words: str) -> list[str]:
        """For a call that may last, which the caller starts itself."""
        variables = (f"{name}={value}" for name, value in self._variables().items())
        return ["env", *variables, *self.words(), *words]

    def run(self, *words: str, stdin: str = "") -> str:
        command = [*self.words(), _REQUEST_LIMIT, *words]
        return run_tool(command, stdin, env=os.environ | self._variables())

    def _has_contexts(self) -> bool:
        return bool(json.loads(self.run("config", "view", "-ojson")).get("contexts"))

    def pinned(self, folder: Path) -> "Kubectl":
        """With what this shell chooses spelt out. A config that it needs is written to `folder`."""
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        files = [os.path.abspath(path) for path in listed.split(os.pathsep) if os.path.exists(path)]
        if "KUBERNETES_SERVICE_HOST" in os.environ and not self._has_contexts():
            files = [_write_config_for_pod(folder / "kubeconfig")]
        if len(files) == 1:
            client = dataclasses.replace(self, kubeconfig=files[0])
        else:
            client = dataclasses.replace(self, kubeconfigs=files)
        (context,) = json.loads(client.run("config", "view", "--minify", "-ojson"))["contexts"]
        namespace = self.namespace or context["context"].get("namespace", "default")
        return dataclasses.replace(client, context=context["name"], namespace=namespace)
