"""shoal run --frontend tensorflow. The acceptance programs use it at length."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import gc, socket, subprocess, sys
import tensorflow as tf
from shoal import _core

assert tf.__version__.startswith("2.") and "shoal" not in tf.__file__.rpartition("site-packages")[2]
v1 = tf.compat.v1
v1.disable_eager_execution()

def check(server, device):
    target = server.target
    del server
    gc.collect()
    with v1.Session(target) as session:
        assert session.run(tf.constant(2) * 3) == 6
        assert device in [d.name for d in session.list_devices()]

check(v1.train.Server.create_local_server(), "/job:localhost/replica:0/task:0/device:CPU:0")
late = tf.distribute.Server({"ps": ["localhost:0"]}, start=False)
print("not yet", file=sys.stderr)
late.start()
assert isinstance(late, v1.train.Server) and late.server_def.job_name == "ps"
check(late, "/job:ps/replica:0/task:0/device:CPU:0")

with socket.create_server(("127.0.0.1", 0)) as taken:
    try:
        v1.train.Server({"ps": ["127.0.0.1:%d" % taken.getsockname()[1]]})
    except tf.errors.OpError as error:
        print("refused:", error.message)

inner = "import tensorflow as tf; print('inner', tf.__version__)"
subprocess.run([sys.executable, "-m", "shoal", "run", "-c", inner], check=True)
"""


def shoal_run(python, *arguments):
    command = [python, "-m", "shoal", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_every_way_to_start_a_server_starts_shoals(oracle_python, tasks):
    python = os.environ.get("SHOAL_ORACLE_WITH_SHOAL", oracle_python)
    done = shoal_run(python, "--frontend=tensorflow", "--only-jobs=ps, localhost", "-c", PROGRAM)
    assert done.returncode == 0, done.stderr
    early, _, late = done.stderr.partition("not yet")
    assert "shoal: serving /job:localhost/task:0" in early and "/job:ps" not in early
    assert "shoal: serving /job:ps/task:0 at grpc://localhost:" in late
    assert "refused:" in done.stdout and "in use" in done.stdout
    assert "inner 1.14.0" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--frontend"], "needs a value"),
        (["--frontend", "keras", "a.py"], "must be shoal or tensorflow"),
        (["--only-jobs", "ps", "a.py"], "needs --frontend tensorflow"),
        (["--frontend", "tensorflow", "--only-jobs", "ps,", "a.py"], "not names"),
        (["--frontend", "tensorflow", "--only-jobs", "/job:ps", "a.py"], "not names"),
        (["--frontend", "tensorflow", "a.py"], "does not have it"),
    ],
)
def test_bad_options_are_explained(arguments, complaint):
    done = shoal_run(sys.executable, *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_options_after_the_program_are_its_own():
    source = "import sys; print(sys.argv[1:])"
    done = shoal_run(sys.executable, "--frontend", "shoal", "-c", source, "--only-jobs", "x")
    assert done.stdout == "['--only-jobs', 'x']\n"
