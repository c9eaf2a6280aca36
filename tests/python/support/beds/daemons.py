"""What the launcher's test beds share. Each runs a real server, on loopback only."""

import contextlib
import socket
import subprocess
import time

PATIENCE = 120


def until(condition, what="the condition"):
    """Waits for a true value, and gives it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def reserve_port(cleanup):
    """A port that nobody else is given, yet a server can bind."""
    holder = cleanup.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def daemon(command, log, is_ready, env=None):
    """Runs for as long as the block."""
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **(env or {})}
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        until(lambda: process.poll() is not None or is_ready(), command[0])
        assert process.poll() is None, log.read_text()[-3000:]
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
