"""MasterService and WorkerService, called with grpcio. Where stock answers too, both must agree."""

import concurrent.futures
import random
import subprocess
import types
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import shoal.v1 as tf

SRC = Path(__file__).resolve().parents[3] / "src"
PATIENCE = 60
Code = grpc.StatusCode
UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
PS, WORKER = (f"/job:{job}/replica:0/task:0/device:CPU:0" for job in ("ps", "worker"))


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    """The services' message classes, by name."""
    path = tmp_path_factory.mktemp("protos") / "descriptors"
    folders = [f"-Ishoal/_wire={SRC / 'wire'}", f"-Ishoal/_interop={SRC / 'tensorflow/services'}"]
    command = ["protoc", *folders, "--include_imports", f"-o{path}", "shoal/_interop/worker.proto"]
    subprocess.run(command, check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file
    classes = message_factory.GetMessages(files, descriptor_pool.DescriptorPool())
    return {name.rpartition(".")[2]: kind for name, kind in classes.items()}


class Service:
    """`service.RunStep(fetch=[...])` calls that method; `later` gives a future instead."""

    def __init__(self, address, name, messages):
        self._channel = grpc.insecure_channel(address, UNLIMITED)
        self._prefix, self.messages = f"/tensorflow.{name}/", messages

    def raw(self, method, request):
        return self._channel.unary_unary(self._prefix + method)(request, timeout=PATIENCE)

    def later(self, method, **fields):
        empty = self.messages["Empty"]
        response = self.messages.get(method + "Response", empty)
        call = self._channel.unary_unary(self._prefix + method, None, response.FromString)
        request = self.messages.get(method + "Request", empty)(**fields)
        return call.future(request.SerializeToString(), timeout=PATIENCE)

    def __getattr__(self, method):
        return lambda **fields: self.later(method, **fields).result()

    def graph(self, graph_def):
        return self.messages["GraphDef"].FromString(graph_def.SerializeToString())


def start_stock(tf, cluster):
    import builtins

    builtins.__dict__.setdefault("servers", []).append(tf.train.Server(cluster, "ps", 0))


@pytest.fixture
def cluster(tasks):
    return tasks.free_cluster(ps=1, worker=1)


@pytest.fixture
def shoal(tasks, cluster, messages):
    tasks.here(cluster, "ps")
    return types.SimpleNamespace(
        master=Service(cluster["ps"][0], "MasterService", messages),
        worker=Service(cluster["ps"][0], "WorkerService", messages),
    )


@pytest.fixture(params=["shoal", "stock"])
def either(request, cluster, messages):
    if request.param == "shoal":
        return request.getfixturevalue("shoal")
    request.getfixturevalue("stock").run(start_stock, cluster)
    return types.SimpleNamespace(
        master=Service(cluster["ps"][0], "MasterService", messages),
        worker=Service(cluster["ps"][0], "WorkerService", messages),
    )


def code_of(call, *args, **fields):
    try:
        response = call(*args, **fields)
    except grpc.RpcError as error:
        return error.code()
    return next(c for c in Code if c.value[0] == getattr(response, "status_code", 0))


def floats(values):
    values = np.asarray(values, np.float32)
    shape = {"dim": [{"size": size} for size in values.shape]}
    return {"dtype": "DT_FLOAT", "tensor_shape": shape, "tensor_content": values.tobytes()}


def value_of(tensor):
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    return np.frombuffer(tensor.tensor_content, np.float32).reshape(shape)


def open_session(master, **config):
    graph = master.graph(tf.get_default_graph().as_graph_def())
    config = {"device_filters": ["/job:ps"], **config}
    return master.CreateSession(graph_def=graph, config=config).session_handle


def doubling():
    x = tf.placeholder(tf.float32, name="x")
    tf.multiply(x, 2.0, name="y")


def test_bad_steps_get_stocks_codes(either):
    doubling()
    master = either.master
    handle = open_session(master)
    x = {"name": "x:0", "tensor": floats([1, 2])}
    wrong_type = {"name": "x:0", "tensor": {"dtype": "DT_INT32", "int_val": [1]}}
    cut_short = {"name": "x:0", "tensor": {**floats([1, 2]), "tensor_content": b"abc"}}
    for code, fields in [
        (Code.OK, {"feed": [x], "fetch": ["y:0", "y:0"], "request_id": 7}),
        (Code.ABORTED, {"feed": [x], "fetch": ["y:0"], "request_id": 7}),
        (Code.NOT_FOUND, {"fetch": ["z:0"]}),
        (Code.NOT_FOUND, {"target": ["z"]}),
        (Code.INVALID_ARGUMENT, {"feed": [x], "fetch": ["y:1"]}),
        (Code.INVALID_ARGUMENT, {"feed": [x]}),
        (Code.INVALID_ARGUMENT, {"feed": [x, x], "fetch": ["y:0"]}),
        (Code.INVALID_ARGUMENT, {"feed": [x], "fetch": ["x:0"]}),
        (Code.INVALID_ARGUMENT, {"fetch": ["y:0"]}),
        (Code.INVALID_ARGUMENT, {"feed": [cut_short], "fetch": ["y:0"]}),
        (Code.INTERNAL, {"feed": [wrong_type], "fetch": ["y:0"]}),
    ]:
        assert code_of(master.RunStep, session_handle=handle, **fields) == code, fields
    response = master.RunStep(session_handle="gone", store_errors_in_response_body=True)
    assert response.status_code == Code.ABORTED.value[0]
    (y,) = master.RunStep(session_handle=handle, feed=[x], fetch=["y:0", "y:0"]).tensor
    assert (y.name, value_of(y.tensor).tolist()) == ("y:0", [2, 4])


def test_sessions_versions_and_handles(either):
    doubling()
    master = either.master
    handle = open_session(master)
    again = master.graph(tf.get_default_graph().as_graph_def())
    extend = {"session_handle": handle, "graph_def": again}
    assert code_of(master.ExtendSession, **extend, current_graph_version=5) == Code.ABORTED
    assert code_of(master.ExtendSession, **extend) == Code.INVALID_ARGUMENT
    assert code_of(master.RunCallable, session_handle=handle, handle=3) == Code.INVALID_ARGUMENT
    assert code_of(master.raw, "RunStep", b"\xff\xff\xff") == Code.INTERNAL
    assert code_of(master.raw, "Nothing", b"") == Code.UNIMPLEMENTED
    assert [d.name for d in master.ListDevices(session_handle=handle).local_device] == [PS]
    master.Reset(device_filters=["/job:ps"])
    for method in ("CloseSession", "ExtendSession", "PartialRunSetup", "MakeCallable"):
        assert code_of(getattr(master, method), session_handle=handle) == Code.ABORTED
    assert code_of(master.ListDevices, session_handle=handle) == Code.INVALID_ARGUMENT


def test_callables_partial_runs_and_large_tensors(shoal):
    doubling()
    tf.add(tf.placeholder(tf.float32, name="w"), tf.get_default_graph().get_tensor_by_name("y:0"))
    master = shoal.master
    session = {"session_handle": open_session(master)}
    large = np.arange(5 << 20, dtype=np.float32).reshape(5, -1)
    options = {"feed": ["x:0"], "fetch": ["y:0", "y:0"], "run_options": {"trace_level": 3}}
    callable_ = {**session, "handle": master.MakeCallable(**session, options=options).handle}
    response = master.RunCallable(**callable_, feed=[floats(large)])
    assert [(value_of(fetch) == 2 * large).all() for fetch in response.fetch] == [True, True]
    assert "y" in [node.node_name for node in response.metadata.step_stats.dev_stats[0].node_stats]
    assert code_of(master.RunCallable, **callable_) == Code.INVALID_ARGUMENT
    master.ReleaseCallable(**callable_)
    assert code_of(master.RunCallable, **callable_, feed=[floats(1)]) == Code.INVALID_ARGUMENT

    setup = master.PartialRunSetup(**session, feed=["x:0", "w:0"], fetch=["y:0", "Add:0"])
    run = {**session, "partial_run_handle": setup.partial_run_handle}
    assert code_of(master.RunStep, **run, fetch=["y:0"]) == Code.INVALID_ARGUMENT
    for feed, fetch, expected in [("x:0", "y:0", 6), ("w:0", "Add:0", 9)]:
        response = master.RunStep(**run, feed=[{"name": feed, "tensor": floats(3)}], fetch=[fetch])
        assert value_of(response.tensor[0].tensor) == expected
    assert code_of(master.RunStep, **run, fetch=["y:0"]) == Code.INVALID_ARGUMENT


def test_a_blocked_step_ends_with_its_call_its_timeout_or_its_session(shoal):
    queue = tf.FIFOQueue(2, tf.float32, shapes=[])
    queue.dequeue(name="take")
    queue.enqueue(1.0, name="put")
    master = shoal.master
    session = {"session_handle": open_session(master)}
    call = master._channel.unary_unary("/tensorflow.MasterService/RunStep")
    request = master.messages["RunStepRequest"](**session, fetch=["take:0"])
    request.options.timeout_in_ms = 50
    assert code_of(call, request.SerializeToString()) == Code.DEADLINE_EXCEEDED
    waiting = master.later("RunStep", **session, fetch=["take:0"])
    master.RunStep(**session, target=["put"])
    assert value_of(waiting.result().tensor[0].tensor) == 1
    waiting = master.later("RunStep", **session, fetch=["take:0"])
    master.CloseSession(**session)
    assert code_of(waiting.result) in (Code.CANCELLED, Code.ABORTED)


def test_a_feed_cannot_claim_more_than_a_message_could_hold(shoal):
    doubling()
    vast = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1 << 36}]}, "float_val": [1]}
    with pytest.raises(grpc.RpcError, match="2 GiB"):
        shoal.master.RunStep(
            session_handle=open_session(shoal.master),
            feed=[{"name": "x:0", "tensor": vast}],
            fetch=["y:0"],
        )


@pytest.mark.parametrize(("producer", "device"), [(38, PS), (2129, WORKER)])
def test_default_placement_is_that_of_the_clients_release(
    tasks, cluster, messages, producer, device
):
    for job in cluster:
        tasks.here(cluster, job)
    master = Service(cluster["worker"][0], "MasterService", messages)
    variable = tf.Variable(1.0, name="v")
    graph = master.graph(tf.get_default_graph().as_graph_def())
    graph.versions.producer = producer
    response = master.RunStep(
        session_handle=master.CreateSession(graph_def=graph).session_handle,
        target=[variable.initializer.name],
        options={"output_partition_graphs": True},
    )
    nodes = [node for part in response.metadata.partition_graphs for node in part.node]
    assert [node.device for node in nodes if node.name == "v"] == [device]


class Partition:
    """A graph for the ps, as a stock master would write it."""

    def __init__(self, worker, **create):
        self.worker, self.nodes = worker, []
        self.incarnation = worker.GetStatus().device_attributes[0].incarnation
        self.session = {"session_handle": "s", "create_worker_session_called": True}
        worker.CreateWorkerSession(session_handle="s", **create)

    def add(self, name, op, *inputs, **attrs):
        self.nodes.append({"name": name, "op": op, "input": inputs, "device": PS, "attr": attrs})

    def end(self, name, *inputs, to=WORKER):
        signed = self.incarnation - (self.incarnation >> 63 << 64)
        self.add(
            f"_{name}", "_Send" if inputs else "_Recv", *inputs,
            tensor_name={"s": name.encode()}, send_device={"s": PS.encode()},
            recv_device={"s": to.encode()}, send_device_incarnation={"i": signed},
            client_terminated={"b": to == PS}, **{"T" if inputs else "tensor_type": FLOAT},
        )  # fmt: skip
        return f"{PS};{self.incarnation:016x};{to};{name};0:0"

    def register(self):
        graph = {"node": self.nodes, "versions": {"producer": 38}}
        handle = self.worker.RegisterGraph(**self.session, graph_def=graph).graph_handle
        return {**self.session, "graph_handle": handle}


FLOAT = {"type": "DT_FLOAT"}


def test_tensors_are_pulled_before_or_after_their_step(either):
    worker, part = either.worker, Partition(either.worker)
    x = part.end("x", to=PS)
    part.add("y", "Neg", "_x", T=FLOAT)
    early, late, y = part.end("early", "y"), part.end("late", "y"), part.end("y", "y", to=PS)
    graph = part.register()
    waiting = worker.later("RecvTensor", step_id=1, rendezvous_key=early)
    step = {"step_id": 1, "send": [{"name": x, "tensor": floats([1, 2])}], "recv_key": [y]}
    assert value_of(worker.RunGraph(**graph, **step, request_id=5).recv[0].tensor)[1] == -2
    assert value_of(waiting.result().tensor)[1] == -2
    pull = {"step_id": 1, "rendezvous_key": late, "request_id": 6}
    assert value_of(worker.RecvTensor(**pull).tensor)[0] == -1

    assert code_of(worker.RecvTensor, **pull) == Code.ABORTED
    assert code_of(worker.RunGraph, **graph, **step, request_id=5) == Code.ABORTED
    assert code_of(worker.RunGraph, **{**graph, "graph_handle": "other"}) == Code.ABORTED
    assert code_of(worker.RunGraph, **{**graph, "session_handle": "other"}) == Code.ABORTED
    assert code_of(worker.RecvTensor, step_id=1, rendezvous_key="a;b") == Code.INVALID_ARGUMENT
    stale = late.replace(f"{part.incarnation:016x}", f"{part.incarnation ^ 1:016x}")
    assert code_of(worker.RecvTensor, step_id=1, rendezvous_key=stale) == Code.ABORTED
    worker.CleanupGraph(step_id=1)
    worker.DeleteWorkerSession(session_handle="s")
    assert code_of(worker.RunGraph, **graph, step_id=2) == Code.ABORTED


def test_where_stock_would_hang_the_call_fails(shoal):
    worker, part = shoal.worker, Partition(shoal.worker)
    x = part.end("x", to=PS)
    out = part.end("out", "_x")
    graph = part.register()
    feed = [{"name": x, "tensor": floats(1)}]
    assert code_of(worker.RunGraph, **graph, step_id=1) == Code.INVALID_ARGUMENT
    assert code_of(worker.RunGraph, **graph, send=feed, recv_key=[x]) == Code.INVALID_ARGUMENT
    waiting = worker.later("RecvTensor", step_id=3, rendezvous_key=out)
    worker.CleanupGraph(step_id=3)
    assert code_of(waiting.result) == Code.ABORTED
    assert code_of(worker.RecvTensor, step_id=3, rendezvous_key=out) == Code.ABORTED


def test_a_ref_is_read_when_it_is_pulled(shoal):
    worker, part = shoal.worker, Partition(shoal.worker)
    part.add("v", "VariableV2", dtype=FLOAT, shape={"shape": {}})
    x = part.end("x", to=PS)
    part.add("set", "Assign", "v", "_x", T=FLOAT)
    key = part.end("ref", "set")
    graph = part.register()
    for step in (1, 2):
        worker.RunGraph(**graph, step_id=step, send=[{"name": x, "tensor": floats(step)}])
    assert value_of(worker.RecvTensor(step_id=1, rendezvous_key=key).tensor) == 2


@pytest.mark.parametrize(
    ("create", "frame"),
    [({}, 17820625147243298158), ({"master_task": "/job:worker/task:0"}, 11163307851041711626)],
)
def test_frame_ids_are_those_of_the_masters_release(shoal, create, frame):
    part = Partition(shoal.worker, **create)
    part.add("c", "Const", dtype=FLOAT, value={"tensor": floats(4)})
    part.add("enter", "Enter", "c", T=FLOAT, frame_name={"s": b"L/while_context"})
    key = part.end("inside", "enter").replace(";0:0", f";{frame}:0")
    shoal.worker.RunGraph(**part.register(), step_id=1)
    assert value_of(shoal.worker.RecvTensor(step_id=1, rendezvous_key=key).tensor) == 4


def test_a_cancelled_run_takes_nothing_later(shoal, tasks, cluster):
    with tf.device("/job:ps"):
        queue = tf.FIFOQueue(1, tf.float32, shapes=[], shared_name="q")
        take, put = queue.dequeue(name="take"), queue.enqueue(1.0)
    part = Partition(shoal.worker)
    graph_def = shoal.worker.graph(tf.get_default_graph().as_graph_def())
    part.nodes = [node for node in graph_def.node if node.name in (queue.name, "take")]
    part.add("c", "Const", dtype=FLOAT, value={"tensor": floats(4)})
    begun, taken = part.end("begun", "c"), part.end("taken", "take")
    running = shoal.worker.later("RunGraph", **part.register(), step_id=1)
    shoal.worker.RecvTensor(step_id=1, rendezvous_key=begun)
    running.cancel()
    assert code_of(shoal.worker.RecvTensor, step_id=1, rendezvous_key=taken) == Code.CANCELLED
    session = tasks.session(f"grpc://{cluster['ps'][0]}")
    session.run(put)
    assert session.run(take) == 1


def test_a_master_that_restarts_loses_its_sessions(shoal):
    master = {"master_task": "/job:worker/replica:0/task:0"}
    graph = Partition(shoal.worker, **master, master_incarnation=1).register()
    shoal.worker.RunGraph(**graph, step_id=1)
    shoal.worker.CreateWorkerSession(session_handle="new", **master, master_incarnation=2)
    assert code_of(shoal.worker.RunGraph, **graph, step_id=2) == Code.ABORTED


def field(number, payload):
    """A length-delimited field, by hand: protobuf's own writer cannot nest far."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


@pytest.mark.parametrize(("levels", "code"), [(10, Code.OK), (5000, Code.INTERNAL)])
def test_a_message_may_not_nest_without_end(shoal, levels, code):
    value = b""
    for _ in range(levels):
        value = field(10, field(2, field(1, b"inner") + field(2, value)))  # func.attr["inner"]
    node = field(1, b"n") + field(2, b"NoOp") + field(5, field(1, b"_note") + field(2, value))
    assert code_of(shoal.master.raw, "CreateSession", field(1, field(1, node))) == code
    assert open_session(shoal.master)


def test_damaged_requests_never_harm_the_server(shoal):
    doubling()
    master, handle = shoal.master, open_session(shoal.master)
    part = Partition(shoal.worker)
    part.end("x", to=PS)
    part.end("out", "_x")
    step = {"session_handle": handle, "feed": [{"name": "x:0", "tensor": floats([1, 2])}]}
    graph = master.graph(tf.get_default_graph().as_graph_def())
    seeds = [
        (master, "RunStep", {**step, "fetch": ["y:0"]}),
        (master, "CreateSession", {"graph_def": graph}),
        (shoal.worker, "RegisterGraph", {**part.session, "graph_def": {"node": part.nodes}}),
    ]
    rng, codes = random.Random(0), set()
    for service, method, fields in seeds * 150:
        damaged = bytearray(service.messages[method + "Request"](**fields).SerializeToString())
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        codes.add(code_of(service.raw, method, bytes(damaged)))
    assert {Code.INTERNAL, Code.INVALID_ARGUMENT} <= codes
    assert not codes & {Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED}
    assert value_of(master.RunStep(**step, fetch=["y:0"]).tensor[0].tensor)[1] == 4


def test_grpc_is_loaded_by_the_first_grpc_caller_and_serves_many(tasks, cluster, messages):
    server = tasks.serve(cluster, "ps")
    maps = Path(f"/proc/{server.popen.pid}/maps")
    with tf.device("/job:ps"):
        assert tasks.session(f"grpc://{server.address}").run(tf.constant(1)) == 1
    assert "libshoal_grpc" not in maps.read_text()

    def incarnation(_):
        worker = Service(server.address, "WorkerService", messages)
        return worker.GetStatus().device_attributes[0].incarnation

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(incarnation, range(32)))) == 1
    assert "libshoal_grpc" in maps.read_text()
