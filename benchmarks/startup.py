"""Times how soon a ps accepts connections, and reads its resident memory once it is idle.

    python startup.py --peer tf-env/bin/python [--server shoal-server]

`--server` should be the native program, not the Python command of the same name that runs it.
Exits 1 unless it accepts within 50 ms and idles under 30 MB, also after it has served gRPC.
"""

import argparse
import json
import pathlib
import socket
import statistics
import subprocess
import sys
import time

STOCK_PS = (
    "import json, sys, tensorflow.compat.v1 as tf;"
    "tf.train.Server(json.loads(sys.argv[1]), 'ps', 0).join()"
)
# HTTP/2's preface and an empty SETTINGS frame, which make a task load gRPC.
GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def idle_megabytes(pid: int) -> float:
    time.sleep(0.2)
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def measure(command: list[str]) -> tuple[float, float, float]:
    """Milliseconds until it accepts; megabytes when idle, and after a gRPC caller."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        address = holder.getsockname()
    cluster = json.dumps({"ps": [f"{address[0]}:{address[1]}"]})
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, cluster], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as task:
        try:
            while task.poll() is None and time.perf_counter() < start + 120:
                with socket.socket() as caller:
                    if caller.connect_ex(address) != 0:
                        time.sleep(0.0005)
                        continue
                    accepted = time.perf_counter()
                    idle = idle_megabytes(task.pid)
                    caller.sendall(GRPC_GREETING)
                    if not caller.recv(1):
                        break
                    return (accepted - start) * 1e3, idle, idle_megabytes(task.pid)
            raise RuntimeError(f"{command[0]} did not serve")
        finally:
            task.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has stock TensorFlow")
    parser.add_argument("--server", default="shoal-server")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    commands = {
        "stock": [args.peer, "-c", STOCK_PS],
        "shoal": [args.server, "--job", "ps", "--task", "0", "--cluster"],
    }
    print(f"{'':<8}{'accepts ms':>12}{'idle MB':>10}{'with gRPC':>11}")
    for name, command in commands.items():
        rounds = [measure(command) for _ in range(args.rounds)]
        accepts, idle, with_grpc = map(statistics.median, zip(*rounds))
        print(f"{name:<8}{accepts:>12.1f}{idle:>10.1f}{with_grpc:>11.1f}", flush=True)
    return 0 if accepts < 50 and max(idle, with_grpc) < 30 else 1


if __name__ == "__main__":
    sys.exit(main())
