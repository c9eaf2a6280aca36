"""moto's mock of EC2, changed so that every address that it invents is 127.0.0.1."""

import collections
import contextlib
import http.client
import http.server
import json
import sys
import threading
import urllib.parse

from support.beds.daemons import accepts, daemon, reserve_port

REGION = "us-east-1"
DEBIAN = "136693071363"

_SERVER = """
import sys
from moto.ec2.models import elastic_network_interfaces as interfaces, instances
from moto.server import main

for module, name in [
    (interfaces, "random_public_ip"),
    (interfaces, "random_private_ip"),
    (instances, "random_private_ip"),
]:
    getattr(module, name)
    setattr(module, name, lambda *args, **kwargs: "127.0.0.1")
main(["-H", "127.0.0.1", "-p", sys.argv[1]])
"""


def _images():
    for number, (owner, name) in enumerate(
        (owner, f"debian-{release}-{architecture}-{date}")
        for architecture in ("amd64", "arm64")
        for owner, release, date in [
            (DEBIAN, 12, "20240101"),
            (DEBIAN, 12, "20250101"),
            (DEBIAN, 11, "20260101"),
            ("111122223333", 12, "20270101"),
        ]
    ):
        yield {"ami_id": f"ami-{number:08}", "name": name, "owner_id": owner, "public": True}


@contextlib.contextmanager
def mock(folder):
    """Gives its address."""
    (folder / "images.json").write_text(json.dumps(list(_images())))
    env = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_AMIS_PATH": str(folder / "images.json"),
        "MOTO_ENABLE_AMI_VALIDATION": "true",
        "MOTO_ENABLE_KEYPAIR_VALIDATION": "true",
        "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION": "true",
    }
    with contextlib.ExitStack() as cleanup:
        port = reserve_port(cleanup)
        command = [sys.executable, "-c", _SERVER, port]
        cleanup.enter_context(daemon(command, folder / "log", lambda: accepts(port), env))
        yield f"http://127.0.0.1:{port}"


def instances(client, *states):
    filters = [{"Name": "instance-state-name", "Values": list(states or ["running"])}]
    reservations = client.describe_instances(Filters=filters)["Reservations"]
    return [instance for reservation in reservations for instance in reservation["Instances"]]


def check_that_addresses_are_loopback(client):
    (probe,) = client.run_instances(ImageId="ami-00000000", MinCount=1, MaxCount=1)["Instances"]
    assert probe["PublicIpAddress"] == probe["PrivateIpAddress"] == "127.0.0.1"
    client.terminate_instances(InstanceIds=[probe["InstanceId"]])


class _Refusal(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(401)
        self.end_headers()
        error = b"<Error><Code>InvalidClientTokenId</Code><Message>Unknown\nkey</Message></Error>"
        self.wfile.write(b"<ErrorResponse>%s</ErrorResponse>" % error)


def refusing_endpoint():
    """An AWS that accepts no keys, where the mock accepts any."""
    return _serving(_Refusal)


def failing_at_first(endpoint, errors):
    """The mock, but that the first three calls of each of those actions get its error."""
    failures = collections.Counter()

    class Relay(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            (action,) = urllib.parse.parse_qs(body.decode())["Action"]
            failures[action] += 1
            if action in errors and failures[action] <= 3:
                error = f"<Error><Code>{errors[action]}</Code><Message>Later</Message></Error>"
                status, answer = 400, f"<Response><Errors>{error}</Errors></Response>".encode()
            else:
                mock = http.client.HTTPConnection(endpoint.removeprefix("http://"))
                with contextlib.closing(mock):
                    mock.request("POST", self.path, body, dict(self.headers))
                    reply = mock.getresponse()
                    status, answer = reply.status, reply.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

    return _serving(Relay)


@contextlib.contextmanager
def _serving(handler):
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
