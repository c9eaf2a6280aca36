"""Kubernetes' API server, its store and its Job controller. Tests say what becomes of pods."""

import contextlib
import datetime
import json
import os
import shutil
import signal
import subprocess

from support.beds.daemons import PATIENCE, accepts, daemon, reserve_port, until
from support.beds.kubelet import Node


def _now():
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


class RunningPod:
    """A pod whose command really runs."""

    def __init__(self, cluster, name):
        self._cluster, self.name, self._started = cluster, name, _now()
        pod = json.loads(cluster.kubectl("get", "pod", name, "-ojson"))
        self.process = cluster.node.start(pod, *cluster.items("secrets"))

    def kill(self):
        """Kills all its processes at once, as the kernel does when a container lacks memory."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def finish(self, **details):
        """Waits for its end, tells the API server, and gives the container's status."""
        code = self.process.wait(PATIENCE)
        status = 128 - code if code < 0 else code
        message = self._cluster.node.termination_message(self.name)
        times = {"startedAt": self._started, "finishedAt": _now()}
        self._cluster.end_pod(self.name, status, message=message, **times, **details)
        return status


class Cluster:
    def __init__(self, folder, cleanup):
        self.config = folder / "kubeconfig"
        store, peer, port = (reserve_port(cleanup) for _ in range(3))
        key, store_url = folder / "key", f"http://127.0.0.1:{store}"
        subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
        (folder / "tokens").write_text("test,admin,1,system:masters\n")
        self.port = port
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": f"{folder}/apiserver.crt",
        }
        settings = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **settings}))

        def start(program, is_ready, **flags):
            words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            command = [shutil.which(program) or program, *words]
            cleanup.enter_context(daemon(command, folder / f"{program}.log", is_ready))

        start(
            "etcd",
            lambda: accepts(store),
            data_dir=folder / "store",
            listen_client_urls=store_url,
            advertise_client_urls=store_url,
            listen_peer_urls=f"http://127.0.0.1:{peer}",
        )
        start(
            "kube-apiserver",
            lambda: accepts(port) and self.succeeds("get", "namespace", "default"),
            etcd_servers=store_url,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            kubelet_preferred_address_types="InternalIP",
            # It then passes a WebSocket on to the node, which need not speak SPDY.
            feature_gates="TranslateStreamCloseWebsocketRequests=false",
            secure_port=port,
            cert_dir=folder,
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_cluster_ip_range="10.0.0.0/24",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_account_issuer=server["server"],
        )
        start(
            "kube-controller-manager",
            lambda: self.succeeds("get", "serviceaccount", "default"),
            kubeconfig=self.config,
            secure_port=0,
            leader_elect="false",
            controllers="job,serviceaccount,garbagecollector,resourcequota",
        )
        self._add_node(folder, cleanup)

    def _add_node(self, folder, cleanup):
        self.node = Node(folder, cleanup)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.node.port}},
        }
        self.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": status}
        )

    def _run(self, words, stdin=""):
        command = ["kubectl", f"--kubeconfig={self.config}", *words]
        command.append(f"--cache-dir={self.config.parent}/cache")
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def succeeds(self, *words):
        return self._run(words).returncode == 0

    def kubectl(self, *words, stdin=""):
        done = self._run(words, stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, item):
        self.kubectl("create", "-f", "-", stdin=json.dumps(item))

    def items(self, kinds, selector="shoal/job"):
        return json.loads(self.kubectl("get", kinds, "-l", selector, "-ojson"))["items"]

    def set_status(self, item, status):
        patch = json.dumps({"status": status})
        self.kubectl("patch", item, "--subresource=status", "--type=merge", "-p", patch)

    def define_tfjobs(self, cleanup):
        """Makes the kind known. There is no operator."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
        self.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": "tfjobs.kubeflow.org"},
                "spec": {
                    "group": "kubeflow.org",
                    "scope": "Namespaced",
                    "names": {"kind": "TFJob", "plural": "tfjobs"},
                    "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
                },
            }
        )
        cleanup.callback(self.kubectl, "delete", "crd", "tfjobs.kubeflow.org")
        until(lambda: self.succeeds("get", "tfjobs"))

    def create_replica(self, role):
        """Makes the first pod of that role for the one TFJob, as the operator would."""
        (job,) = self.items("tfjobs")
        pod = job["spec"]["tfReplicaSpecs"][role]["template"]
        name = f"{job['metadata']['name']}-{role.lower()}-0"
        pod["metadata"]["name"] = pod["spec"]["hostname"] = name
        pod["metadata"]["labels"]["training.kubeflow.org/replica-index"] = "0"
        pod["spec"]["restartPolicy"] = "Never"
        counts = {x.lower(): spec["replicas"] for x, spec in job["spec"]["tfReplicaSpecs"].items()}
        if sum(counts.values()) > 1:
            address = job["metadata"]["name"] + "-{}-{}.default.svc:2222"
            cluster = {x: [address.format(x, i) for i in range(n)] for x, n in counts.items()}
            config = json.dumps({"cluster": cluster, "task": {"type": role.lower(), "index": 0}})
            pod["spec"]["containers"][0]["env"].append({"name": "TF_CONFIG", "value": config})
        self.create({"apiVersion": "v1", "kind": "Pod", **pod})

    def pending_pod(self, host_name):
        def find():
            pods = (pod for pod in self.items("pods") if pod["spec"]["hostname"] == host_name)
            return next((pod for pod in pods if pod["status"]["phase"] == "Pending"), None)

        return until(find, f"a pod for {host_name}")

    def start_pod(self, host_name):
        """As if it ran on the node. Gives its name."""
        name = self.pending_pod(host_name)["metadata"]["name"]
        self.create(
            {
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": name},
                "target": {"name": "n1"},
            }
        )
        container = {"name": "tensorflow", "state": {"running": {}}}
        self.set_status(f"pod/{name}", {"phase": "Running", "containerStatuses": [container]})
        return name

    def run_pod(self, host_name, cleanup):
        pod = RunningPod(self, self.start_pod(host_name))
        cleanup.callback(pod.kill)
        return pod

    def evict(self, name):
        """As `kubectl drain` does. The node has yet to end the pod."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/default/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))

    def finish_pod(self, host_name, status, **details):
        return self.end_pod(self.start_pod(host_name), status, **details)

    def end_pod(self, name, status, **details):
        container = {"name": "tensorflow", "state": {"terminated": {"exitCode": status, **details}}}
        phase = "Failed" if status else "Succeeded"
        self.set_status(f"pod/{name}", {"phase": phase, "containerStatuses": [container]})
        return name


def assert_nothing_is_left(cluster):
    assert not cluster.items("jobs,services,secrets")
    until(lambda: not cluster.items("pods"), "the pods to go")


@contextlib.contextmanager
def cluster(folder):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(folder, cleanup)
