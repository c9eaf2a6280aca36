"""Whom a task without a token serves: its own user, and the other hosts of its cluster spec."""

import json
import sys

import pytest

from support.name_server import NameServer

OTHER_USER = 54321
TOKEN = "correct horse"

# Tries each way into a task, and prints what came of them.
KNOCK = """
import contextlib, io, os, socket
import grpc
from shoal import remote
from shoal._cli import status, stop
address, user, ways = args
channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
# Another user may be unable to read the interpreter's files, so all is loaded first.
one = tf.constant(1)
tf.Session().run(one)
status.argparse.ArgumentParser().format_help()
if user is not None:
    os.setuid(user)

def command(module, *flags):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        if module.main([address, "--timeout", "60", *flags]) != 0:
            raise RuntimeError(errors.getvalue())

def call(method):
    try:
        channel.unary_unary(method)(b"", timeout=60)
    except grpc.RpcError as error:
        raise RuntimeError(f"{error.code().name}: {error.details()}")

attempts = {
    "step": lambda: tf.Session("grpc://" + address).run(one),
    "remote": lambda: remote.Client(address),
    "status": lambda: command(status, "--json"),
    "grpc master": lambda: call("/tensorflow.MasterService/Reset"),
    "grpc worker": lambda: call("/tensorflow.WorkerService/GetStatus"),
    "stop": lambda: command(stop),
}
outcomes = {}
for way in ways:
    try:
        attempts[way]()
        outcomes[way] = "served"
    except Exception as error:
        outcomes[way] = f"{type(error).__name__}: {error}"
print("outcomes", json.dumps(outcomes))
"""
GRPC = ["grpc master", "grpc worker"]
WAYS = ["step", "remote", "status", *GRPC, "stop"]


def knock(tasks, address, ways=WAYS, user=None, **where):
    line = tasks.program(KNOCK, address, user, ways, **where).line_with("outcomes {")
    return json.loads(line.removeprefix("outcomes"))


def assert_served(outcomes):
    assert outcomes == dict.fromkeys(outcomes, "served")


def assert_refused(outcomes, seen):
    for way, outcome in outcomes.items():
        assert f"a caller at {seen}," in outcome, (way, outcome)
        assert f"SHOAL_ALLOW_HOSTS={seen} " in outcome
        assert ("SHOAL_TOKEN" in outcome) == (way not in GRPC)
        if way not in ("status", "stop"):
            assert "PERMISSION_DENIED" in outcome or "PermissionDeniedError" in outcome


def at(ip, port=2222):
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


@pytest.mark.parametrize("family", ["ip", "ipv6"])
def test_only_the_hosts_of_the_cluster_spec_get_in(tasks, network, family):
    hosts = [network.add_host(ipv6=True) for _ in range(3)]
    ps_ip, worker_ip, strangers_ip = (getattr(host, family) for host in hosts)
    cluster = {"ps": [at(ps_ip)], "worker": [at(worker_ip)]}
    ps = tasks.serve(cluster, "ps", host=hosts[0])
    tasks.serve(cluster, "worker", host=hosts[1])
    assert_refused(knock(tasks, ps.address, host=hosts[2]), strangers_ip)
    assert strangers_ip in ps.line_with("closed a connection")
    assert_served(knock(tasks, ps.address, host=hosts[1]))
    assert ps.status() == 0


@pytest.mark.parametrize(
    ("setting", "served"),
    [
        ({"SHOAL_ALLOW_HOSTS": "192.0.2.0/30"}, WAYS),
        ({"SHOAL_ALLOW_HOSTS": "192.0.2.4/30"}, []),
        ({"SHOAL_ALLOW_GRPC": "192.0.2.2"}, GRPC),
    ],
)
def test_a_list_of_networks_lets_a_stranger_in(tasks, network, setting, served):
    home, away = network.add_host(), network.add_host()
    ps = tasks.serve({"ps": [at(home.ip)]}, "ps", host=home, **setting)
    outcomes = knock(tasks, ps.address, host=away)
    assert [way for way in WAYS if outcomes[way] == "served"] == served


def test_a_token_lets_a_stranger_in(tasks, network):
    home, away = network.add_host(), network.add_host()
    ps = tasks.serve({"ps": [at(home.ip)]}, "ps", host=home, SHOAL_TOKEN=TOKEN)
    ways = [way for way in WAYS if way not in GRPC]
    assert_served(knock(tasks, ps.address, ways, host=away, SHOAL_TOKEN=TOKEN))


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1", "192.0.2.1", "2001:db8::1"])
def test_another_user_of_the_host_is_refused(tasks, network_with_users, ip):
    host = network_with_users.add_host(ipv6=True)
    ps = tasks.serve({"ps": [at(ip)]}, "ps", host=host)
    outcomes = knock(tasks, ps.address, user=OTHER_USER, host=host)
    assert_refused(outcomes, ip)
    assert f"another user ({OTHER_USER})" in outcomes["step"]
    assert_served(knock(tasks, ps.address, host=host))


def test_another_user_gets_in_by_a_list_that_covers_it(tasks, network_with_users):
    host = network_with_users.add_host()
    ps = tasks.serve({"ps": ["localhost:0"]}, "ps", host=host, SHOAL_ALLOW_HOSTS="localhost")
    assert_served(knock(tasks, ps.address, user=OTHER_USER, host=host))


@pytest.mark.parametrize("hosts", ["", "localhost"])
def test_grpc_despite_a_token_is_for_the_tasks_own_user(tasks, network_with_users, hosts):
    host = network_with_users.add_host()
    settings = {"SHOAL_TOKEN": TOKEN, "SHOAL_ALLOW_GRPC": "localhost", "SHOAL_ALLOW_HOSTS": hosts}
    ps = tasks.serve({"ps": ["127.0.0.1:0"]}, "ps", host=host, **settings)
    assert_served(knock(tasks, ps.address, GRPC, host=host))
    outcomes = knock(tasks, ps.address, GRPC, user=OTHER_USER, host=host)
    assert [outcome == "served" for outcome in outcomes.values()] == [bool(hosts)] * 2


STOCK_CLIENT = """
import sys, tensorflow.compat.v1 as tf
try:
    tf.Session(sys.argv[1]).list_devices()
except tf.errors.OpError as error:
    print("outcome", type(error).__name__, " ".join(error.message.split()))
"""


def test_a_stock_client_is_told_why_it_is_refused(tasks, network, oracle_python):
    home, away = network.add_host(), network.add_host()
    ps = tasks.serve({"ps": [at(home.ip)]}, "ps", host=home)
    command = (oracle_python, "-c", STOCK_CLIENT, f"grpc://{ps.address}")
    outcome = tasks.command(*command, host=away, PYTHONPATH="").line_with("outcome")
    assert_refused({"grpc master": outcome}, away.ip)


HANG_UP = """
import os, socket, sys
os.setuid(int(sys.argv[1]))
with socket.socket() as connection:
    connection.connect(("127.0.0.1", 2222))
    connection.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
"""


def test_a_closed_socket_does_not_pass_for_roots(tasks, network_with_users):
    host = network_with_users.add_host()
    ps = tasks.serve({"ps": ["127.0.0.1:2222"]}, "ps", host=host)
    ps.freeze()
    assert tasks.command(sys.executable, "-c", HANG_UP, OTHER_USER, host=host).status() == 0
    ps.thaw()
    assert "an unknown user" in ps.line_with("closed a connection")


WORKER = """
cluster, task = args
server = tf.train.Server(cluster, "worker", task)
with tf.device("/job:ps/task:0"):
    answer = tf.constant(21) * 2
try:
    print("outcome", tf.Session(server.target).run(answer))
except tf.errors.OpError as error:
    print("outcome", type(error).__name__, error.message)
"""


def test_a_host_is_admitted_by_the_address_in_the_spec_though_it_prefers_another(tasks, network):
    home, away = network.add_host(), network.add_host()
    network.add_address(away, "192.0.2.99")
    cluster = {"ps": [at(home.ip)], "worker": [at("192.0.2.99")]}
    tasks.serve(cluster, "ps", host=home)
    assert tasks.program(WORKER, cluster, 0, host=away).line_with("outcome") == "outcome 42"


class NamedCluster:
    """A ps whose workers have names, and hosts for them. Only the ps's own name resolves yet."""

    def __init__(self, tasks, network, folder, *workers):
        self._tasks = tasks
        home, *others = (network.add_host() for _ in range(3))
        self.names = NameServer(tasks, home, folder)
        self.names.update({"ps.test": home.ip})
        self.hosts = [self.names.serving(host) for host in others]
        self.spec = {"ps": [at("ps.test")], "worker": [at(name) for name in workers]}
        self.address = at(home.ip)
        # Look-ups get half of this time, and a caller that is told to retry logs that after 2 s.
        tasks.serve(self.spec, "ps", host=self.names.serving(home), SHOAL_PEER_TIMEOUT="3")

    def worker(self, task, host):
        return self._tasks.program(WORKER, self.spec, task, host=host)


def test_a_name_may_resolve_late(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "w0.test")
    worker = cluster.worker(0, cluster.hosts[0])
    assert "'w0.test' does not resolve there yet" in worker.line_with("is waiting for")
    cluster.names.update({"w0.test": cluster.hosts[0].ip})
    assert worker.line_with("outcome") == "outcome 42"


def test_a_stock_task_is_kept_waiting_for_its_name(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "w0.test")
    caller = tasks.program(KNOCK, cluster.address, None, ["grpc worker"], host=cluster.hosts[0])
    # More than its connection alone can have caused.
    for _ in range(12):
        cluster.names.await_question("w0.test")
    cluster.names.update({"w0.test": cluster.hosts[0].ip})
    assert caller.line_with("outcomes") == 'outcomes {"grpc worker": "served"}'


def test_a_stranger_does_not_wait_for_a_name_that_is_late(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "w0.test")
    stranger = cluster.hosts[0]
    assert_refused(knock(tasks, cluster.address, ["step"], host=stranger), stranger.ip)


def test_a_name_may_move_even_after_its_task_has(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "w0.test")
    old, new = cluster.hosts
    cluster.names.update({"w0.test": old.ip})
    assert cluster.worker(0, old).line_with("outcome") == "outcome 42"
    moved = cluster.worker(0, new)
    assert f"a caller at {new.ip}" in moved.line_with("is waiting for")
    cluster.names.update({"w0.test": new.ip})
    assert moved.line_with("outcome") == "outcome 42"
    assert_refused(knock(tasks, cluster.address, ["step"], host=old), old.ip)


def test_a_worker_that_is_seen_at_another_address_is_told_so(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "w0.test")
    cluster.names.update({"w0.test": "198.51.100.7"})
    outcome = cluster.worker(0, cluster.hosts[0]).line_with("outcome")
    assert_refused({"step": outcome}, cluster.hosts[0].ip)


def test_look_ups_are_cached_and_a_slow_one_holds_up_nobody_else(tasks, network, tmp_path):
    cluster = NamedCluster(tasks, network, tmp_path, "a-slow.test", "w1.test")
    waiting, listed = cluster.hosts
    cluster.names.update({"a-slow.test": None, "w1.test": listed.ip})
    slow = cluster.worker(0, waiting)
    cluster.names.await_question("a-slow.test")
    assert cluster.worker(1, listed).line_with("outcome") == "outcome 42"
    assert "outcome" not in slow.output
    slow.kill()
    before = cluster.names.questions("w1.test")
    assert_served(knock(tasks, cluster.address, ["remote"] * 50, host=listed))
    assert cluster.names.questions("w1.test") - before < 10
