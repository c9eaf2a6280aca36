"""SeaweedFS's S3 server, which checks signatures, and a relay in front of it that makes faults."""

import contextlib
import http.client
import http.server
import json
import os
import shutil
import threading
import traceback

import boto3
import botocore.config
import botocore.exceptions

from support.beds.daemons import accepts, daemon, reserve_port, until

KEY_ID, SECRET, REGION = "TESTKEYID", "a-secret-for-the-tests", "us-east-1"


def variables(endpoint):
    """All that a process of the tests knows of AWS."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "*",
        "no_proxy": "*",
    }


@contextlib.contextmanager
def server(folder):
    """Gives boto3's client of it."""
    user = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
    actions = ["Admin", "Read", "Write", "List"]
    (folder / "users.json").write_text(json.dumps({"identities": [{**user, "actions": actions}]}))
    with contextlib.ExitStack() as cleanup:
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{x}.port{kind}": reserve_port(cleanup) for x in parts for kind in ("", ".grpc")}
        flags = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 1000,
            "volume.minFreeSpace": "1MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": folder / "filer",
            "s3.localSocket": folder / "s3",
            "s3.port.iceberg": 0,
            "s3.config": folder / "users.json",
        }
        words = [f"-{name}={value}" for name, value in flags.items()]
        client = boto3.Session(KEY_ID, SECRET, region_name=REGION).client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}),
        )

        def is_ready():
            with contextlib.suppress(botocore.exceptions.ClientError):
                return accepts(ports["s3.port"]) and client.list_buckets()

        command = [shutil.which("weed") or "weed", "server", "-s3", *words]
        process = cleanup.enter_context(daemon(command, folder / "log", is_ready))
        cleanup.callback(process.kill)
        client.create_bucket(Bucket="bucket")
        yield client


@contextlib.contextmanager
def serving(handler):
    """Gives the address of a server on loopback that takes every method to `handler.respond`."""
    methods = {f"do_{name}": handler.respond for name in ("DELETE", "GET", "HEAD", "POST", "PUT")}
    quiet = type("Handler", (handler,), {**methods, "log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), quiet) as made:
        made.handle_error = lambda *_: print(traceback.format_exc())  # Shown if the test fails.
        threading.Thread(target=made.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{made.server_port}"
        finally:
            made.shutdown()


def relay(endpoint, choose):
    """`choose(method, path)` gives None, or a fault: "refuse", "hang up" or "cut short"."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def pass_on(self, body):
            """None for a 500, which SeaweedFS may answer while it makes a bucket's volumes. The
            client should meet only the faults that the test has chosen."""
            store = http.client.HTTPConnection(endpoint[len("http://") :])
            with contextlib.closing(store):
                store.request(self.command, self.path, body, dict(self.headers))
                reply = store.getresponse()
                return None if reply.status == 500 else (reply, reply.read())

        def respond(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            fault = choose(self.command, self.path)
            if fault == "refuse":
                return self.send_error(503)
            if fault == "hang up":
                return None
            reply, answer = until(lambda: self.pass_on(body), "an answer other than 500")
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            if reply.chunked:
                self.send_header("Content-Length", len(answer))
            self.end_headers()
            return self.wfile.write(answer[: len(answer) // 2] if fault else answer)

    return serving(Relay)
