"""What the planner's rewrites must leave as it was, and what a session reports about its plan."""

import subprocess
import sys

import pytest

import shoal.v1 as tf

PS = "/job:ps/replica:0/task:0/device:CPU:0"


@pytest.fixture
def cluster():
    workers, ps = tf.test.create_local_cluster(1, 1)
    yield workers[0], ps[0]
    for server in workers + ps:
        server.stop()


def test_a_folded_constant_stays_on_its_task(cluster):
    worker, ps = cluster
    with tf.device(PS):
        product = tf.matmul([[2.0]], [[3.0]])
    with tf.Session(worker.target) as session:
        assert session.run(product) == 6.0
        ps.stop()
        with pytest.raises(tf.errors.UnavailableError, match="/job:ps/task:0"):
            session.run(product)


def test_a_constant_expression_that_fails_does_so_only_when_it_runs():
    chosen = tf.placeholder(tf.bool, [])
    result = tf.cond(chosen, lambda: tf.floordiv(1, 0), lambda: tf.constant(4))
    with tf.Session() as session:
        assert session.run(result, {chosen: False}) == 4
        with pytest.raises(tf.errors.InvalidArgumentError, match="zero"):
            session.run(result, {chosen: True})


def test_a_feed_replaces_a_constant_that_another_plan_folded():
    base = tf.constant(2.0) + 1.0
    result = base * 2.0
    with tf.Session() as session:
        assert [session.run(result), session.run(result, {base: 10.0})] == [6.0, 20.0]


def test_equal_nodes_with_state_are_not_merged():
    count = tf.Variable(0)
    updates = [count.assign_add(1) for _ in range(2)]
    draws = [tf.random_uniform([], dtype=tf.float64) for _ in range(2)]
    with tf.Session() as session:
        session.run(count.initializer)
        _, (first, second) = session.run([updates, draws])
        assert session.run(count) == 2
        assert first != second


def test_equal_reads_on_both_sides_of_an_update_are_not_merged():
    count = tf.Variable(1, use_resource=False)
    before = tf.negative(count.op.outputs[0])
    with tf.control_dependencies([before]):
        update = count.assign_add(1)
    with tf.control_dependencies([update]):
        after = tf.negative(count.op.outputs[0])
    with tf.Session() as session:
        session.run(count.initializer)
        assert session.run([before, after]) == [-1, -2]


def test_log_device_placement_names_each_node_once(cluster, capfd):
    with tf.device("/job:ps"):
        first = tf.constant(1, name="first")
    with tf.Session(cluster[0].target, config=tf.ConfigProto(log_device_placement=True)) as session:
        session.run(first)
        session.run(tf.negative(first, name="second"))
    lines = "".join(capfd.readouterr()).splitlines()
    assert lines.count(f"first: (Const): {PS}") == 1
    assert lines.count(f"second: (Neg): {PS.replace('ps', 'worker')}") == 1


LONG_LOOP = """
import shoal.v1 as tf

workers, _ = tf.test.create_local_cluster(1, 1)
count = tf.placeholder(tf.int32, [])

def body(i, x):
    with tf.device("/job:ps"):
        return i + 1, x + 1.0

_, result = tf.while_loop(lambda i, x: i < count, body, [0, tf.zeros([2**18])])
print(tf.Session(workers[0].target).run(result, {count: 4096})[0])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_a_loop_across_tasks_does_not_keep_its_iterations():
    output = subprocess.check_output([sys.executable, "-c", LONG_LOOP], text=True, timeout=300)
    result, peak_kib = output.split()
    assert result == "4096.0"
    # Kept, the iterations would hold 4 GiB.
    assert int(peak_kib) < 2**20
