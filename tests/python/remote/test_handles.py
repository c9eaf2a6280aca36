"""Buffers and executables: what they hold, for how long, and what goes wrong."""

import concurrent.futures
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from shoal import remote
from shoal.remote import errors
from support.computations import assert_same, computation, endless, run

X = np.arange(1000, dtype=np.float32)
DOUBLE = computation(lambda x: x * 2, X, name="double")


@pytest.mark.parametrize(
    "value",
    [
        np.float64(2.5),
        True,
        [[1, 2], [3, 4]],
        np.zeros((0, 3), np.uint16),
        np.arange(12).reshape(3, 4).T[::2],
        np.ones(3, ml_dtypes.bfloat16),
        (),
        (X, (np.int8(1), ()), (np.complex64(1j),)),
    ],
    ids=lambda value: str(remote.Type.of(value)),
)
def test_what_goes_up_comes_down(client, value):
    buffer = client.upload(value)
    assert buffer.type == remote.Type.of(value)
    assert_same(buffer.download(), value)


def test_the_other_byte_order(client):
    assert_same(client.upload(X.astype(X.dtype.newbyteorder())).download(), X)


@pytest.mark.parametrize("value", ["text", None, np.complex128(1), (1, {2})])
def test_what_cannot_be_uploaded(client, value):
    with pytest.raises(TypeError):
        client.upload(value)


@pytest.mark.parametrize("size", [3, 100_000])
def test_nothing_changes_a_buffer(client, size):
    ours = np.ones(size, np.float32)
    buffer = client.upload(ours)
    ours[:] = 2
    buffer.download()[:] = 3
    result = client.compile(computation(lambda x: -(x + 1), ours)).execute(buffer)
    assert set(result.download()) == {-2} and set(buffer.download()) == {1}


def test_an_array_is_freed_with_its_last_handle(client):
    first, second = client.upload(X), client.upload(X[:10])
    whole = client.make_tuple([first, client.make_tuple([second, first])])
    held = remote.Usage(arrays=2, bytes=4040, executables=0)
    assert client.usage() == held

    first.delete()
    del second
    again, inner = whole.destructure()
    assert_same(whole.download(), (X, (X[:10], X)))
    whole.delete()
    assert client.usage() == held
    del inner
    assert client.usage() == (1, 4000, 0)
    assert_same(again.download(), X)
    del again
    assert client.usage() == (0, 0, 0)


def test_results_and_executables_are_freed(client):
    double, x = client.compile(DOUBLE), client.upload(X)
    for _ in range(10):
        x = double.execute(x)
    assert client.usage() == (1, 4000, 1)
    double.delete()
    assert client.usage() == (1, 4000, 0)
    assert_same(x.download(), X * 1024)


def test_a_handle_outlives_its_client_object():
    assert_same(remote.Client().upload(X).download(), X)


def test_deleting_does_not_affect_earlier_work(client):
    large = np.ones(1 << 20, np.float32)
    double, x = client.compile(computation(lambda x: x * 2, large)), client.upload(large)
    results = [double.execute(x) for _ in range(5)]
    x.delete()
    double.delete()
    assert_same(results[-1].download(), large * 2)


def test_a_deleted_handle(client):
    double, x, pair = client.compile(DOUBLE), client.upload(X), client.upload((X, X))
    for handle in (x, x, pair):
        handle.delete()
    assert x.is_deleted and not double.is_deleted and repr(x) == "<Buffer float32[1000], deleted>"
    for use, what in [
        (x.download, "the buffer"),
        (x.wait, "the buffer"),
        (pair.destructure, "the buffer"),
        (lambda: double.execute(x), "argument 0 of 'double'"),
        (lambda: client.make_tuple([x]), "element 0 of the tuple"),
    ]:
        with pytest.raises(errors.FailedPreconditionError, match=f"{what} has been deleted"):
            use()
    double.delete()
    with pytest.raises(errors.FailedPreconditionError, match="the executable has been deleted"):
        double.execute(client.upload(X))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "'double' takes 1 arguments, not 0"),
        ([X[:3]], r"argument 0 of 'double' must be float32\[1000\], but is float32\[3\]"),
        ([X.astype(int)], r"but is int64\[1000\]"),
        ([(X,)], r"but is \(float32\[1000\]\)"),
    ],
)
def test_wrong_arguments_fail_at_the_call(client, arguments, words):
    with pytest.raises(errors.InvalidArgumentError, match=words):
        client.compile(DOUBLE).execute(*map(client.upload, arguments))


def test_things_of_the_wrong_kind_or_client(client):
    with pytest.raises(TypeError, match=r"expected a shoal\.remote\.Buffer, not ndarray"):
        client.compile(DOUBLE).execute(X)
    with pytest.raises(TypeError, match="only a tuple"):
        client.upload(X).destructure()
    with pytest.raises(errors.InvalidArgumentError, match="belongs to another client"):
        client.compile(DOUBLE).execute(remote.Client().upload(X))


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_failure_reaches_all_that_depends_on_it_and_nothing_else(client, size):
    ones = np.ones(size, np.int32)
    divisors = np.append(ones[1:], np.int32(0))
    divide = client.compile(computation(lambda x: remote.div(6, x) + 1, ones, name="divide"))
    failed = divide.execute(client.upload(divisors))
    later, apart = divide.execute(failed), divide.execute(client.upload(ones))
    for use in (failed.wait, later.download, client.make_tuple([apart, later]).download):
        with pytest.raises(errors.InvalidArgumentError, match=r"'divide' failed.*division by zero"):
            use()
    assert_same(apart.download(), ones * 7)


def test_a_result_that_does_not_fit_in_memory(client):
    with pytest.raises(errors.ResourceExhaustedError):
        run(client, lambda x: remote.broadcast(x, (2**25, 2**25)), np.float32(1))
    assert_same(run(client, remote.neg, X), -X)


def test_only_a_call_that_needs_a_value_waits():
    with remote.Client(timeout=0.2) as client:
        client.compile(endless()).execute(client.upload(np.int32(0)))
        # The server never gets to any of this, so none of it can have waited for an answer.
        double = client.compile(DOUBLE)
        (result,) = client.make_tuple([double.execute(client.upload(X))]).destructure()
        double.delete()
        with pytest.raises(errors.DeadlineExceededError, match="200 ms while waiting for /job:"):
            result.download()


def test_a_client_cannot_run_ahead_without_bound():
    with remote.Client(timeout=0.2) as client:
        spin, zero = client.compile(endless()), client.upload(np.int32(0))
        with pytest.raises(errors.DeadlineExceededError):
            for _ in range(70_000):
                spin.execute(zero)


def test_closing_ends_a_wait_and_all_handles(client):
    never = client.compile(endless()).execute(client.upload(np.int32(0)))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(never.wait)
        client.close()
        for use in (waiting.result, never.download, lambda: client.upload(1)):
            with pytest.raises(errors.FailedPreconditionError, match="client has been closed"):
                use()


def test_threads_share_a_client(client):
    x = np.ones(80_000, np.int64)
    increment = client.compile(computation(lambda x: x + 1, x))

    def count_from(start):
        buffer = client.upload(x * start)
        for _ in range(100):
            buffer = increment.execute(buffer)
        return set(buffer.download())

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_from, range(8))) == [{100 + start} for start in range(8)]
    assert client.usage() == (0, 0, 1)


def test_bad_settings():
    with pytest.raises(errors.InvalidArgumentError, match="no-port"):
        remote.Client("no-port")
    with pytest.raises(ValueError, match="timeout must be a positive number"):
        remote.Client(timeout=0)


def test_the_example():
    example = Path(__file__).parents[3] / "examples" / "power_iteration.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The largest eigenvalue is 5.0000")
