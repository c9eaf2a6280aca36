"""Real processes for the tests of this folder."""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import threading
import warnings

import pytest

import shoal.v1 as tf
from support.namespaces import Network, NoNamespaces

PATIENCE = 60


class Process:
    """A child whose standard output and error are read as one stream."""

    def __init__(self, command, env):
        self.popen = subprocess.Popen(
            command,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.output = ""
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.popen.stdout as stream:
            for line in stream:
                self.output += line
                self._lines.put(line)
        self._lines.put(None)

    def line_with(self, text):
        """Waits for the next line that holds `text`."""
        while (line := self._lines.get(timeout=PATIENCE)) is not None:
            if text in line:
                return line.strip()
        raise AssertionError(f"the process ended without printing {text!r}:\n{self.output}")

    def served_address(self):
        return self.line_with("serving").partition("grpc://")[2]

    def status(self):
        """Waits for the process to end."""
        status = self.popen.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return status

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Tasks:
    """Starts tasks, and ends them all after the test."""

    def __init__(self, cleanup):
        self._cleanup = cleanup

    def free_cluster(self, host="127.0.0.1", **sizes):
        """Addresses that nobody else is given while the test runs, yet a task can bind."""
        cluster = {job: [] for job in sizes}
        for job, size in sizes.items():
            for _ in range(size):
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                holder = self._cleanup.enter_context(socket.socket(family))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.bind((host, 0))
                name = f"[{host}]" if ":" in host else host
                cluster[job].append(f"{name}:{holder.getsockname()[1]}")
        return cluster

    def command(self, *command, host=None, **env):
        """Starts a process: here, or on a host of the `network` fixture."""
        process = Process([str(word) for word in (*(host.prefix if host else ()), *command)], env)
        self._cleanup.callback(process.kill)
        return process

    def program(self, source, *arguments, **where):
        """Runs `source` under `shoal run`. It finds `tf`, and its arguments in `args`."""
        prelude = "import json, sys, tensorflow as tf\nargs = json.loads(sys.argv[1])\n"
        return self.command("shoal", "run", "-c", prelude + source, json.dumps(arguments), **where)

    def serve(self, cluster, job, task=0, **where):
        """A shoal-server, once it is serving. Its `address` has the port that it bound."""
        process = self.command(
            "shoal-server", "--cluster", json.dumps(cluster), "--job", job, "--task", task, **where
        )
        process.address = process.served_address()
        return process

    def here(self, cluster, job, task=0):
        """A server in the test's own process."""
        server = tf.train.Server(cluster, job_name=job, task_index=task)
        self._cleanup.callback(server.stop)
        return server

    def session(self, target):
        config = tf.ConfigProto(operation_timeout_in_ms=PATIENCE * 1000)
        session = tf.Session(target, config=config)
        self._cleanup.callback(session.close)
        return session


@pytest.fixture
def tasks(monkeypatch):
    for name in ("TF_CONFIG", "SHOAL_TRANSPORT", "SHOAL_PEER_TIMEOUT", "SHOAL_LOG"):
        monkeypatch.delenv(name, raising=False)
    with contextlib.ExitStack() as cleanup:
        yield Tasks(cleanup)


@pytest.fixture(params=["shared-memory", "tcp"])
def link(request, tasks, monkeypatch):
    """The link between processes, in the test and in all that it starts."""
    if request.param == "tcp":
        monkeypatch.setenv("SHOAL_TRANSPORT", "tcp")
    return request.param


@pytest.fixture
def pair(tasks, link):
    """A cluster, its ps process, and a session of its worker, which is in this process."""
    cluster = tasks.free_cluster(ps=1, worker=1)
    return cluster, tasks.serve(cluster, "ps"), tasks.session(tasks.here(cluster, "worker").target)


@contextlib.contextmanager
def private_network(**options):
    with contextlib.ExitStack() as cleanup:
        try:
            yield Network(cleanup, **options)
        except NoNamespaces as error:
            reason = f"NOT TESTED: network namespaces cannot be made here ({error})"
            warnings.warn(reason, stacklevel=1)
            pytest.skip(reason)


@pytest.fixture
def network():
    """A private network: `tasks.serve(..., host=network.add_host())`."""
    with private_network() as made:
        yield made


@pytest.fixture
def network_with_users():
    """The same, on whose hosts a program may call `os.setuid`."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with private_network(has_users=True) as made:
        yield made
