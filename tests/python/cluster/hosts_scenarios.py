"""What each process of test_hosts_processes.py runs: hosts_scenarios.py NAME [ARGUMENTS]."""

import os
import random
import signal
import socket
import struct
import sys
import time
from pathlib import Path

import numpy as np

import shoal.v1 as tf
from shoal import hosts
from shoal.hosts import Host

WORKERS = [Host("worker", 0), Host("worker", 1)]


def run_and_locate(session, tensor):
    """The value as a list, and the host on which a trace shows the node to have run."""
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    value = session.run(tensor, options=options, run_metadata=metadata)
    [device] = {
        tf.DeviceSpec.from_string(stats.device)
        for stats in metadata.step_stats.dev_stats
        if any(node.node_name == tensor.op.name for node in stats.node_stats)
    }
    return value.tolist(), Host(device.job, device.task)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def copy_and_remote_assignment(me):
    assert (me.master, me.is_master) == (WORKERS[0], me.host.task == 0)
    with tf.variable_scope("shared"):
        cell = hosts.variable_on(me.master, [0.0], name="cell")
        one = hosts.constant_on(me.master, [1.0])
        copy = hosts.copy_to(one, WORKERS[1])
        with tf.device(hosts.host_of(copy).device):
            two = copy + 1
    session = me.start_session()
    assert run_and_locate(session, one) == ([1], WORKERS[0])
    if not me.is_master:
        assert run_and_locate(session, copy) == ([1], WORKERS[1])
        assert run_and_locate(session, two) == ([2], WORKERS[1])
        assert session.run(cell) == [0]
        session.run(cell.assign([3.0]))
    me.everyone.barrier()
    assert session.run(cell) == [3]


def late_master_and_stored_copy(me):
    cell = hosts.variable_on(me.master, [5.0], name="cell")
    copy, stored = hosts.copy_to_variable(cell, WORKERS[1])
    if me.is_master:
        time.sleep(0.5)
    session = me.start_session()
    if not me.is_master:
        assert (session.run(cell), session.run(stored)) == ([5], [0])
        assert run_and_locate(session, copy) == ([5], WORKERS[1])
        assert session.run(cell.assign([3.0])) == [3]
        assert (session.run(cell), session.run(stored)) == ([3], [5])
    me.everyone.barrier()
    assert (session.run(cell), session.run(stored)) == ([3], [5])


def derived_tensor(me):
    one = hosts.constant_on(me.master, [1.0])
    with tf.device(hosts.host_of(one).device):
        alias = tf.identity(one)
        two = alias + 1
    session = me.start_session()
    found = [run_and_locate(session, tensor) for tensor in (one, alias, two)]
    assert found == [([1], me.master), ([1], me.master), ([2], me.master)]


def sum_of_copies(me):
    assert (me.master, me.hosts("worker")) == (("master", 0), WORKERS)
    one = hosts.constant_on(me.master, [1.0])
    copies = [hosts.copy_to(one, worker) for worker in WORKERS]
    total = hosts.sum_on(copies, WORKERS[0])
    session = me.start_session()
    assert [run_and_locate(session, copy) for copy in copies] == [([1], w) for w in WORKERS]
    assert run_and_locate(session, total) == ([2], WORKERS[0])


def master_waits_for_workers(me, folder):
    """The second worker signals only after the first has gone on, which so cannot have waited."""
    me.start_session()
    if me.host == WORKERS[1]:
        wait_for(Path(folder, "first went on"))
        time.sleep(0.3)
        assert not Path(folder, "master went on").exists()
        Path(folder, "second came").touch()
    me.everyone.join(me.master)
    if me.host == WORKERS[0]:
        Path(folder, "first went on").touch()
    if me.is_master:
        assert Path(folder, "second came").exists()
        Path(folder, "master went on").touch()


def scatter_update_and_sum(me):
    start = hosts.constant_on(me.master, [0.0])
    updates, variables = {}, []
    for worker in WORKERS:
        copy, variable = hosts.copy_to_variable(start, worker)
        with tf.device(worker.device):
            updates[worker] = variable.assign(copy + 1 + worker.task)
        variables.append(variable)
    total = hosts.sum_on([hosts.copy_to(each, me.master) for each in variables], me.master)
    session = me.start_session()
    if not me.is_master:
        time.sleep(0.2 * (1 + me.host.task))
        assert session.run(updates[me.host]) == [1 + me.host.task]
    me.everyone.join(me.master)
    if me.is_master:
        assert run_and_locate(session, total) == ([3], me.master)


def many_barriers(me, path, rounds):
    """Each host writes the round that it has reached into a file that all have mapped."""
    reached = np.memmap(path, np.int64)
    delays = random.Random(me.host.task)
    everyone, task = me.everyone, me.host.task
    for number in range(1, int(rounds) + 1):
        if delays.random() < 0.1:
            # The rare long one makes the others start watching this host.
            time.sleep(0.12 if delays.random() < 0.002 else delays.uniform(0, 0.0005))
        reached[task] = number
        everyone.barrier()
        seen = reached.tolist()
        assert number <= min(seen) <= max(seen) <= number + 1, (number, seen)


def tcp_bytes():
    """What the kernel says that this process's connections have sent and received."""
    sent = received = 0
    for name in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            with socket.socket(fileno=os.dup(int(name))) as each:
                info = each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
        except OSError:
            continue
        acknowledged, arrived = struct.unpack_from("QQ", info, 120)
        sent, received = sent + acknowledged, received + arrived
    return np.array([sent, received])


def all_reduce_traffic(me):
    count = len(me.hosts())
    pattern = np.arange(1_000_003, dtype=np.float32) % 1000
    before = tcp_bytes()
    total = me.everyone.all_reduce(pattern + me.host.task)
    me.everyone.barrier()
    moved = (tcp_bytes() - before) / pattern.nbytes
    assert (total == count * pattern + sum(range(count))).all()
    assert np.allclose(moved, 2 * (count - 1) / count, rtol=0.01), moved
    me.everyone.barrier()


def report_failure(group, call):
    try:
        call()
    except hosts.errors.OpError as error:
        print("failed:", type(error).__name__, [host.task for host in group.missing], error.message)


def lose_a_host(me, call, victim, fate):
    """The others wait without a timeout, and then go on among themselves."""
    everyone, lost = me.everyone, Host("worker", int(victim))
    everyone.barrier()
    if me.host == lost:
        time.sleep(0.3)
        os.kill(os.getpid(), getattr(signal, fate))
    calls = {
        "barrier": everyone.barrier,
        "all_reduce": lambda: everyone.all_reduce(np.ones(100)),
    }
    report_failure(everyone, calls[call])
    rest = me.group("rest", set(me.hosts()) - {lost})
    assert rest.all_reduce(1) == len(me.hosts()) - 1


def die_in_the_ring(me):
    """The victim dies at some point of a run of large all-reduces, which are never wrong."""
    everyone = me.everyone
    everyone.all_reduce(1)
    everyone.barrier()
    if me.host.task == 2:
        signal.setitimer(signal.ITIMER_REAL, 0.3)

    def reduce_until_failure():
        for _ in range(100_000):
            assert (everyone.all_reduce(np.ones(1 << 20, np.float32)) == 4).all()

    report_failure(everyone, reduce_until_failure)


def wait_to_be_interrupted(me):
    me.everyone.barrier()
    if me.host.task == 2:
        time.sleep(60)
    print("waiting")
    report_failure(me.everyone, me.everyone.barrier)


if __name__ == "__main__":
    with hosts.Member() as member:
        globals()[sys.argv[1]](member, *sys.argv[2:])
    print("done")
