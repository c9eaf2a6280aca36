"""Kubernetes' API server, its store and its Job controller. No pod runs: a test plays the node."""

import contextlib
import http.server
import json
import shutil
import ssl
import subprocess
import threading

from support.beds.daemons import accepts, daemon, reserve_port, until


class _Logs(http.server.BaseHTTPRequestHandler):
    """The one request that the API server makes of a node here."""

    def do_GET(self):
        pod = self.path.split("/")[3]
        self.send_response(200)
        self.end_headers()
        for line in self.server.logs.get(pod, [f"output of {pod}"]):
            self.wfile.write(f"2026-01-01T00:00:00.000000000Z {line}\n".encode())

    def log_message(self, *_):
        pass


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
        node = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Logs))
        # The lines of each pod that has others than the usual one. A stream ends after the last.
        self.logs = node.logs = {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "apiserver.crt", folder / "apiserver.key")
        node.socket = context.wrap_socket(node.socket, server_side=True)
        threading.Thread(target=node.serve_forever).start()
        cleanup.callback(node.shutdown)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": node.server_port}},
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

    def finish_pod(self, host_name, status, **details):
        return self.end_pod(self.start_pod(host_name), status, **details)

    def end_pod(self, name, status, **details):
        container = {"name": "tensorflow", "state": {"terminated": {"exitCode": status, **details}}}
        phase = "Failed" if status else "Succeeded"
        self.set_status(f"pod/{name}", {"phase": phase, "containerStatuses": [container]})
        return name


@contextlib.contextmanager
def cluster(folder):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(folder, cleanup)
