"""shoal.remote and XRT against real servers: every link, dying clients and restarts."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shoal import remote
from shoal.remote import errors
from support.computations import assert_same, computation, endless, run

PATIENCE = 60
X = np.arange(1000, dtype=np.float32)
DOUBLE = computation(lambda x: x * 2, X, name="double")

# Each generation of spelling computes and takes a tuple apart, on the task at args[0] or its own.
XRT_PROGRAM = """
import numpy as np
from tensorflow.compiler.xla.python import xla_client, xrt

address = args[0] or tf.test.create_local_cluster(1, 0)[0][0].target.removeprefix("grpc://")
backend = xrt.XrtBackend(xrt.get_tf_context(address, "worker"), "XLA_CPU")
assert backend.device_count() == 1

def older(executable, values):
    return executable.ExecuteWithPythonValues(values)

def newer(executable, values):
    return xla_client.execute_with_python_values(executable, values, backend=backend)

for shape_of, execute, buffer_class in [
    (xla_client.Shape.from_pyval, older, xla_client.LocalBuffer),
    (xla_client.shape_from_pyval, newer, xla_client.Buffer),
]:
    left, right = np.arange(10), np.arange(10) ** 2
    builder = xla_client.ComputationBuilder("add-and-scale")
    total = builder.Add(*[builder.ParameterWithShape(shape_of(v)) for v in (left, right)])
    builder.Mul(total, builder.Constant(shape_of(left).numpy_dtype().type(3)))
    found = execute(builder.Build().Compile(backend=backend), (left, right))
    np.testing.assert_array_equal(found, (left + right) * 3, strict=True)

    values = [np.random.RandomState(0).normal(size=shape) for shape in (10, (15, 3))]
    parts = [buffer_class.from_pyval(value, backend=backend) for value in values]
    whole = buffer_class.make_tuple(parts, backend=backend)
    for part, value in zip(whole.destructure(), values, strict=True):
        np.testing.assert_array_equal(part.to_py(), value, strict=True)

for wrong in (lambda: xrt.get_tf_context(address, "ps"),
              lambda: xrt.XrtBackend(xrt.get_tf_context(address, "worker"), "TPU")):
    try:
        wrong()
    except ValueError as error:
        print(error)
"""


def shoal_serve(tasks, cluster):
    process = tasks.command("shoal", "serve", "--cluster", json.dumps(cluster), "--job", "worker")
    process.address = process.served_address()
    return process


def wait_for_usage(client, expected):
    deadline = time.monotonic() + PATIENCE
    while client.usage() != expected:
        assert time.monotonic() < deadline, client.usage()
        time.sleep(0.01)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["local-cluster", "shoal-serve"])
def test_xrt_in_both_spellings(tasks, elsewhere):
    address = shoal_serve(tasks, {"worker": ["127.0.0.1:0"]}).address if elsewhere else None
    program = tasks.program(XRT_PROGRAM, address)
    assert program.status() == 0, program.output
    assert "not a task of the job 'ps'" in program.output and "no device 'TPU'" in program.output


def exercise(client):
    """Small and large values of several types, a long run of orders, a failure, and no leak."""
    for size in (5, 700_001):
        x, n = np.linspace(0, 1, size, dtype=np.float32), np.arange(size)
        found = run(client, lambda x, t: ((x + x) * 3, (t[0] - 1, x > 0.5)), x, (n,))
        assert_same(found, ((x + x) * 3, (n - 1, x > 0.5)))
        assert_same(run(client, lambda y, constant=x: y + constant, x), x + x)

    increment, buffer = client.compile(computation(lambda x: x + 1, X)), client.upload(X)
    for _ in range(2000):
        buffer = increment.execute(buffer)
    assert_same(buffer.download(), X + 2000)
    with pytest.raises(errors.InvalidArgumentError, match="division by zero"):
        run(client, lambda i: remote.div(1, i), np.int32(0))
    buffer.delete()
    assert client.usage().executables == 1


def test_a_server_in_this_process(tasks):
    server = tasks.here({"ps": ["127.0.0.1:0"]}, "ps")
    with remote.Client(server.target, PATIENCE) as client:
        assert (client.task, client.link) == ("/job:ps/task:0", "in-process")
        exercise(client)


def test_a_server_in_another_process(tasks, link):
    server = shoal_serve(tasks, {"worker": ["127.0.0.1:0"]})
    with remote.Client(server.address, PATIENCE) as client:
        assert (client.task, client.link) == ("/job:worker/task:0", link)
        exercise(client)


def test_a_client_waits_for_its_server(tasks):
    cluster = tasks.free_cluster(worker=1)
    with pytest.raises(errors.DeadlineExceededError, match="waiting for the server at 127"):
        remote.Client(cluster["worker"][0], timeout=0.1)
    tasks.command("shoal-server", "--cluster", json.dumps(cluster), "--job", "worker")
    with remote.Client(cluster["worker"][0], PATIENCE) as client:
        assert_same(run(client, remote.neg, X), -X)


def test_a_server_that_speaks_only_grpc_is_refused():
    empty_http2_settings = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    with socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor() as pool:
        port.settimeout(PATIENCE)
        connecting = pool.submit(remote.Client, f"127.0.0.1:{port.getsockname()[1]}", PATIENCE)
        with port.accept()[0] as caller:
            caller.sendall(empty_http2_settings)
            with pytest.raises(errors.UnimplementedError, match="need a Shoal task"):
                connecting.result()


SPINNING_CLIENT = """
import numpy as np
from shoal import remote

client = remote.Client(args[0])
kept = client.upload(np.ones(1 << 18, np.float32))
always, loop = remote.Builder("always"), remote.Builder("loop")
always.parameter(kept.type)
step = remote.Builder("step")
step = step.build(step.parameter(kept.type) + 1)
remote.while_loop(always.build(True), step, loop.parameter(kept.type))
spin = client.compile(loop.build())
spin.wait()
never = spin.execute(kept)
try:
    print("spinning")
    never.wait()
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_client_that_ends_leaves_nothing(tasks, link, how):
    server = tasks.serve({"worker": ["127.0.0.1:0"]}, "worker")
    with remote.Client(server.address, PATIENCE) as observer:
        ours = observer.upload(X)
        other = tasks.program(SPINNING_CLIENT, server.address)
        other.line_with("spinning")
        assert observer.usage() == (2, X.nbytes + (1 << 20), 1)
        assert_same(run(observer, remote.neg, X), -X)
        other.popen.send_signal(how)
        assert other.status() == (0 if how == signal.SIGINT else -how), other.output
        # Its buffers go only once its loop has stopped.
        wait_for_usage(observer, (1, X.nbytes, 0))
        assert_same(ours.download(), X)


def test_a_forked_child_leaves_its_parents_handles_alone(tasks):
    server = tasks.serve({"worker": ["127.0.0.1:0"]}, "worker")
    program = tasks.program(
        """
import os
from shoal import remote

client = remote.Client(args[0])
kept = client.upload(7)
kept.wait()
if os.fork() == 0:
    try:
        kept.download()
    except remote.errors.FailedPreconditionError as error:
        print(error)
    del kept, client
    print("child", remote.Client(args[0]).upload(8).download())
    os._exit(0)
os.wait()
print("parent", kept.download())
""",
        server.address,
    )
    assert program.status() == 0, program.output
    assert "forked from" in program.output and "child 8\nparent 7\n" in program.output


@pytest.mark.parametrize("where", ["in-process", "shared-memory", "tcp"])
def test_a_server_that_ends_and_comes_back(tasks, monkeypatch, where):
    if where == "tcp":
        monkeypatch.setenv("SHOAL_TRANSPORT", "tcp")
    cluster = tasks.free_cluster(worker=1)
    address = cluster["worker"][0]

    def start():
        if where == "in-process":
            return tasks.here(cluster, "worker").stop
        return tasks.serve(cluster, "worker").kill

    end = start()
    with remote.Client(address, PATIENCE) as client:
        old_double, old_x = client.compile(DOUBLE), client.upload(X)
        old_x.wait()
        never = client.compile(endless()).execute(client.upload(np.int32(0)))
        end()
        for use in (never.wait, old_x.download, lambda: client.upload(X)):
            with pytest.raises(errors.UnavailableError, match=address):
                use()

        start()
        double, x = client.compile(DOUBLE), client.upload(X)
        for use in (
            old_x.download,
            lambda: double.execute(old_x),
            lambda: old_double.execute(x),
            lambda: client.make_tuple([old_x]),
            lambda: remote.Client(address).compile(DOUBLE).execute(old_x),
        ):
            with pytest.raises(errors.AbortedError, match=r"task:0 \(.*\) has restarted"):
                use()
        # The old handles have the numbers of the new ones, and must not free those.
        old_x.delete()
        old_double.delete()
        assert_same(double.execute(x).download(), X * 2)
