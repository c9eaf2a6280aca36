"""Clusters of Shoal and stock tasks, under Shoal's and stock's clients and masters."""

import json
import os

import numpy as np
import pytest

import shoal
import shoal.v1 as tf

STOCK_TASK = """
import json, sys
import tensorflow.compat.v1 as tf
server = tf.train.Server(json.loads(sys.argv[1]), "ps", 0)
print("stock is serving")
server.join()
"""


def start_stock(tf, cluster, job, task):
    import builtins

    builtins.__dict__.setdefault("servers", []).append(tf.train.Server(cluster, job, task))


def exercise(tf, target):
    """Steps that span a worker and two ps."""
    first, second, seen = "/job:ps/task:0", "/job:ps/task:1", {}
    limit, x = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [])
    with tf.device(first):
        large = tf.Variable(tf.range(1 << 20, dtype=tf.float32), use_resource=False, name="large")
        count = tf.Variable(0, use_resource=False)
        queue = tf.FIFOQueue(1, tf.string, shapes=[2])
        chain = tf.sqrt(tf.abs(large * x) + 1.0)
    with tf.device(second):
        weights = tf.Variable([1.0, 2.0], use_resource=True)
        doubled = large + large
        failing = tf.check_numerics(x / 0.0, "bad", name="failing")

    def inner(j, total):
        with tf.device(second):
            return j + 1, total + j

    def outer(i, total):
        with tf.device(first):
            total = tf.cond(tf.equal(i % 2, 0), lambda: total + 100, lambda: total - 1)
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, total])[1]

    with tf.device("/job:worker"):
        _, looped = tf.while_loop(lambda i, _: i < limit, outer, [0, 0])
        with tf.control_dependencies([count.assign_add(1)]):
            after = tf.add(count._ref() if hasattr(count, "_ref") else count.read_value(), 0)
        loss = tf.reduce_sum(tf.square(weights * x))
        train = tf.train.GradientDescentOptimizer(0.125).minimize(loss, var_list=[weights])
        with tf.device(first):
            later = failing + 1
        staged = loss + tf.cast(limit, tf.float32)

    def failure(fetch, **kwargs):
        try:
            session.run(fetch, {x: 1}, **kwargs)
        except tf.errors.OpError as error:
            return type(error).__name__, error.op.name if error.op else ""

    with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        seen["devices"] = sorted(device.name for device in session.list_devices())
        seen["uninitialised"] = failure(doubled)[0]
        session.run(tf.global_variables_initializer())
        seen["large"] = bool((session.run(doubled) == 2 * np.arange(1 << 20)).all())
        seen["chain"] = float(session.run(chain, {x: 1})[8])
        seen["loops"] = [int(session.run(looped, {limit: n})) for n in (0, 1, 25)]
        seen["after"] = [int(session.run(after)) for _ in range(3)]
        session.run(train, {x: 1})
        seen["weights"] = session.run(weights).tolist()
        seen["failure"] = failure(later)
        seen["timeout"] = failure(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=200))[0]
        handle = session.partial_run_setup([loss, staged], [x, limit])
        seen["stages"] = [
            float(session.partial_run(handle, loss, {x: 4})),
            float(session.partial_run(handle, staged, {limit: 5})),
        ]
        with tf.device(second):
            seen["text"] = session.run(tf.identity(tf.constant([b"a\xff", b""]))).tolist()
        metadata = tf.RunMetadata()
        session.run(doubled, options=tf.RunOptions(trace_level=3), run_metadata=metadata)
        seen["traced"] = [
            device.device
            for device in metadata.step_stats.dev_stats
            if doubled.op.name in [node.node_name for node in device.node_stats]
        ]
    tf.Session.reset(target)
    with tf.Session(target) as session:
        seen["reset"] = failure(weights)[0] in ("FailedPreconditionError", "NotFoundError")
    return seen


def looped(limit):
    return sum((100 if i % 2 == 0 else -1) + sum(range(i)) for i in range(limit))


DEVICES = [
    f"/job:{j}/replica:0/task:{t}/device:CPU:0" for j, t in [("ps", 0), ("ps", 1), ("worker", 0)]
]
EXPECTED = {
    "devices": DEVICES,
    "uninitialised": "FailedPreconditionError",
    "large": True,
    "chain": 3.0,
    "loops": [looped(n) for n in (0, 1, 25)],
    "after": [1, 2, 3],
    "weights": [0.75, 1.5],
    "failure": ["InvalidArgumentError", "failing"],
    "timeout": "DeadlineExceededError",
    "stages": [45.0, 50.0],
    "text": [b"a\xff", b""],
    "traced": [DEVICES[1]],
    "reset": True,
}


@pytest.mark.parametrize(
    ("client", "worker", "first_ps", "second_ps"),
    [
        ("stock", "shoal", "shoal", "shoal"),
        ("stock", "stock", "shoal", "shoal"),
        ("stock", "stock", "stock", "shoal"),
        ("stock", "shoal", "shoal", "stock"),
        ("shoal", "shoal", "stock", "shoal"),
        ("shoal", "shoal", "stock", "stock"),
        ("shoal", "stock", "shoal", "stock"),
    ],
)
def test_every_mix_gives_the_same(tasks, stock, client, worker, first_ps, second_ps):
    cluster = tasks.free_cluster(ps=2, worker=1)
    for kind, job, task in [(worker, "worker", 0), (first_ps, "ps", 0), (second_ps, "ps", 1)]:
        if kind == "stock":
            stock.run(start_stock, cluster, job, task)
        else:
            tasks.serve(cluster, job, task)
    target = f"grpc://{cluster['worker'][0]}"
    seen = stock.run(exercise, target) if client == "stock" else exercise(tf, target)
    assert {**seen, "failure": list(seen["failure"])} == EXPECTED


def bring_a_cluster(tf, addresses):
    cluster = tf.train.ClusterSpec({"ring": addresses})
    config = tf.ConfigProto(cluster_def=cluster.as_cluster_def(), operation_timeout_in_ms=60_000)
    value = tf.placeholder(tf.int32, [])
    total = value
    for task in (1, 2, 0):
        with tf.device(f"/job:ring/task:{task}"):
            total = total * 10 + task
    with tf.Session(f"grpc://{addresses[0]}", config=config) as session:
        return int(session.run(total, {value: 7})), sorted(d.name for d in session.list_devices())


@pytest.mark.parametrize("kinds", [("shoal", "shoal", "stock"), ("stock", "shoal", "shoal")])
def test_a_session_may_bring_its_own_cluster(tasks, stock, kinds):
    addresses = tasks.free_cluster(any=3)["any"]
    for kind, address in zip(kinds, addresses, strict=True):
        if kind == "stock":
            stock.run(start_stock, {"alone": [address]}, "alone", 0)
        else:
            tasks.serve({"alone": [address]}, "alone")
    devices = [f"/job:ring/replica:0/task:{task}/device:CPU:0" for task in range(3)]
    assert stock.check(bring_a_cluster, addresses) == [7120, devices]


def state_in_a_brought_cluster(tf, addresses, shares, name):
    cluster = tf.train.ClusterSpec({"master": addresses[:1], "store": addresses[1:]})
    config = tf.ConfigProto(cluster_def=cluster.as_cluster_def(), operation_timeout_in_ms=60_000)
    config.experimental.share_session_state_in_clusterspec_propagation = shares
    with tf.device("/job:store/task:0"):
        variable = tf.Variable(1, name=name + tf.__name__)
    with tf.Session(f"grpc://{addresses[0]}", config=config) as first:
        first.run(variable.initializer)
        with tf.Session(f"grpc://{addresses[0]}", config=config) as second:
            return bool(second.run(tf.is_variable_initialized(variable)))


@pytest.mark.parametrize("master", ["shoal", "stock"])
def test_a_session_with_its_own_cluster_shares_state_only_if_asked(tasks, stock, master):
    addresses = tasks.free_cluster(any=2)["any"]
    if master == "stock":
        stock.run(start_stock, {"alone": addresses[:1]}, "alone", 0)
    for address in addresses[master == "stock" :]:
        tasks.serve({"alone": [address]}, "alone")
    for shares in (False, True):
        assert stock.check(state_in_a_brought_cluster, addresses, shares, str(shares)) == shares


def test_a_brought_cluster_must_have_the_target(tasks):
    addresses = tasks.free_cluster(any=2)["any"]
    tasks.serve({"alone": addresses[:1]}, "alone")
    config = tf.ConfigProto(cluster_def=tf.train.ClusterSpec({"a": addresses[1:]}).as_cluster_def())
    with pytest.raises(tf.errors.InvalidArgumentError, match="no task at its target"):
        tf.Session(f"grpc://{addresses[0]}", config=config).run(tf.no_op())


def test_a_stock_task_is_waited_for_and_missed_whatever_the_proxy(tasks, oracle_python):
    cluster = tasks.free_cluster(ps=1, worker=1, proxy=1)
    proxy = f"http://{cluster.pop('proxy')[0]}"
    proxies = {"grpc_proxy": proxy, "http_proxy": proxy, "https_proxy": proxy, "no_proxy": ""}
    arguments = ("--cluster", json.dumps(cluster), "--job", "worker", "--task", 0)
    worker = tasks.command("shoal-server", *arguments, **proxies, no_grpc_proxy="")
    session = tasks.session(f"grpc://{worker.served_address()}")
    with tf.device("/job:ps"):
        variable = tf.Variable(3)

    ps = tasks.command(oracle_python, "-c", STOCK_TASK, json.dumps(cluster), PYTHONPATH="")
    session.run(variable.initializer)
    assert session.run(variable) == 3
    assert [device.link for device in session.list_devices()] == ["direct", "grpc"]
    ps.kill()
    with pytest.raises(tf.errors.UnavailableError, match="/job:ps/task:0"):
        session.run(variable)

    # Its successor speaks the other protocol.
    tasks.serve(cluster, "ps")
    with pytest.raises(tf.errors.AbortedError, match="restarted"):
        session.run(variable)
    assert tasks.session(session.sess_str).run(variable.assign(4)) == 4


ONE_PROCESS = """
import importlib, json, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import grpc, shoal.v1 as ours, tensorflow.compat.v1 as stock
stock.disable_v2_behavior()
cluster = json.loads(sys.argv[1])
servers = ours.train.Server(cluster, "ps", 0), stock.train.Server(cluster, "worker", 0)
for tf in (ours, stock):
    with tf.device("/job:ps"):
        x = tf.placeholder(tf.int32, [])
        y = x + 1
    with tf.device("/job:worker"):
        z = y * 2
    for server in servers:
        with tf.Session(server.target) as session:
            assert session.run(z, {x: 2}) == 6
with grpc.insecure_channel(cluster["ps"][0], [("grpc.enable_http_proxy", 0)]) as channel:
    assert b"/job:ps" in channel.unary_unary("/tensorflow.WorkerService/GetStatus")(b"")
print("all is well")
"""


@pytest.mark.parametrize("order", ["shoal.v1 grpc tensorflow", "tensorflow grpc shoal.v1"])
def test_shoal_tensorflow_and_grpcio_share_a_process(tasks, oracle_python, order):
    cluster = json.dumps(tasks.free_cluster(ps=1, worker=1))
    package = os.path.dirname(os.path.dirname(shoal.__file__))
    process = tasks.command(
        oracle_python, "-c", ONE_PROCESS, cluster, *order.split(), PYTHONPATH=package
    )
    assert process.status() == 0 and "all is well" in process.output, process.output


def add_concurrently(tf, target):
    import concurrent.futures

    ones = tf.placeholder(tf.float32, [1 << 16])
    with tf.device("/job:ps"):
        total = tf.Variable(tf.zeros([1 << 16]), use_resource=True)
        add = total.assign_add(ones)
    with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        session.run(total.initializer)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            steps = pool.map(lambda _: session.run(add, {ones: np.ones(1 << 16)}), range(200))
            is_whole = all(value.min() == value.max() for value in steps)
        return is_whole, float(session.run(total).min())


def test_steps_of_a_stock_master_overlap_and_lose_nothing(tasks, stock):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    stock.run(start_stock, cluster, "worker", 0)
    assert stock.run(add_concurrently, f"grpc://{cluster['worker'][0]}") == [True, 200]


AFTER_A_FORK = """
import os
def run():
    with tf.Graph().as_default(), tf.Session(args[0]) as session:
        return session.run(tf.constant(1))
assert run() == 1
if os.fork() == 0:
    try:
        run()
    except tf.errors.FailedPreconditionError as error:
        print(error)
    os._exit(0)
os.wait()
print("the parent still gets", run())
"""


def test_a_forked_child_is_told_that_it_cannot_use_grpc(tasks, stock):
    cluster = tasks.free_cluster(ps=1)
    stock.run(start_stock, cluster, "ps", 0)
    process = tasks.program(AFTER_A_FORK, f"grpc://{cluster['ps'][0]}")
    assert process.status() == 0, process.output
    assert "after a fork" in process.output and "still gets 1" in process.output
