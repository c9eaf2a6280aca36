"""Plays a node: answers the API server's requests for logs and `exec`, and runs pods as processes.

There is no container and no DNS. A task's name and port become a port on loopback.
"""

import base64
import collections
import hashlib
import http.server
import json
import os
import re
import ssl
import subprocess
import threading
import urllib.parse

from support.beds.daemons import PATIENCE, reserve_port

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def as_a_node_would_start_it(container, look_up):
    """The command and the variables, after Kubernetes' documented expansion."""
    env = {}

    def expand(text):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)

    for variable in container["env"]:
        source = variable.get("valueFrom")
        env[variable["name"]] = look_up(source) if source else expand(variable["value"])
    return list(map(expand, container["command"])), env


class _Requests(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        _, kind, _, pod, _ = url.path.split("/")
        if kind == "exec":
            self._exec(pod, urllib.parse.parse_qs(url.query)["command"])
            return
        self.send_response(200)
        self.end_headers()
        for line in self.server.node.log_of(pod):
            self.wfile.write(f"2026-01-01T00:00:00.000000000Z {line}\n".encode())

    def _exec(self, pod, words):
        """Over a WebSocket, each message of which starts with the number of its stream."""
        key = self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_GUID
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.protocol_version = "HTTP/1.1"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", accept)
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.end_headers()
        done = self.server.node.run_in(pod, words)
        status = {"status": "Success"}
        if done.returncode:
            causes = [{"reason": "ExitCode", "message": str(done.returncode)}]
            status = {
                "status": "Failure",
                "reason": "NonZeroExitCode",
                "details": {"causes": causes},
            }
        for stream, data in enumerate([done.stdout, done.stderr, json.dumps(status).encode()], 1):
            for start in range(0, len(data), 100):
                message = bytes([stream]) + data[start : start + 100]
                self.wfile.write(bytes([0x82, len(message)]) + message)
        self.wfile.write(b"\x88\x02\x03\xe8")  # A normal close.

    def log_message(self, *_):
        pass


class Node:
    def __init__(self, folder, cleanup):
        """`folder` has the API server's certificate, which serves the node too."""
        self._folder = folder
        # The lines of each pod that has no process, if not the usual one. A stream ends after them.
        self.logs = {}
        self._environments = {}
        self._ports = collections.defaultdict(lambda: reserve_port(cleanup))
        server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Requests))
        server.node, self.port = self, server.server_port
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "apiserver.crt", folder / "apiserver.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        cleanup.callback(server.shutdown)

    def _on_loopback(self, text):
        address = r"([a-z0-9-]+)[a-z0-9.-]*:2222\b"
        return re.sub(address, lambda m: f"127.0.0.1:{self._ports[m[1]]}", text)

    def log_of(self, pod):
        if pod in self._environments:
            return (self._folder / f"{pod}.log").read_text().split("\n")[:-1]
        return self.logs.get(pod, [f"output of {pod}"])

    def termination_message(self, pod):
        return (self._folder / f"{pod}.message").read_text()

    def start(self, pod, secret):
        """Starts the pod's container in this folder, as a process group. Gives its process."""
        name, (container,) = pod["metadata"]["name"], pod["spec"]["containers"]

        def look_up(source):
            if "secretKeyRef" in source:
                return base64.b64decode(secret["data"][source["secretKeyRef"]["key"]]).decode()
            path = source["fieldRef"]["fieldPath"]
            kind, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path).groups()
            return pod["metadata"].get(kind, {}).get(key, "")

        command, env = as_a_node_would_start_it(container, look_up)
        (message := self._folder / f"{name}.message").write_text("")
        mounted = container["terminationMessagePath"]
        command = [self._on_loopback(word).replace(mounted, str(message)) for word in command]
        env = os.environ | {variable: self._on_loopback(value) for variable, value in env.items()}
        with (self._folder / f"{name}.log").open("wb") as log:
            self._environments[name] = env
            return subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def run_in(self, pod, words):
        command, env = list(map(self._on_loopback, words)), self._environments[pod]
        return subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE)
