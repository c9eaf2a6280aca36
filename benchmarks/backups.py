"""What backups cost, and how soon and how well a job comes back from them.

shoal run backups.py speed       a step of two jobs on two ps, against no backup
shoal run backups.py recovery    from a restart to the next step at 1 GB, beside a plain socket
shoal run backups.py accuracy    the demo's AUC with a ps killed six times, and undisturbed
"""

import argparse
import contextlib
import json
import os
import pathlib
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time

import tensorflow.compat.v1 as tf
from workloads import free_addresses

HERE = pathlib.Path(__file__).parent
sys.path += [str(HERE.parent / "tests" / "python"), str(HERE.parent / "examples" / "census")]
from support.backups import wait_until_protected  # noqa: E402

MODES = ("off", "bounded", "exact")
GIGABYTE = 10**9
Cluster = dict[str, list[str]]


def step_seconds(program: str, *arguments: str, mode: str) -> float:
    env = os.environ | {"SHOAL_BACKUP": mode, "RUNNER": "shoal run"}
    command = ["shoal", "run", str(HERE / program), *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    figures = json.loads(done.stdout.splitlines()[-1])
    return float(figures.get("seconds") or figures["mean_ms"] / 1000)


def speed() -> None:
    for job in (["jobs.py", "wide_deep"], ["table_peers.py", "growing", "--ps", "2"]):
        rounds = [{mode: step_seconds(*job, mode=mode) for mode in MODES} for _ in range(3)]
        for mode in MODES:
            step = statistics.median(each[mode] for each in rounds)
            ratio = statistics.median(each["off"] / each[mode] for each in rounds)
            print(f"{job[1]}, {mode}: {step * 1000:.2f} ms, {ratio:.2f} of the speed without")


def serve(cleanup: contextlib.ExitStack, cluster: Cluster, task: int) -> subprocess.Popen[bytes]:
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--task", str(task)]
    process = cleanup.enter_context(
        subprocess.Popen(["shoal-server", *flags], stdout=subprocess.DEVNULL)
    )
    cleanup.callback(process.kill)
    return process


def socket_seconds(size: int) -> float:
    block, buffer = bytes(1 << 20), bytearray(1 << 20)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def send() -> None:
            with socket.create_connection(listener.getsockname()) as sender:
                for _ in range(size // len(block)):
                    sender.sendall(block)

        begin = time.perf_counter()
        threading.Thread(target=send).start()
        with listener.accept()[0] as receiver:
            while receiver.recv_into(buffer):
                pass
    return time.perf_counter() - begin


def recovery() -> None:
    os.environ |= {"SHOAL_BACKUP": "bounded", "SHOAL_TRANSPORT": "tcp", "SHOAL_LOG": "error"}
    for kind in ("variable", "growing table"):
        with contextlib.ExitStack() as cleanup, tf.Graph().as_default():
            *ps, worker = free_addresses(3)
            cluster = {"ps": ps, "worker": [worker]}
            victim, _ = serve(cleanup, cluster, 0), serve(cleanup, cluster, 1)
            server = tf.train.Server(cluster, "worker", 0)
            rows = GIGABYTE // (128 if kind == "variable" else 170)
            with tf.device("/job:ps/task:0"):
                start = tf.ones_initializer()
                if kind == "variable":
                    table = tf.get_variable("table", [rows, 32], initializer=start)
                else:
                    table = tf.get_embedding_variable("table", 32, initializer=start)
                fill, step = (
                    tf.group(tf.scatter_add(table, tf.range(count), 1.0)) for count in (rows, 100)
                )
            with tf.Session(server.target) as session:
                session.run(tf.global_variables_initializer())
                session.run(fill)
            times = []
            for _ in range(3):
                wait_until_protected(ps)
                victim.kill()
                victim.wait()
                begin = time.perf_counter()
                victim = serve(cleanup, cluster, 0)
                with tf.Session(server.target) as session:
                    session.run(step)
                times.append((time.perf_counter() - begin, socket_seconds(GIGABYTE)))
            ours, plain = map(statistics.median, zip(*times, strict=True))
            print(f"A {kind}: {ours:.2f} s; a plain socket takes {plain:.2f} s")


def demo_auc(folder: pathlib.Path, mode: str, kills: int) -> float:
    """The only checkpoint before the end is that of step 0, which is removed before any kill."""
    import train

    os.environ |= {"SHOAL_BACKUP": mode, "SHOAL_LOG": "error"}
    steps, model_dir = 700 * 7, tempfile.mkdtemp(dir=folder)
    *ps, chief = free_addresses(3)
    cluster = {"ps": ps, "chief": [chief]}
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": cluster, "task": {"type": "chief", "index": 0}}
    )
    with contextlib.ExitStack() as cleanup:
        processes = [serve(cleanup, cluster, task) for task in range(2)]

        class Killer(tf.train.SessionRunHook):
            count = 0

            def after_run(self, run_context: object, run_values: object) -> None:
                self.count += 1
                number, rest = divmod(self.count, 700)
                if rest == 0 and number <= kills:
                    for path in pathlib.Path(model_dir).glob("*ckpt*"):
                        path.unlink()
                    pathlib.Path(model_dir, "checkpoint").unlink(missing_ok=True)
                    processes[number % 2].kill()
                    processes[number % 2].wait()
                    processes[number % 2] = serve(cleanup, cluster, number % 2)

        model = train.make_model(tf.estimator.RunConfig(model_dir, save_checkpoints_secs=3600))
        server = tf.train.Server(cluster, "chief", 0)
        cleanup.callback(server.stop)
        model.train(lambda config: train.training_input(str(folder), config), [Killer()], steps)
        return float(model.evaluate(lambda: train.held_out_input(str(folder)))["auc"])


def accuracy() -> None:
    import demo

    with tempfile.TemporaryDirectory() as scratch:
        demo.write_csv_files(pathlib.Path(scratch))
        for mode in MODES:
            kills = 0 if mode == "off" else 6
            found = sorted(demo_auc(pathlib.Path(scratch), mode, kills) for _ in range(5))
            print(f"{mode}, {kills} kills: AUC", ", ".join(f"{auc:.4f}" for auc in found))


if __name__ == "__main__":
    measures = {each.__name__: each for each in (speed, recovery, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=measures)
    measures[parser.parse_args().measure]()
