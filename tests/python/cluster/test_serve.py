"""shoal-server and `shoal serve`: flags, configuration, signals and the port."""

import contextlib
import ipaddress
import json
import os
import random
import signal
import socket
import struct
from pathlib import Path

import pytest

import shoal
import shoal.v1 as tf

ALONE = {"ps": ["localhost:0"]}


def doubles(tasks, address):
    x = tf.placeholder(tf.int32, [])
    return tasks.session(f"grpc://{address}").run(x * 2, {x: 21}) == 42


def listening_hosts(process):
    """The addresses on which `process` listens, by the kernel's own account."""
    folder = Path(f"/proc/{process.popen.pid}")
    sockets = {os.readlink(descriptor) for descriptor in (folder / "fd").iterdir()}
    hosts = set()
    for table in folder.glob("net/tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                words = struct.iter_unpack(">I", bytes.fromhex(row[1].partition(":")[0]))
                packed = b"".join(struct.pack("=I", word) for (word,) in words)
                hosts.add(str(ipaddress.ip_address(packed)))
    return hosts


def test_serves_the_task_of_tf_config(tasks, link):
    config = {
        "cluster": {"ps": ["localhost:1", "localhost:0"]},
        "task": {"type": "ps", "index": 1},
        "environment": "cloud",
    }
    server = tasks.command("shoal", "serve", TF_CONFIG=json.dumps(config))
    line = server.line_with("serving")
    assert line.startswith("serving /job:ps/task:1 at grpc://localhost:")
    assert Path(f"/proc/{server.popen.pid}/exe").resolve().name == "shoal-server"
    assert doubles(tasks, line.partition("grpc://")[2])


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ALONE).encode(),
        json.dumps(ALONE, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"cluster": ALONE, "task": {"type": "worker", "index": 7}}).encode(),
        json.dumps({"cluster": {"0": "localhost:1"}, **ALONE}).encode(),
    ],
    ids=["plain", "bom-and-crlf", "tf-config", "job-named-cluster"],
)
def test_reads_a_cluster_file(tasks, tmp_path, content):
    path = tmp_path / "my cluster.json"
    path.write_bytes(content)
    server = tasks.command("shoal-server", "--cluster", path, "--job", "ps")
    assert "/job:ps/task:0" in server.line_with("serving")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", ["TF_CONFIG", "--cluster"]),
        ("{'cluster': {}}", ["TF_CONFIG", "JSON"]),
        ("[1]", ["TF_CONFIG"]),
        ({"task": {"type": "ps", "index": 0}}, ["TF_CONFIG", "cluster"]),
        ({"cluster": ALONE}, ["TF_CONFIG", "task"]),
        ({"cluster": ALONE, "task": {"type": "ps", "index": "first"}}, ["index"]),
        ({"cluster": ALONE, "task": {"type": "ps", "index": 1}}, ["ps", "1"]),
        ({"cluster": ALONE, "task": {"type": "chief", "index": 0}}, ["chief"]),
        ({"cluster": {"ps": ["localhost"]}, "task": {"type": "ps", "index": 0}}, ["no port"]),
        ({"cluster": {"ps": [2222]}, "task": {"type": "ps", "index": 0}}, ["ps"]),
    ],
)
def test_a_bad_tf_config_is_explained(tasks, config, words):
    text = config if isinstance(config, str) else json.dumps(config)
    server = tasks.command("shoal-server", TF_CONFIG=text)
    assert server.status() == 2
    assert all(word in server.output for word in words), server.output


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--cluster", json.dumps(ALONE)], "--job"),
        (["--job", "ps"], "--cluster"),
        (["--cluster", "missing.json", "--job", "ps"], "missing.json"),
        (["--cluster", "/", "--job", "ps"], "directory"),
        (["--cluster", '{"ps": ', "--job", "ps"], "JSON"),
        (["--cluster", json.dumps(ALONE), "--job", "ps", "--task", "one"], "--task"),
        (["--cluster", json.dumps(ALONE), "--job", "ps", "--task", "-1"], "-1"),
        (["--port", "1"], "--port"),
    ],
)
def test_bad_flags_are_explained(tasks, flags, text):
    server = tasks.command("shoal-server", *flags)
    assert server.status() == 2
    assert text in server.output


def test_a_bad_transport_is_explained(tasks, monkeypatch):
    monkeypatch.setenv("SHOAL_TRANSPORT", "rdma")
    with pytest.raises(tf.errors.InvalidArgumentError, match="SHOAL_TRANSPORT is 'rdma'"):
        tasks.here(ALONE, "ps")


def test_version(tasks):
    server = tasks.command("shoal", "serve", "--version")
    assert server.status() == 0
    assert server.output == f"shoal-server {shoal.__version__}\n"


def test_a_port_in_use_is_named(tasks):
    address = tasks.serve(ALONE, "ps").address
    taken = {"ps": [address]}
    second = tasks.command("shoal-server", "--cluster", json.dumps(taken), "--job", "ps")
    assert second.status() == 1
    assert f"{address}: Address already in use" in second.output
    with pytest.raises(tf.errors.UnknownError, match=address):
        tasks.here(taken, "ps")
    assert doubles(tasks, address)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(tasks, link, number):
    server = tasks.serve(tasks.free_cluster(ps=1), "ps")
    assert doubles(tasks, server.address)
    server.popen.send_signal(number)
    assert server.status() == 0
    assert doubles(tasks, tasks.serve({"ps": [server.address]}, "ps").address)


def test_garbage_on_the_port_costs_only_its_connection(tasks, link):
    server = tasks.serve({"ps": ["127.0.0.1:0"]}, "ps")
    counter = tf.Variable(0)
    count = counter.assign_add(1)
    session = tasks.session(f"grpc://{server.address}")
    session.run(counter.initializer)
    garbage = [
        (b"GET / HTTP/1.1\r\n\r\n", "does not speak Shoal's protocol"),
        # It starts as HTTP/2, so it is gRPC that drops it, without a log line.
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 64, None),
        (random.Random(1).randbytes(4096), "does not speak Shoal's protocol"),
    ]
    port = int(server.address.rpartition(":")[2])
    for done, (message, logged) in enumerate(garbage):
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(message)
            with contextlib.suppress(ConnectionResetError):
                assert b"" in (connection.recv(4096) for _ in range(100))
        if logged:
            server.line_with(logged)
        assert session.run(count) == done + 1


def test_a_loopback_address_listens_on_loopback_only(tasks):
    assert listening_hosts(tasks.serve({"ps": ["127.0.0.1:0"]}, "ps")) == {"127.0.0.1"}
    assert {"127.0.0.1"} <= listening_hosts(tasks.serve(ALONE, "ps")) <= {"127.0.0.1", "::1"}


def test_any_other_address_listens_on_all_interfaces(tasks):
    server = tasks.serve({"ps": ["ps0.invalid:0"]}, "ps")
    assert listening_hosts(server) in ({"::"}, {"0.0.0.0"})
    assert doubles(tasks, server.address.replace("ps0.invalid", "127.0.0.1"))


def test_ipv6(tasks, link):
    flags = "--cluster", '{"ps": ["[::1]:0"]}', "--job", "ps"
    server = tasks.command("shoal-server", *flags)
    interfaces = Path("/proc/net/if_inet6")
    if interfaces.exists() and f"{1:032x}" in interfaces.read_text():
        address = server.served_address()
        assert address.startswith("[::1]:")
        assert listening_hosts(server) == {"::1"}
        assert doubles(tasks, address)
    else:
        assert server.status() == 1
        assert "could not listen on [::1]:0" in server.output
