"""py_func, numpy_function and py_function."""

import functools
import gc
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import shoal.v1 as tf


def call(tf, wrapper, source, types):
    def as_types(names):
        return list(map(as_types, names)) if isinstance(names, list) else tf.as_dtype(names)

    def fail(error):
        raise error

    inputs = [np.int32(3), "text", np.float32([[1, 2]]), [b"a\0", b""]]
    function = eval(f"lambda n, word, matrix, words: {source}", {"np": np, "tf": tf, "fail": fail})
    with tf.Session() as session:
        result = session.run(getattr(tf, wrapper)(function, inputs, as_types(types)))
    return "nothing" if result is None else result


@pytest.mark.parametrize(
    ("wrapper", "source", "types"),
    [
        ("py_func", "str([type(x) for x in (n, word, matrix, words)])", "string"),
        ("py_func", "(matrix.T * 2, words, 1, 0.5)", ["float32", "string", "int64", "float64"]),
        ("py_func", "[matrix > 1]", "bool"),
        ("py_func", "'é'", ["string"]),
        ("py_func", "np.array([b'x', b'yz'])", "string"),
        ("py_func", "None", []),
        ("numpy_function", "n + np.int32(1)", "int32"),
        ("py_function", "word.numpy().decode().upper()", "string"),
        ("py_function", "(1, [0.5, 2])", ["int32", "float32"]),
        ("py_function", "tf.reduce_sum(matrix) * 2 if n > 2 else 0.0", "float32"),
        ("py_function", "[[x.numpy() for x in words] * int(n)]", "string"),
        ("py_function", "np.sum(matrix) + len(matrix) + tf.range(n).numpy()", "float64"),
        ("py_function", "tf.where(matrix > 0).shape.as_list()", ["int32", "int32"]),
        ("py_function", "(lambda r: r.numpy() == (r + 0).numpy())(tf.random_normal([]))", "bool"),
    ],
)
def test_values_cross_as_in_stock(stock_2_15, wrapper, source, types):
    stock_2_15.check(call, wrapper, source, types)


@pytest.mark.parametrize(
    "source",
    [
        "1",
        "None",
        "(n, n)",
        *(
            f"fail({kind}Error('it broke'))"
            for kind in ("Value", "Type", "Key", "Memory", "NotImplemented")
        ),
        "fail(StopIteration('it broke'))",
        "fail(SystemExit('it broke'))",
    ],
)
def test_failures_have_stocks_classes(stock_2_15, source):
    message = stock_2_15.check_fails(call, "py_func", source, "int32")
    assert ("it broke" if "fail" in source else "Tout has") in message


@pytest.mark.parametrize("result", [{}, np.array([1], object), 1j, [[[1], [2, 3]]]])
def test_a_result_that_is_no_tensor_is_an_error(result):
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.py_func(lambda: result, [], tf.string))


def test_a_function_runs_in_every_step_on_copies():
    def spoil(values):
        calls.append(values.copy())
        values += 1
        return values

    calls, constant = [], tf.zeros([5000])
    result = tf.py_func(spoil, [constant], tf.float32, stateful=False)
    assert tf.gradients(result, constant) == [None]
    with tf.Session() as session:
        assert [session.run(result).max() for _ in range(2)] == [1, 1]
    assert len(calls) == 2 and not np.any(calls)


def test_nodes_have_stocks_types():
    calls = tf.py_func, functools.partial(tf.py_func, stateful=False), tf.py_function
    types = [call(abs, [1], tf.int32).op.type for call in calls]
    assert types == ["PyFunc", "PyFuncStateless", "EagerPyFunc"]


def test_a_function_may_be_decorated():
    @tf.numpy_function(Tout=tf.float32)
    def root(x):
        return np.sqrt(x)

    with tf.Session() as session:
        assert session.run(root(9.0)) == 3


def test_waiting_functions_overlap_and_may_run_steps():
    barrier = threading.Barrier(40)
    product = tf.reduce_sum(tf.eye(300) @ tf.random_normal([300, 300]))

    def meet():
        barrier.wait(60)
        return np.isfinite(session.run(product))

    with tf.Session() as session:
        assert all(session.run([tf.py_func(meet, [], tf.bool) for _ in range(barrier.parties)]))


def test_a_step_that_times_out_goes_on_without_its_function():
    released = threading.Event()
    waited = tf.py_func(lambda: released.wait(60), [], tf.bool)
    with tf.Session() as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(waited, options=tf.RunOptions(timeout_in_ms=20))
        released.set()
        assert session.run(waited)


def test_a_timeout_loses_none_of_a_generators_elements():
    def generate():
        released.wait(60)
        yield from (1, 2)

    released = threading.Event()
    element = tf.data.Dataset.from_generator(generate, tf.int32).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(element, options=tf.RunOptions(timeout_in_ms=20))
        released.set()
        assert [session.run(element), session.run(element)] == [1, 2]


def test_a_generator_may_reuse_its_array():
    def generate():
        for row[0] in range(3):
            yield row

    row = np.zeros(1, np.int64)
    rows = tf.data.Dataset.from_generator(generate, tf.int64).batch(3)
    with tf.Session() as session:
        assert session.run(rows.get_single_element()).tolist() == [[0], [1], [2]]


def test_a_function_goes_with_its_graph_and_its_token_cannot_be_guessed():
    def function():
        return 1

    with tf.Graph().as_default():
        tokens = [tf.py_func(function, [], tf.int64).op.get_attr("token") for _ in range(2)]
    assert sum(a != b for a, b in zip(*tokens, strict=True)) > 16
    function = weakref.ref(function)
    gc.collect()
    assert function() is None
    for token in (tokens[0], "pyfunc_0", b"\xff"):
        node = tf.raw_ops.PyFunc(input=[], token=token, Tout=[tf.int64])
        with (
            tf.Session() as session,
            pytest.raises(tf.errors.InvalidArgumentError, match="process"),
        ):
            session.run(node)


ENDLESS = """
import itertools, time, shoal.v1 as tf

def generate():
    for n in itertools.count():
        if n == 1:
            print("waiting", flush=True)
        time.sleep({pause} if n else 0)
        yield n

rows = tf.data.Dataset.from_generator(generate, tf.int64).prefetch(10**6)
element, session = rows.make_one_shot_iterator().get_next(), tf.Session()
for _ in range({steps}):
    session.run(element)
"""


@pytest.mark.parametrize("pause", [0, 600])
def test_a_program_may_exit_while_its_generator_runs(pause):
    command = [sys.executable, "-c", ENDLESS.format(pause=pause, steps=1)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_ctrl_c_ends_a_wait_for_a_generator():
    command = [sys.executable, "-c", ENDLESS.format(pause=600, steps=2)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
