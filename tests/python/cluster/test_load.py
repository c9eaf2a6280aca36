"""Very large tensors, many clients at once, and senders that are faster than their ps."""

import fcntl
import os
import warnings

import numpy as np
import pytest

import shoal.v1 as tf
from support.usage import megabytes
from support.waiting import eventually, start

PS = "/job:ps/task:0"


@pytest.fixture
def much_memory(tmp_path_factory):
    """About 10 GiB, for one test at a time."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 12 * 2**30:
        reason = "NOT TESTED: tensors over 2 GiB need a machine with 12 GiB"
        warnings.warn(reason, stacklevel=1)
        pytest.skip(reason)
    with open(tmp_path_factory.getbasetemp().parent / "much_memory.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_a_tensor_over_2_gib_is_fed_sent_saved_and_fetched(much_memory, tasks, pair, tmp_path):
    _, ps, session = pair
    size = 2**31 + 4099
    marks = np.append(np.arange(0, size, 2**24 + 1), [2**31 - 1, 2**31, size - 1])
    value = np.zeros(size, np.uint8)
    value[marks] = np.arange(len(marks)) + 1
    fed = tf.placeholder(tf.uint8)
    with tf.device(PS):
        variable = tf.Variable(fed, validate_shape=False, name="large")
        saver = tf.train.Saver(sharded=True)
    session.run(variable.initializer, {fed: value})
    try:
        path = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        session.run(variable.initializer, {fed: [0]})
        saver.restore(session, path)
    finally:
        for file in tmp_path.glob("*.data-*"):
            file.unlink()
    fetched = tasks.session(f"grpc://{ps.address}").run(variable)
    assert fetched.shape == (size,)
    np.testing.assert_array_equal(fetched[marks], value[marks])
    assert np.count_nonzero(fetched) == len(marks)


UPDATES = """
import threading
with tf.device("/job:ps"):
    variables = [
        tf.Variable(tf.zeros([100_000]), name="ref"),
        tf.Variable(tf.zeros([100_000]), name="resource", use_resource=True),
    ]
    ready = tf.FIFOQueue(9, tf.int32, shared_name="ready")
    go = tf.FIFOQueue(9, tf.int32, shared_name="go")
ones = tf.ones([100_000])
updates = []
for variable in variables:
    updates.append(variable.assign_add(ones).op)
    updates.append(tf.train.GradientDescentOptimizer(1.0).apply_gradients([(-ones, variable)]))
    updates.append(tf.scatter_add(variable, [0, 0], [1.0, 1.0]).op)
"""


def test_many_clients_lose_no_update(tasks, pair):
    cluster, _, session = pair
    source = """
session = tf.Session(tf.train.Server({"ps": args[0], "own": ["localhost:0"]}, "own", 0).target)
session.run([ready.enqueue(0), go.dequeue()])
threads = [
    threading.Thread(target=lambda: [session.run(updates) for _ in range(50)]) for _ in range(2)
]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""
    model = {"tf": tf}
    exec(UPDATES, model)
    session.run(tf.global_variables_initializer())
    clients = [tasks.program(UPDATES + source, cluster["ps"]) for _ in range(4)]
    session.run([model["ready"].dequeue() for _ in clients])
    session.run([model["go"].enqueue(0) for _ in clients])
    for client in clients:
        assert client.status() == 0, client.output
    steps = 4 * 2 * 50
    for value in session.run(model["variables"]):
        assert value[0] == 4 * steps
        np.testing.assert_array_equal(value[1:], 2 * steps)


COUNTERS = """
with tf.device("/job:ps"):
    counts = tf.Variable(tf.zeros([6], tf.int64), name="counts")
    goes_on = tf.Variable(True, name="goes_on")
"""


def test_busy_clients_are_all_served_whoever_freezes_or_dies(tasks):
    cluster = tasks.free_cluster(ps=1)
    ps = tasks.serve(cluster, "ps")
    source = """
session = tf.Session(tf.train.Server({"ps": args[0], "own": ["localhost:0"]}, "own", 0).target)
step = [tf.scatter_add(counts, args[1], 1).op, goes_on]
steps = 1
while session.run(step)[1]:
    steps += 1
print("steps", steps)
try:
    for _ in range(10**7):
        session.run(step[1])
except tf.errors.UnavailableError as error:
    print("unavailable:", error.message)
"""
    model = {"tf": tf}
    exec(COUNTERS, model)
    session = tasks.session(f"grpc://{ps.address}")
    session.run(tf.global_variables_initializer())
    clients = [tasks.program(COUNTERS + source, cluster["ps"], index) for index in range(6)]

    def all_go_on(first):
        wanted = session.run(model["counts"])[first:] + 2000
        eventually(lambda: (session.run(model["counts"])[first:] > wanted).all())

    all_go_on(0)
    clients[0].freeze()
    clients[1].kill()
    all_go_on(2)
    session.run(model["goes_on"].assign(False))
    steps = [int(client.line_with("steps").split()[1]) for client in clients[2:]]
    assert list(session.run(model["counts"])[2:]) == steps
    ps.kill()
    for client in clients[2:]:
        assert PS in client.line_with("unavailable:")


def test_senders_in_loops_wait_for_a_ps_that_cannot_keep_up(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=2)
    ps = tasks.serve(cluster, "ps")
    tasks.serve(cluster, "worker", 1)
    session = tasks.session(tasks.here(cluster, "worker").target)
    count, size = 512, 2**18
    with tf.device(PS):
        queue = tf.FIFOQueue(1, tf.float32)
        first = queue.dequeue()[0]

    def send(i):
        with tf.control_dependencies([queue.enqueue(tf.fill([size], tf.cast(i, tf.float32)))]):
            return i + 1

    senders = []
    for task in range(2):
        with tf.device(f"/job:worker/task:{task}"):
            senders.append(start(session, tf.while_loop(lambda i: i < count, send, [0])))
    received = [session.run(first) for _ in range(2 * count)]
    assert sorted(received) == sorted(2 * list(range(count)))
    assert [sender.result(60) for sender in senders] == [count, count]
    assert megabytes(ps.popen.pid, "VmHWM") < 256  # Of the 1024 that were sent.


def test_what_is_sent_to_a_stalled_ps_is_bounded_and_later_steps_get_through(tasks, pair):
    _, ps, session = pair
    count, size = 16, 2**23
    fed = tf.placeholder(tf.float32, [size])
    with tf.device(PS):
        last = fed[-1]
    block = np.ones(size, np.float32)
    session.run(last, {fed: block})
    ps.freeze()

    # A sender that gives up and tries again, 32 MiB at a time.
    def attempt():
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(last, {fed: np.ones(size, np.float32)}, tf.RunOptions(timeout_in_ms=10))

    def held():
        return megabytes(os.getpid()) + megabytes(os.getpid(), "RssShmem")

    before = held()
    for _ in range(count):
        attempt()
    # The allowance of 256 MiB, and the array of the last attempt.
    assert held() - before < 256 + 3 * 32

    # With the allowance used up, these are held back until the ps asks for them.
    steps = [start(session, last, {fed: block}) for _ in range(4)]
    ps.thaw()
    assert [step.result(60) for step in steps] == [1.0] * 4
