"""Plans are shared by steps that differ only in order, and those that go unused are evicted."""

import itertools
import json

import pytest

import shoal.v1 as tf


def run_in_every_order(tf, target):
    import itertools

    feeds = [tf.placeholder(tf.int32, []) for _ in range(3)]
    with tf.device("/job:ps/task:0"):
        sums = [feeds[0] + 10 * feeds[1] + 100 * feeds[2] + 1000 * i for i in range(3)]
    with tf.Session(target) as session:
        for order in itertools.permutations(range(3)):
            fetched = session.run([sums[i] for i in order * 2], {feeds[i]: i + 1 for i in order})
            assert fetched == [321 + 1000 * i for i in order * 2], (order, fetched)


def run_more_steps_than_are_kept(tf, target):
    """Each of the plans is about as large as the graph. The first must be made again."""
    fed = tf.placeholder(tf.int32, [])
    with tf.device("/job:ps/task:0"):
        total = fed
        for _ in range(500):
            total = tf.identity(total, name="step") * 1
        random = tf.random_uniform([], seed=1)
        sums = [total + i for i in range(45)]
    with tf.Session(target) as session:
        first = session.make_callable([sums[0], random], [fed])
        before = first(7)
        assert [session.run(value, {fed: 1}) for value in sums] == list(range(1, 46))
        after = first(8)
        assert (before[0], after[0]) == (7, 8)
        assert before[1] != after[1], "the stream of random numbers began again"


@pytest.mark.parametrize("steps", [run_in_every_order, run_more_steps_than_are_kept])
@pytest.mark.parametrize("master", ["here", "elsewhere", "for a stock client", "with a stock ps"])
def test_each_value_reaches_its_place(tasks, request, master, steps):
    def start_ps(tf, cluster):
        import builtins

        builtins.__dict__.setdefault("servers", []).append(tf.train.Server(cluster, "ps", 0))

    cluster = tasks.free_cluster(ps=1, worker=1)
    if master == "with a stock ps":
        request.getfixturevalue("stock").run(start_ps, cluster)
    else:
        tasks.serve(cluster, "ps")
    (tasks.here if master == "here" else tasks.serve)(cluster, "worker")
    target = f"grpc://{cluster['worker'][0]}"
    if master == "for a stock client":
        request.getfixturevalue("stock").run(steps, target)
    else:
        steps(tf, target)


def limited_ps(tasks):
    """A session whose ps has room for some dozens of plans of 600 nodes."""
    cluster = tasks.free_cluster(ps=1, worker=1)
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--memory-limit", "64M"]
    tasks.command("shoal-server", *flags).served_address()
    return tasks.here(cluster, "worker").target


def chain_on_ps(length):
    with tf.device("/job:ps/task:0"):
        total = tf.Variable(1).initialized_value()
        for _ in range(length):
            total = tf.reduce_sum(total, [])
        return total


def test_a_ps_lets_go_of_evicted_plans(tasks):
    session = tasks.session(limited_ps(tasks))
    total = chain_on_ps(600)
    session.run(tf.global_variables_initializer())
    for number in range(100):
        assert session.run(total + number) == number + 1


def test_the_plans_of_many_sessions_count_against_the_limit(tasks):
    target, total = limited_ps(tasks), chain_on_ps(600)
    sessions = [tasks.session(target) for _ in range(200)]
    sessions[0].run(tf.global_variables_initializer())
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"/job:ps/task:0.*a plan"):
        for session in sessions:
            session.run(total)
    assert sessions[0].run(total) == 1


def test_another_order_takes_no_other_plan(tasks):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    session = tasks.session(tasks.here(cluster, "worker").target)
    total = chain_on_ps(300)
    values = [total + i for i in range(4)]
    session.run(tf.global_variables_initializer())

    def received():
        status = tasks.command("shoal", "status", "--json", ps.address)
        assert status.status() == 0, status.output
        return json.loads(status.output)[0]["bytes_received"]

    before = received()
    session.run(values)
    after_one = received()
    for order in itertools.permutations(values):
        session.run(order)
    assert received() - after_one < after_one - before
