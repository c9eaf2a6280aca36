"""Trains a classifier of handwritten digits on two workers and two parameter servers.

Each task is a process of its own: this script starts itself four times, watches the global step,
and then scores the shared weights on digits that no worker has seen. The data is scikit-learn's
copy of the UCI set "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak.

Run it with: shoal run examples/train_digits.py

Given TF_CONFIG it is one task of that cluster instead, and the chief does the scoring:

    shoal launch --chief --ps 2 --workers 2 examples/train_digits.py --checkpoint-dir DIR
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import shoal.v1 as tf

TASKS = 2  # Of each job.
BATCH = 32
HELD_OUT = 360


def load_digits() -> tuple[Any, Any]:
    """The 8 x 8 images and their labels, in one order for all processes. The first are held out."""
    from sklearn import datasets

    images, labels = datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    return (images[order] / 16).astype(np.float32), labels[order]


class Model:
    """The variables are dealt out to the parameter servers, and the rest runs on `device`."""

    def __init__(self, device: str, ps_tasks: int = TASKS) -> None:
        tf.set_random_seed(0)
        with tf.device(tf.train.replica_device_setter(ps_tasks, worker_device=device)):
            self.step = tf.train.get_or_create_global_step()
            self.images = tf.placeholder(tf.float32, [None, 64])
            self.labels = tf.placeholder(tf.int64, [None])
            logits = tf.layers.dense(tf.layers.dense(self.images, 128, tf.nn.relu), 10)
            loss = tf.losses.sparse_softmax_cross_entropy(self.labels, logits)
            self.train = tf.train.AdamOptimizer(0.002).minimize(loss, self.step)
            is_right = tf.equal(tf.argmax(logits, 1), self.labels)
            self.accuracy = tf.reduce_mean(tf.cast(is_right, tf.float32))


def run_task(
    cluster: tf.train.ClusterSpec, job: str, task: int, steps: int, checkpoints: str | None
) -> float | None:
    """Trains until the global step is `steps`. The chief returns the held-out accuracy."""
    server = tf.train.Server(cluster, job_name=job, task_index=task)
    if job == "ps":
        server.join()
        return None
    is_chief = task == 0 and job == ("chief" if "chief" in cluster.jobs else "worker")
    images, labels = load_digits()
    model = Model(f"/job:{job}/task:{task}", len(cluster.as_dict().get("ps", ())))
    random = np.random.default_rng([task, is_chief])
    held_out = {model.images: images[:HELD_OUT], model.labels: labels[:HELD_OUT]}
    score = tf.train.FinalOpsHook(model.accuracy, held_out)
    with tf.train.MonitoredTrainingSession(
        server.target,
        is_chief,
        checkpoints,
        hooks=[tf.train.StopAtStepHook(last_step=steps)],
        chief_only_hooks=[score],
        save_checkpoint_steps=1000,
    ) as session:
        while not session.should_stop():
            batch = random.integers(HELD_OUT, len(labels), BATCH)
            session.run(model.train, {model.images: images[batch], model.labels: labels[batch]})
    return score.final_ops_values


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]


@contextlib.contextmanager
def started(arguments: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs this script as a task, for no longer than the block lasts."""
    command = [sys.executable, __file__, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns only when the parent has gone, however it went.
    os._exit(1)


def watch(session: tf.Session, model: Model, tasks: list[Any], steps: int) -> float:
    """Shows progress until both workers have ended, and returns the steps per second."""
    from rich.progress import MofNCompleteColumn, Progress

    samples = [(time.monotonic(), 0)]
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
        bar = progress.add_task("Training", total=steps)
        running = True
        while running:
            time.sleep(0.05)
            running = any(worker.poll() is None for worker in tasks[TASKS:])
            if any(task.poll() for task in tasks):
                sys.exit("A task failed.")
            with contextlib.suppress(tf.errors.FailedPreconditionError):  # Not initialised yet.
                samples.append((time.monotonic(), min(steps, int(session.run(model.step)))))
            progress.update(bar, completed=samples[-1][1])
    began = max(when for when, step in samples if step == 0)
    ended = min(when for when, step in samples if step == steps)
    return steps / (ended - began)


def run_cluster(steps: int, checkpoints: str | None) -> None:
    addresses = free_addresses(2 * TASKS)
    cluster = {"ps": addresses[:TASKS], "worker": addresses[TASKS:]}
    shared = ["--cluster", json.dumps(cluster), "--steps", str(steps)]
    shared += ["--checkpoint-dir", checkpoints] if checkpoints else []
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(started([*shared, "--job", job, "--task", str(task)]))
            for job in cluster
            for task in range(TASKS)
        ]
        images, labels = load_digits()
        model = Model("/job:ps/task:0")  # The workers will have gone by the time that this scores.
        config = tf.ConfigProto(operation_timeout_in_ms=60_000)
        with tf.Session("grpc://" + addresses[0], config=config) as session:
            rate = watch(session, model, tasks, steps)
            held_out = {model.images: images[:HELD_OUT], model.labels: labels[:HELD_OUT]}
            accuracy = session.run(model.accuracy, held_out)
    print(f"Held-out accuracy: {accuracy:.1%} of {HELD_OUT} digits")
    print(f"Speed: {rate:,.0f} steps per second, {BATCH} digits each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000, help="for all workers together")
    parser.add_argument("--checkpoint-dir", help="where to save, and to resume from")
    parser.add_argument("--cluster", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--task", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    work = args.steps, args.checkpoint_dir
    config = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if args.job is not None:
        threading.Thread(target=exit_with_parent, daemon=True).start()
        run_task(tf.train.ClusterSpec(args.cluster), args.job, args.task, *work)
    elif config.cluster_spec():
        tf.logging.set_verbosity(tf.logging.INFO)
        accuracy = run_task(config.cluster_spec(), config.task_type, config.task_id, *work)
        if accuracy is not None:
            print(f"Held-out accuracy: {accuracy:.1%} of {HELD_OUT} digits")
    else:
        run_cluster(*work)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
