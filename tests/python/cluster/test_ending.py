"""A process that exits or forks while the engine is at work."""

import threading

import pytest

import shoal.v1 as tf

PRODUCTS = """
size = tf.placeholder(tf.int32, [])
matrix = tf.ones([size, size])
product = tf.matmul(matrix, matrix).op
"""
ROUNDS = 3


def test_sigterm_ends_a_task_cleanly_while_it_multiplies(tasks):
    model = {"tf": tf}
    exec(PRODUCTS, model)
    for _ in range(ROUNDS):
        task = tasks.serve(tasks.free_cluster(worker=1), "worker")
        session = tasks.session(f"grpc://{task.address}")
        session.run(model["product"], {model["size"]: 500})
        threading.Timer(0.3, task.popen.terminate).start()
        with pytest.raises(tf.errors.UnavailableError):
            for _ in range(100):
                session.run(model["product"], {model["size"]: 6000})
        assert task.status() == 0, task.output


@pytest.mark.parametrize(
    "abandon",
    [
        "threading.Thread(target=session.run, args=(product, {size: 6000}), daemon=True).start()"
        "; time.sleep(0.4)",
        "with contextlib.suppress(tf.errors.DeadlineExceededError):"
        " session.run(product, {size: 6000}, tf.RunOptions(timeout_in_ms=300))",
    ],
    ids=["on a daemon thread", "after a timeout"],
)
def test_a_program_exits_cleanly_while_a_product_is_under_way(tasks, abandon):
    start = """
import contextlib, threading, time
session = tf.Session()
session.run(product, {size: 500})"""
    for _ in range(ROUNDS):
        program = tasks.program(f"{PRODUCTS}{start}\n{abandon}\nsys.exit(7)")
        assert program.status() == 7, program.output


IN_A_CHILD = """
import os

def in_child(work):
    if (child := os.fork()) == 0:
        try:
            print("child got", work())
        except tf.errors.FailedPreconditionError as error:
            print("child was refused:", error.message)
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_is_refused_its_parents_cluster_session(tasks, link):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps")
    source = """
weight = tf.Variable(5.0)
used, unused = tf.Session(args[0]), tf.Session(args[0])
used.run(weight.initializer)
read = used.make_callable(weight)
read()
in_child(lambda: used.run(weight))
in_child(read)
in_child(used.list_devices)
in_child(lambda: unused.run(weight))
print("parent got", used.run(weight))
"""
    program = tasks.program(IN_A_CHILD + source, f"grpc://{ps.address}")
    assert program.status() == 0, program.output
    assert program.output.count("child was refused: the session belongs to") == 3
    assert program.output.endswith("child got 5.0\nparent got 5.0\n")


def test_a_forked_child_goes_on_with_a_private_session_unless_a_step_was_running(tasks):
    source = """
import threading
weight, queue, began = tf.Variable(5.0), tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
with tf.control_dependencies([began.enqueue(0)]):
    blocked = queue.dequeue()
session = tf.Session()
session.run(weight.initializer)
in_child(lambda: session.run(weight))
thread = threading.Thread(target=session.run, args=[blocked])
thread.start()
session.run(began.dequeue())
in_child(lambda: session.run(weight))
session.run(queue.enqueue(0))
"""
    program = tasks.program(IN_A_CHILD + source)
    assert program.status() == 0, program.output
    assert "child got 5.0\n" in program.output and "child was refused" in program.output
