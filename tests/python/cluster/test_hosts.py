"""shoal.hosts with several members in this process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import hosts
from shoal.hosts import Host, errors
from support.waiting import in_background

A, B, C, D = (Host("worker", task) for task in range(4))


@pytest.fixture
def members(tasks):
    started = []

    def start(count, absent=()):
        cluster = tasks.free_cluster(worker=count)
        present = [task for task in range(count) if task not in absent]
        started.extend(hosts.Member(cluster, ("worker", task), timeout=60) for task in present)
        return started

    yield start
    for member in started:
        member.stop()


def on_each(members, function):
    """What `function` returns or raises on each member, all at once."""
    with ThreadPoolExecutor(len(members)) as pool:
        futures = [pool.submit(function, member) for member in members]
    return [future.exception() or future.result() for future in futures]


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_all_reduce_agrees_with_numpy(members, count):
    team = members(count)
    random = np.random.default_rng(count)
    reductions = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
    for dtype in (np.float16, np.float32, np.float64, np.uint8, np.int32, np.int64):
        for shape in [(), (0, 2), (2,), (3, 7), (40_001,)]:
            values = random.integers(0, 4, (count, *shape)).astype(dtype)
            for name, function in reductions.items():
                results = on_each(
                    team, lambda m, v=values, n=name: m.everyone.all_reduce(v[m.host.task], n)
                )
                for result in results:
                    assert_same(result, function.reduce(values, dtype=dtype))


def test_all_reduce_gives_every_host_the_same_bits_and_leaves_the_input(members):
    values = np.random.default_rng(0).standard_normal((5, 10_000), np.float32)
    before = values.copy()
    results = on_each(members(5), lambda m: m.everyone.all_reduce(values[m.host.task]))
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], values.sum(0), atol=1e-5)
    assert_same(values, before)


VALUES = [
    np.float32(1.5),
    np.arange(60_000).reshape(3, -1).T,
    np.array([[b"a", b"\0\xff"]], object),
    np.zeros((2, 0), np.complex64),
    np.array([True, False]),
]


def test_broadcast_from_every_root(members):
    team = members(5)
    for root, value in zip(team[0].hosts(), VALUES, strict=True):

        def broadcast(member, root=root, value=value):
            return member.everyone.broadcast(value if member.host == root else None, root)

        results = on_each(team, broadcast)
        for result in results:
            assert_same(result, value)
        assert not np.shares_memory(results[0], results[1])


def test_gather_keeps_order_types_and_shapes(members):
    results = on_each(members(5), lambda m: m.everyone.gather(VALUES[m.host.task], C))
    for got, value in zip(results.pop(2), VALUES, strict=True):
        assert_same(got, value)
    assert results == [None] * 4


def test_signals_that_run_ahead_do_not_stand_in_for_another_hosts(members):
    waiter, fast, slow = members(3)
    for _ in range(3):
        fast.everyone.join(A)
    fast.stop()
    for _ in range(3):
        waiting = in_background(waiter.everyone.join, A)
        slow.everyone.join(A)
        waiting.result()


def test_groups_are_independent(members):
    a, b, c = members(3)
    pending = in_background(a.group("left", [A, B]).all_reduce, 1)
    with pytest.raises(errors.FailedPreconditionError, match="another thread"):
        a.group("left", [A, B]).barrier()
    assert on_each([a, c], lambda m: m.group("right", [C, A]).all_reduce(5)) == [10, 10]
    assert b.group("left", [A, B]).all_reduce(2) == pending.result() == 3


CALLS = {
    "barrier": lambda group, **limit: group.barrier(**limit),
    "broadcast": lambda group, **limit: group.broadcast(1, C, **limit),
    "gather": lambda group, **limit: group.gather(1, C, **limit),
    "all-reduce": lambda group, **limit: group.all_reduce(1, **limit),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("late", [[A, D], [B]])
def test_one_hosts_timeout_names_the_late_ones_to_all(members, call, late):
    team = members(4)
    *patient, hasty = (member for member in team if member.host not in late)
    waits = [in_background(CALLS[call], member.everyone) for member in patient]
    with pytest.raises(errors.DeadlineExceededError) as caught:
        CALLS[call](hasty.everyone, timeout=0.3)
    message = caught.value.message
    assert message.startswith(call)
    assert "timed out after 300 ms" in message
    assert [host for host in hasty.hosts() if f"{host} is up, but has not" in message] == late
    assert [wait.exception().message for wait in waits] == [message] * len(waits)
    # The late hosts do not pass alone, and the group stays broken.
    again = on_each(team, lambda member: CALLS[call](member.everyone))
    assert [error.message for error in again] == [message] * 4
    assert [member.everyone.missing for member in team] == [late] * 4


@pytest.mark.parametrize("call", CALLS)
def test_a_loss_does_not_count_the_hosts_that_are_behind_as_missing(members, call):
    team = first, behind, lost = members(3)
    on_each(team, lambda member: member.everyone.barrier())
    lost.stop()
    with pytest.raises(errors.UnavailableError) as caught:
        CALLS[call](first.everyone)
    assert f"Did not arrive: {C} is lost. Still on the way: {B}." in caught.value.message
    with pytest.raises(errors.UnavailableError):
        CALLS[call](behind.everyone)
    assert first.everyone.missing == behind.everyone.missing == [C]


def test_a_join_names_only_those_that_have_not_signalled(members):
    waiter, gone, _ = members(4, absent=[3])
    gone.everyone.join(A)
    gone.stop()
    with pytest.raises(errors.DeadlineExceededError, match=f"{C} is up.*; {D} does not answer"):
        waiter.everyone.join(A, timeout=0.2)
    assert waiter.everyone.missing == [C, D]


def test_a_signal_to_a_lost_waiter_fails(members):
    waiter, other = members(2)
    other.everyone.join(A)
    waiter.stop()
    with pytest.raises(errors.UnavailableError, match=f"{A} is lost"):
        other.everyone.join(A)


@pytest.mark.parametrize(
    ("odd_call", "words"),
    [
        (lambda group: group.barrier(), "called barrier"),
        (lambda group: group.all_reduce([1, 2]), r"called all-reduce (sum) of int64[2]"),
        (lambda group: group.all_reduce(1.0), "of float64[]"),
        (lambda group: group.all_reduce(1, "max"), "(max)"),
    ],
)
def test_calls_that_differ_fail_everywhere(members, odd_call, words):
    def call(member):
        return odd_call(member.everyone) if member.host == C else member.everyone.all_reduce(1)

    for error in on_each(members(3), call):
        assert isinstance(error, errors.InvalidArgumentError)
        assert words in error.message
        assert f"{A} called all-reduce (sum) of int64[]" in error.message


def test_lists_of_hosts_that_differ_are_refused(members):
    a, b, _ = members(3)
    lists = {A: [A, B], B: [A, B, C]}
    for error in on_each([a, b], lambda m: m.group("some", lists[m.host]).barrier()):
        assert "list different hosts" in error.message


def test_leaving_waits_for_all_and_stopping_ends_a_wait(members):
    a, b = members(2)
    leaving = in_background(a.leave)
    pending = in_background(b.group("other", [A, B]).barrier)
    b.leave()
    leaving.result()
    assert isinstance(pending.exception(), (errors.CancelledError, errors.UnavailableError))
    with pytest.raises(errors.CancelledError, match="has left"):
        a.everyone.barrier()
    a.leave()


def test_the_master_initialises_once_and_a_restarted_host_does_not(tasks):
    cluster = tasks.free_cluster(chief=1, ps=1, worker=1)
    tasks.here(cluster, "ps")
    running = [("chief", 0), A]
    counter = hosts.variable_on(("ps", 0), 10)
    graph = counter.graph
    chief, worker = (hosts.Member(cluster, host, hosts=running) for host in running)
    with pytest.raises(errors.DeadlineExceededError, match="master, /job:chief/task:0"):
        worker.start_session(timeout=0.1)
    waiting = in_background(worker.start_session, graph)
    chief.start_session()
    assert waiting.result().run(counter.assign_add(1)) == 11
    worker.stop()
    worker = hosts.Member(cluster, A, hosts=running)
    assert worker.start_session().run(counter) == 11
    assert on_each([chief, worker], hosts.Member.leave) == [None, None]


def test_a_failed_initialisation_reaches_the_others(members):
    on_master, on_other = on_each(members(2), lambda m: m.initialize(lambda: 1 / 0))
    assert isinstance(on_master, ZeroDivisionError)
    assert isinstance(on_other, errors.AbortedError)
    assert "division by zero" in on_other.message


def test_a_sum_takes_one_tensor_from_each_host_and_has_a_gradient(members):
    master = members(3)[0]
    with tf.device("/job:elsewhere"):
        variable = hosts.variable_on(C, [4.0], use_resource=True)
        terms = [hosts.constant_on(B, [1.0]), variable, hosts.constant_on(B, [2.0]), [8.0]]
        total = hosts.sum_on(terms, A)
    assert [hosts.host_of(each) for each in (total, *total.op.inputs)] == [A, A, B, C]
    assert hosts.host_of(tf.constant(1)) is None
    assert master.start_session().run([total, *tf.gradients(total, variable)]) == [[15], [1]]


def test_mistakes(members, tasks):
    team = members(2)
    a = team[0]
    cluster = tasks.free_cluster(worker=2)
    for mistake, words in [
        (lambda: hosts.Member(cluster, C), "task:2 is not in the cluster"),
        (lambda: hosts.Member(cluster, A, master=B, hosts=[A]), "is not one of the hosts"),
        (lambda: hosts.Member(cluster), "both a cluster and a host"),
        (hosts.Member, "TF_CONFIG is not set"),
        (lambda: a.hosts("ps"), "no host is of the job 'ps'"),
        (lambda: a.group("g", [B]), "is not among those listed"),
        (lambda: a.group("g", [A, A]), "listed twice"),
        (lambda: a.group("everyone", [A]), "already a group"),
        (lambda: a.everyone.join("worker"), "a host is a Host or a pair"),
        (lambda: a.everyone.gather(1, C), "is not in the group"),
        (lambda: a.everyone.broadcast(None, A), "numbers or strings"),
        (lambda: a.everyone.all_reduce(["text"]), "takes numbers"),
        (lambda: a.everyone.all_reduce(1, "mean"), "a reduction is one of"),
        (lambda: a.everyone.barrier(timeout=0), "positive number"),
        (lambda: hosts.sum_on([], A), "at least one term"),
        (lambda: hosts.copy_to_variable(tf.placeholder("float", [None]), A), "not fully known"),
    ]:
        with pytest.raises((ValueError, TypeError, errors.InvalidArgumentError), match=words):
            mistake()
    assert on_each(team, lambda member: member.everyone.all_reduce(1)) == [2, 2]
