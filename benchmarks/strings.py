"""Times a million short strings on their way from Python to a ps and back, under two runners.

    python benchmarks/strings.py --peer "old-env/bin/shoal run" --ours "shoal run" [--tcp]

A step feeds distinct strings of 8 to 13 bytes, passes them through the ps and fetches them.
Checking and freeing the result are not timed. The target is for a peer that is Shoal 0.1.0: it
exits 1 unless a step takes at most a third of the peer's time. TensorFlow can be the peer too.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
from typing import Any

COUNT = 1_000_000
TARGET = 3.0


def time_step() -> float:
    # The program that compares the runners has neither of these.
    import numpy as np
    import tensorflow.compat.v1 as tf
    from workloads import PS, median_seconds, worker_session

    words = np.array([b"user-%03d" % i + b"x" * (i % 3) for i in range(COUNT)], object)
    fed = tf.placeholder(tf.string, [None])
    with tf.device(PS):
        # No optimizer removes a reshape to a shape that it cannot know.
        shape = tf.placeholder(tf.int32, [2])
        passed = tf.reshape(fed, shape)
    results: list[Any] = []

    def check_and_change() -> None:
        if results:
            assert (results.pop().ravel() == words).all()
        words[:2] = words[1], words[0]

    with worker_session() as session:
        feeds = {fed: words, shape: [1000, -1]}
        seconds, _ = median_seconds(
            lambda: results.append(session.run(passed, feeds)), check_and_change
        )
    check_and_change()
    return float(seconds)


def milliseconds_under(runner: str, tcp: bool) -> float:
    env = {**os.environ, "RUNNER": runner, **({"SHOAL_TRANSPORT": "tcp"} if tcp else {})}
    command = [*shlex.split(runner), __file__, "--step"]
    output = subprocess.check_output(command, env=env, text=True, timeout=600)
    return float(output.splitlines()[-1]) * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the command that runs a program")
    parser.add_argument("--ours", default="shoal run")
    parser.add_argument("--tcp", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    print(f"{'peer ms':>10}{'ours ms':>10}{'ratio':>8}")
    ratios = []
    for _ in range(args.rounds):
        peer, ours = (milliseconds_under(runner, args.tcp) for runner in (args.peer, args.ours))
        ratios.append(peer / ours)
        print(f"{peer:>10.1f}{ours:>10.1f}{ratios[-1]:>8.2f}", flush=True)
    ratio = statistics.median(ratios)
    print(f"median ratio {ratio:.2f}, target {TARGET}")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["--step"]:
        print(time_step(), flush=True)
    else:
        sys.exit(main())
