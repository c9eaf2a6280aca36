"""Fits a linear model to data that is spread over the hosts, with an all-reduce in each step.

Without TF_CONFIG it starts three copies of itself on this machine.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys

import numpy as np

import shoal.v1 as tf
from shoal import hosts

TRUTH = np.array([2.0, -3.0, 0.5], np.float32)
ROWS_PER_HOST = 200


def fit(me: hosts.Member) -> None:
    everyone = me.everyone
    random = np.random.default_rng(me.host.task)
    features = random.standard_normal((ROWS_PER_HOST, len(TRUTH)), np.float32)

    given = tf.placeholder(tf.float32, TRUTH.shape)
    errors = tf.reduce_sum(hosts.constant_on(me.host, features) * given, 1) - features @ TRUTH
    [gradient] = tf.gradients(tf.reduce_mean(tf.square(errors)), given)

    with me.start_session() as session:
        weights = everyone.broadcast(random.standard_normal(3, np.float32), me.master)
        for _ in range(100):
            total = everyone.all_reduce(session.run(gradient, {given: weights}))
            weights -= 0.2 * total / len(everyone.hosts)

    if copies := everyone.gather(weights, me.master):
        if not all((copy == weights).all() for copy in copies):
            sys.exit("the hosts disagree")
        print(f"{len(copies)} hosts agree on", *(f"{weight:.3f}" for weight in weights))


def start_copies(count: int) -> int:
    with contextlib.ExitStack() as held:
        # A port that is bound like this is kept from others, but a task may still listen on it.
        sockets = [held.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
        copies = []
        for index in range(count):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = {**os.environ, "TF_CONFIG": config}
            copies.append(subprocess.Popen([sys.executable, __file__], env=environment))
        return max(abs(copy.wait()) for copy in copies)


if __name__ == "__main__":
    if "TF_CONFIG" not in os.environ:
        sys.exit(start_copies(3))
    with hosts.Member(timeout=60) as member:
        fit(member)
