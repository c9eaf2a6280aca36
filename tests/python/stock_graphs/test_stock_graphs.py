"""Stock's graphs give stock's values: imported, sent to a Shoal master, and sent to a Shoal ps."""

import inspect
import socket

import pytest

import shoal.v1 as tf
from support.oracle import assert_same
from support.stock_graphs import CASES

NEAR, FAR = "/job:worker/task:0", "/job:ps/task:0"
TOLERANCE = {"rtol": 2e-5, "atol": 2e-6}


def in_stock(tf, source, name, near, far, target):
    """Runs a case on `target`; if that is None, gives its graph and the names to run."""
    import linecache

    # AutoGraph reads a function's source.
    file = f"<{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    scope = {"np": np, "case": lambda build: build, "__name__": "case"}  # noqa: F821
    exec(compile(source, file, "exec"), scope)
    tf.enable_control_flow_v2()
    try:
        with tf.device(near):
            fetches = scope[name](tf, near, far)
    finally:
        tf.disable_control_flow_v2()
    initializer = tf.global_variables_initializer()
    if target is None:
        graph = tf.get_default_graph().as_graph_def().SerializeToString()
        return graph, initializer.name, [fetch.name for fetch in fetches]
    config = tf.ConfigProto(operation_timeout_in_ms=60_000, isolate_session_state=True)
    with tf.Session(target, config=config) as session:
        session.run(initializer)
        return session.run(fetches)


def start_stock_worker(tf, ps_address, address):
    cluster = {"ps": [ps_address], "worker": [address]}
    return tf.train.Server(cluster, job_name="worker", task_index=0).target


@pytest.fixture(params=CASES, ids=lambda case: case.__name__)
def run_case(request, stock):
    source, name = inspect.getsource(request.param), request.param.__name__
    return lambda *where: stock.run(in_stock, source, name, *where)


@pytest.fixture(scope="module")
def shoal_master():
    # Between processes, lists and optionals travel as bytes.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOAL_TRANSPORT", "tcp")
        (worker,), (ps,) = tf.test.create_local_cluster(1, 1)
        yield worker.target
    worker.stop()
    ps.stop()


@pytest.fixture(scope="module")
def stock_master(stock):
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        ps = tf.train.Server({"ps": ["127.0.0.1:0"], "worker": [address]}, "ps")
        target = stock.run(start_stock_worker, ps.target.removeprefix("grpc://"), address)
    yield target
    ps.stop()


def test_imported(run_case, shoal_master):
    graph, initializer, fetches = run_case(NEAR, FAR, None)
    tf.import_graph_def(tf.GraphDef.FromString(graph), name="")
    with tf.Session(shoal_master, config=tf.ConfigProto(isolate_session_state=True)) as session:
        session.run(initializer)
        assert_same(session.run(fetches), run_case("", "", ""), **TOLERANCE)


def test_on_a_shoal_master(run_case, shoal_master):
    assert_same(run_case(NEAR, FAR, shoal_master), run_case("", "", ""), **TOLERANCE)


def test_from_a_stock_master_on_a_shoal_ps(run_case, stock_master):
    assert_same(run_case(NEAR, FAR, stock_master), run_case("", "", ""), **TOLERANCE)


def use_ops_that_shoal_lacks(tf, target):
    def attempt(fetch, feeds=None):
        try:
            return session.run(fetch, feeds)
        except tf.errors.OpError as error:
            return [type(error).__name__, error.message]

    with tf.device("/job:ps/task:0"):
        x = tf.placeholder_with_default([[4.0]], [1, 1])
        factor = tf.linalg.cholesky(x, name="factor")
        unused = tf.linalg.svd(x, compute_uv=False, name="unused")
        wide = tf.cast(x, tf.complex128, name="wide")
        tf.data.make_one_shot_iterator(tf.data.Dataset.range(3).map(lambda i: i + 1)).get_next()
        after = factor + 1.0
        narrow = tf.cast(wide, tf.float32) + 1.0
        call = tf.function(lambda x: (x + 1.0, tf.math.lgamma(x, name="inside")))(x)
    with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        return {
            "beside": attempt(x * 2.0),
            "after": attempt(after),
            "fed": attempt(after, {factor: [[5.0]]}),
            "fetched": attempt(unused),
            "target": attempt(factor.op),
            "type": attempt(narrow),
            "call": attempt(call[1]),
            "again": attempt(x * 3.0),
        }


@pytest.mark.parametrize("master", ["shoal_master", "stock_master"])
def test_an_op_that_shoal_lacks_fails_only_the_steps_that_need_it(stock, request, master):
    got = stock.run(use_ops_that_shoal_lacks, request.getfixturevalue(master))
    assert [got[step].item() for step in ("beside", "fed", "again")] == [8, 6, 12]
    for step, kind, words in [
        ("after", "NotFoundError", "'factor' (Cholesky)"),
        ("target", "NotFoundError", "'factor' (Cholesky)"),
        ("fetched", "NotFoundError", "'unused' (Svd)"),
        ("type", "UnimplementedError", "(Cast)"),
        ("call", "NotFoundError", "inside' (Lgamma)"),
    ]:
        assert got[step][0] == kind, got[step]
        assert words in got[step][1] and FAR in got[step][1], got[step]


def call_a_function_of_an_earlier_run(tf, target):
    double = tf.function(lambda x: x * 2)
    with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        first = double(tf.constant(2))
        results = [session.run(first)]
        second = double(first)
        return [*results, session.run(second), session.run(second, {first: 50})]


def test_a_session_keeps_its_functions_and_a_result_can_be_fed(stock, shoal_master):
    assert stock.run(call_a_function_of_an_earlier_run, shoal_master) == [4, 8, 100]
