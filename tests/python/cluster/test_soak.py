"""Eight clients work while tasks and clients are killed, frozen and interrupted at random.

SOAK_SECONDS and SOAK_SEED choose another run; with `-s` it prints what it saw.
"""

import collections
import itertools
import json
import os
import pathlib
import random
import runpy
import signal
import statistics
import sys
import time

import pytest

import shoal.v1 as tf
from support.usage import descriptors, megabytes
from support.waiting import eventually

SECONDS = float(os.environ.get("SOAK_SECONDS", 12))
SEED = int(os.environ.get("SOAK_SEED", 1))
CLIENT = pathlib.Path(__file__).with_name("soak_client.py")
PEER_TIMEOUT = 1.5
# Buffers that are kept for reuse come and go, which a short run cannot average out.
NOISE_MEGABYTES = 8 + 300 / SECONDS
# Whether it is a task of its own, and its link. The first four are never killed.
KINDS = 2 * list(itertools.product([False, True], ["shm", "tcp"]))


class Soak:
    """Only the second ps and half of the clients are killed, so that the rest can show a leak."""

    def __init__(self, tasks):
        self.tasks = tasks
        self.random = random.Random(SEED)
        self.numbers = itertools.count()
        self.faults = collections.Counter()
        self.thaw_times = {}
        self.cluster = tasks.free_cluster(ps=2, worker=1)
        self.ps, self.master = tasks.serve(self.cluster, "ps"), tasks.serve(self.cluster, "worker")
        self.frail_ps = tasks.serve(self.cluster, "ps", 1)
        session = tasks.session(f"grpc://{self.master.address}")
        runpy.run_path(str(CLIENT))["shared_variables"]()
        session.run(tf.global_variables_initializer())
        session.close()
        self.idle_descriptors = [descriptors(each.popen.pid) for each in (self.ps, self.master)]
        self.clients = [self.start_client(*kind) for kind in KINDS]
        for client in self.clients:
            client.line_with("ready")
        self.watched = {"ps": self.ps, "master": self.master}
        for client, (is_task, link) in zip(self.clients[:4], KINDS, strict=False):
            self.watched[f"{'worker' if is_task else 'client'} on {link}"] = client

    def start_client(self, is_task, link):
        arguments = json.dumps([self.cluster, is_task, next(self.numbers)])
        return self.tasks.command(sys.executable, CLIENT, arguments, SHOAL_TRANSPORT=link)

    def processes(self):
        return [self.ps, self.frail_ps, self.master, *self.clients]

    def kill_ps(self):
        self.frail_ps.kill()
        link = self.random.choice(["shm", "tcp"])
        self.frail_ps = self.tasks.serve(self.cluster, "ps", 1, SHOAL_TRANSPORT=link)

    def kill_client(self):
        index = self.random.randrange(4, len(KINDS))
        self.clients[index].kill()
        self.clients[index] = self.start_client(*KINDS[index])

    def freeze(self):
        process = self.random.choice(self.processes())
        seconds = PEER_TIMEOUT * self.random.choice([0.1, 0.3, 0.9, 1.5])
        process.freeze()
        self.thaw_times.setdefault(process, time.monotonic() + seconds)

    def interrupt(self):
        for client in self.random.sample(self.clients, 4):
            if "ready" in client.output:
                client.popen.send_signal(signal.SIGINT)

    def thaw(self, now):
        for process, due in list(self.thaw_times.items()):
            if due <= now:
                del self.thaw_times[process]
                process.thaw()

    def run(self):
        """Returns samples of each watched process's megabytes and descriptors."""
        samples = collections.defaultdict(list)
        faults = [self.kill_ps, self.kill_client, *2 * [self.freeze, self.interrupt]]
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            for fault in self.random.sample(faults, len(faults)):
                time.sleep(self.random.uniform(0.1, 0.6))
                self.thaw(time.monotonic())
                for process in self.processes():
                    assert process.popen.poll() is None, process.output
                for name, process in self.watched.items():
                    pid = process.popen.pid
                    samples[name].append((megabytes(pid), descriptors(pid)))
                fault()
                self.faults[fault.__name__] += 1
        self.thaw(float("inf"))
        return samples

    def end_clients(self):
        """Each must complete every kind of step once more."""
        time.sleep(PEER_TIMEOUT)  # For the last freeze to have all its effects.
        outcomes = collections.Counter()
        for client in self.clients:
            eventually(lambda client=client: "ready" in client.output)
            client.popen.terminate()
        for client in self.clients:
            assert client.status() == 0, client.output
            outcomes.update(json.loads(client.line_with("outcomes").removeprefix("outcomes")))
        return outcomes


def medians_by_quarter(values):
    bounds = [len(values) * quarter // 4 for quarter in range(5)]
    return [round(statistics.median(values[a:b]), 1) for a, b in itertools.pairwise(bounds)]


@pytest.mark.parametrize("backup", ["off", "bounded"])
def test_random_faults_cause_no_hang_crash_wrong_value_or_leak(tasks, monkeypatch, backup):
    monkeypatch.setenv("SHOAL_BACKUP", backup)
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", str(PEER_TIMEOUT))
    soak = Soak(tasks)
    samples = soak.run()
    outcomes = soak.end_clients()
    print(f"\nfaults: {dict(soak.faults)}\noutcomes at the last clients: {dict(outcomes)}")
    assert outcomes["ok"] > 100 and outcomes["UnavailableError"] > 0

    usage = {
        name: [medians_by_quarter(column) for column in zip(*rows, strict=True)]
        for name, rows in samples.items()
    }
    for name, (memory, files) in usage.items():
        print(f"{name}, by quarter: {memory} MB, {files} descriptors")
    # Against the fuller of two quarters, as a process is idle while its peer is frozen.
    for name, (memory, files) in usage.items():
        assert memory[3] < max(memory[:2]) + NOISE_MEGABYTES, name
        assert files[3] <= max(files[:2]) + 8, name
    # With the clients gone, each has at most its links to the other two tasks more than at first.
    for server, idle in zip((soak.ps, soak.master), soak.idle_descriptors, strict=True):
        eventually(lambda server=server, idle=idle: descriptors(server.popen.pid) <= idle + 4)
        print(f"descriptors at rest: {idle} before, {descriptors(server.popen.pid)} after")
    assert soak.frail_ps.popen.poll() is None, soak.frail_ps.output
