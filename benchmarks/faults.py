"""Measures how soon Shoal notices a fault, and how soon it works again, with default settings.

    shoal run benchmarks/faults.py

It prints the median and the worst of each case. There is no ratio to stock TensorFlow, which in
most of these cases waits for ever.
"""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

import tensorflow.compat.v1 as tf
from workloads import PS, free_addresses

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests" / "python"))
from support.namespaces import Network, NoNamespaces

Times = Iterator[tuple[str, float]]
Cluster = dict[str, list[str]]

# Says when its step fails, and when a new session has an answer.
RECOVERING_WORKER = """
import json, sys, tensorflow.compat.v1 as tf
server = tf.train.Server(json.loads(sys.argv[1]), "worker", 0)
with tf.device("/job:ps"):
    queue = tf.FIFOQueue(1, tf.int32)
session = tf.Session(server.target)
print(session.run(queue.size()), flush=True)
try:
    session.run(queue.dequeue())
except tf.errors.UnavailableError:
    print("failed", flush=True)
print(tf.Session(server.target).run(queue.size()), flush=True)
"""


def start(cleanup: contextlib.ExitStack, *command: str, **env: str) -> subprocess.Popen[str]:
    """Returns once the process has printed a line."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    assert process.stdout.readline()
    return process


def ps_command(cluster: Cluster) -> list[str]:
    return ["shoal-server", "--cluster", json.dumps(cluster), "--job", "ps", "--task", "0"]


def seconds(action: Callable[[], object]) -> float:
    begin = time.perf_counter()
    action()
    return time.perf_counter() - begin


class Pair:
    """A ps in another process, and a worker in this one with a step that will wait on it."""

    def __init__(self, cleanup: contextlib.ExitStack, link: str) -> None:
        ps, worker = free_addresses(2)
        command = ps_command({"ps": [ps], "worker": [worker]})
        self.start_ps = lambda: start(cleanup, *command, SHOAL_TRANSPORT=link)
        self.ps = self.start_ps()
        server = tf.train.Server({"ps": [ps], "worker": [worker]}, "worker", 0)
        cleanup.callback(server.stop)
        with tf.Graph().as_default() as graph, tf.device(PS):
            queue = tf.FIFOQueue(1, tf.int32)
            self.size, self.dequeue = queue.size(), queue.dequeue()
        self.new_session = lambda: cleanup.enter_context(
            contextlib.closing(tf.Session(server.target, graph))
        )
        self.session = self.new_session()
        self.session.run(self.size)

    def seconds_to_error(self, number: int) -> float:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            step = pool.submit(self.session.run, self.dequeue)
            time.sleep(0.1)
            taken = seconds(lambda: (self.ps.send_signal(number), step.exception()))
        assert isinstance(step.exception(), tf.errors.UnavailableError)
        return taken


def kill(cleanup: contextlib.ExitStack, link: str) -> Times:
    pair = Pair(cleanup, link)
    yield "kill, to the error", pair.seconds_to_error(signal.SIGKILL)
    pair.ps.wait()
    yield (
        "restart, to a new session's first step",
        seconds(lambda: (pair.start_ps(), pair.new_session().run(pair.size))),
    )


def freeze(cleanup: contextlib.ExitStack, link: str) -> Times:
    yield "freeze, to the error", Pair(cleanup, link).seconds_to_error(signal.SIGSTOP)


def interrupt(cleanup: contextlib.ExitStack, link: str) -> Times:
    pair = Pair(cleanup, link)
    sent = []

    def send() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.11, send).start()
    with contextlib.suppress(KeyboardInterrupt):
        pair.session.run(pair.dequeue)
    yield "Ctrl-C, to KeyboardInterrupt", time.perf_counter() - sent[0]


def cut(cleanup: contextlib.ExitStack, link: str) -> Times:
    network = Network(cleanup)
    far, near = network.add_host(), network.add_host()
    cluster = {"ps": [f"{far.ip}:2222"], "worker": [f"{near.ip}:2222"]}
    start(cleanup, *far.prefix, *ps_command(cluster), SHOAL_LOG="error")
    program = [sys.executable, "-c", RECOVERING_WORKER, json.dumps(cluster)]
    worker = start(cleanup, *near.prefix, *program, SHOAL_LOG="error", SHOAL_TRANSPORT=link)

    def expect(line: str) -> None:
        assert worker.stdout.readline().strip() == line

    yield "cut, to the error", seconds(lambda: (network.cut(far), expect("failed")))
    time.sleep(2.5)
    yield "heal, to a new session's first step", seconds(lambda: (network.heal(far), expect("0")))


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    both = ["shm", "tcp"]
    cases = [(kill, both, 15), (interrupt, both, 15), (freeze, both, 3), (cut, ["tcp"], 3)]
    for case, links, repeats in cases:
        for link in links:
            times: dict[str, list[float]] = {}
            try:
                for _ in range(repeats):
                    with contextlib.ExitStack() as cleanup:
                        for name, taken in case(cleanup, link):
                            times.setdefault(name, []).append(1e3 * taken)
            except NoNamespaces as error:
                print(f"{case.__name__}: not measured, for want of network namespaces ({error})")
            for name, values in times.items():
                median = statistics.median(values)
                print(f"{name:40} {link}  median {median:8.1f} ms  worst {max(values):8.1f} ms")


if __name__ == "__main__":
    main()
