"""The workloads that PyTorch over Gloo can do too, between two processes on this host.

torch-env/bin/python benchmarks/gloo.py
"""

import os
import socket
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.multiprocessing

WORKER, PS = 0, 1


def report(rank: int, name: str, step: Callable[[], object], calls: int) -> None:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    if rank == WORKER:
        print(f"{name:<12}{statistics.median(times) * 1e3:10.3f} ms")


def read(rank: int, name: str, floats: int, calls: int) -> None:
    """The worker asks, receives into a buffer that it keeps, and rounds."""
    signal, values = torch.zeros(1), torch.full([floats], 2.25 * rank)

    def ask() -> None:
        dist.send(signal, PS)
        dist.recv(values, PS)
        values.round_()

    def answer() -> None:
        dist.recv(signal, WORKER)
        dist.send(values, WORKER)

    report(rank, name, ask if rank == WORKER else answer, calls)
    assert rank == PS or (values == 2).all()


def push(rank: int, name: str, floats: int, calls: int) -> None:
    """The ps receives into a buffer that it keeps, adds and confirms."""
    signal, gradient, total = torch.zeros(1), torch.ones(floats), torch.zeros(floats)

    def send() -> None:
        dist.send(gradient, PS)
        dist.recv(signal, PS)

    def add() -> None:
        dist.recv(gradient, WORKER)
        total.add_(gradient)
        dist.send(signal, WORKER)

    report(rank, name, send if rank == WORKER else add, calls)
    assert rank == WORKER or (total == calls).all()


def be_task(rank: int, port: int) -> None:
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", world_size=2, rank=rank)
    read(rank, "read_4kb", 1024, 5000)
    read(rank, "read_64mb", 16_000_000, 30)
    push(rank, "push_64mb", 16_000_000, 30)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    torch.multiprocessing.spawn(be_task, args=(free_port,), nprocs=2)
